/* How one pooling will run. It depends on the problem alone, and never on the threads. */
#ifndef HALFK_WINDOW_POOL_PLAN_H
#define HALFK_WINDOW_POOL_PLAN_H

#include "pool.h"

enum { FEWEST_CHANNELS = 128 }; /* in a part of a pixel: a few vectors */

struct pool_plan {
    const struct pool_problem *problem;
    const struct pool_passes *kernels;
    enum { ONE_PASS, TWO_PASSES, THREE_WIDE, PLAIN, SCAN, GLOBAL } method;
    size_t rows, columns, channels; /* the most outputs that are taken at once */
    float cycles;                   /* about, for one image */
};

void halfk_plan_pooling(struct pool_plan *plan, const struct pool_problem *problem,
                        const struct pool_kernels *kernels);

/* Wide pixels start on a vector, since the second pass loads each several times. Narrow ones lie side by
 * side. */
INLINE size_t partial_step(const struct pool_plan *plan, size_t channels) {
    return channels > FEWEST_CHANNELS / 2 ? round_up_to_power(channels, plan->kernels->lanes) : channels;
}

#endif
