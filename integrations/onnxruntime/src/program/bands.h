/* Convolutions whose results are too large for the caches run together, a band of the batch or of its rows at
 * a time. The bands depend only on shapes, so the bits still do not depend on the threads. */
#ifndef PROVIDER_BANDS_H
#define PROVIDER_BANDS_H

#include "program/plan.h"

/* If it pays, runs some steps from the first on, and returns how many; or else 0. The last one's result is
 * held, and is for the caller to put in its slot once the steps' other values have expired. */
size_t run_in_bands(struct run *run, const struct step *first, const struct step *end,
                    void (*run_node)(struct run *run), struct tensor *result);

#endif
