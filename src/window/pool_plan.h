/* How one pooling will run. It depends on the problem alone, and never on the threads. */
#ifndef HALFK_WINDOW_POOL_PLAN_H
#define HALFK_WINDOW_POOL_PLAN_H

#include "pool.h"

struct pool_plan {
    const struct pool_problem *problem;
    const struct pool_kernels *kernels;
    bool has_two_passes, slides, scans;
    bool scans_in_place;            /* a window of one row needs no first pass */
    size_t lanes;                   /* of the last pass */
    size_t joined;                  /* the outputs across that share a vector, at a stride above 1 */
    size_t rows, columns, channels; /* the most outputs that are taken at once */
    size_t scratch_bytes;
    float cycles; /* about, for one image */
};

void halfk_plan_pooling(struct pool_plan *plan, const struct pool_problem *problem,
                        const struct pool_kernels *kernels);

/* The elements from one row of partial results to the next. Vectors may pass its end. */
INLINE size_t partial_row(size_t elements) { return round_up_to_power(elements, POOL_SLACK) + POOL_SLACK; }

#endif
