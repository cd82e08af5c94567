/* How convolution's matrix products call a GEMM method. */
#ifndef HALFK_CONV_SEGMENTS_H
#define HALFK_CONV_SEGMENTS_H

#include "conv.h"

/* The method for weights that are packed before any image's size is known. A ragged panel takes as long as a
 * whole one, but so few columns as few_outputs takes at once are better left to it. */
INLINE const struct gemm_method *method_for_weights(struct target target, halfk_precision precision, size_t n,
                                                    size_t k) {
    enum { USUAL_PIXELS = 196 };
    if (n > FEW_OUTPUTS_STEP) n = round_up(n, PANEL);
    return halfk_choose_gemm(target, &(struct gemm_shape){USUAL_PIXELS, n, k, precision, B_PRIVATE})->kernel;
}

/* For a group's whole filter, as one matrix. */
INLINE const struct gemm_method *method_for_filter(const halfk_conv *conv, halfk_precision precision) {
    return method_for_weights(conv->target, precision, conv->outputs, conv->inputs * conv_taps(conv));
}

INLINE struct target without(struct target target, feature_set features) {
    target.features &= ~features;
    return target;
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
