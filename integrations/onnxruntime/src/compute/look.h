#ifndef PROVIDER_LOOK_H
#define PROVIDER_LOOK_H

#include "compute/arrange.h"

/* Computes the run's node. Returns whether its first result, if that is rounded to fp16, has lost only its
 * last digits: nothing overflowed, and no entry of the batch lies near the subnormals. */
bool fits_f16_when_computed(struct run *run, void (*compute)(struct run *run));

#endif
