/* How convolution's matrix products call a GEMM method. */
#ifndef HALFK_CONV_SEGMENTS_H
#define HALFK_CONV_SEGMENTS_H

#include "conv.h"

/* The method for a filter that is packed before any image's size is known. */
INLINE const struct gemm_method *method_for_filter(struct target target, halfk_precision precision, size_t n,
                                                   size_t k) {
    enum { USUAL_PIXELS = 196 };
    const struct gemm_shape shape = {USUAL_PIXELS, n, k, precision, B_PRIVATE};
    return halfk_choose_gemm(target, &shape)->kernel;
}

/* Only AMX's methods have weights of their own form. */
INLINE bool uses_amx(const struct gemm_method *method) { return method->b_form == B_PRIVATE; }

INLINE bool is_forced(struct target target, const void *kernel) {
    return target.forced && target.forced->kernel == kernel;
}

INLINE struct b_block panels_at(const char *data, size_t panel_stride) {
    return (struct b_block){data, PANEL_ROW_BYTES, panel_stride};
}

/* What halfk_multiply_segments needs, at any depth up to this one. */
size_t halfk_segments_workspace(const struct gemm_method *method, const struct tuning *tuning,
                                size_t segments, size_t depth);

/* Multiplies a block of any number of segments, a few at a time, so that each range of k stays in the caches.
 * The block needs `sums`. */
void halfk_multiply_segments(const struct gemm_method *method, const struct gemm_block *block);

#endif
