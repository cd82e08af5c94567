#ifndef PROVIDER_LOOK_H
#define PROVIDER_LOOK_H

#include "compute/arrange.h"

/* Whether a tensor that was rounded to fp16 has lost only its last digits: nothing overflowed, and no entry
 * of the batch lies near the subnormals. */
bool has_fitted_f16(struct run *run, const struct tensor *t);

#endif
