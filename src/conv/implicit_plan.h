/* Any convolution, as a matrix product with a row for each output pixel. Each slot of a band is packed once,
 * as a row of A, and each tap is a segment of k that reads the band at its own offset. */
#ifndef HALFK_CONV_IMPLICIT_PLAN_H
#define HALFK_CONV_IMPLICIT_PLAN_H

#include "segments.h"

enum { MOST_FOLDED_DEPTH = 256 };

/* Chooses the method, and the shape of its segments. It suits every convolution. */
bool halfk_plan_implicit_gemm(halfk_conv *conv);

/* For one pixel of one group, by the method for few outputs. */
double halfk_cycles_of_few_outputs(const halfk_conv *conv);

INLINE size_t depth_of_slice(const struct implicit_plan *p, size_t first) {
    ASSUME(p->part_depth > 0);
    return smaller(p->slice_depth, p->part_depth - (first < p->part_depth ? first : first % p->part_depth));
}

INLINE bool has_frames_apart(const struct implicit_plan *p) { return p->part_depth < p->depth; }

INLINE size_t segment_count(const struct implicit_plan *p) { return p->tap_lines * p->tap_columns; }

#endif
