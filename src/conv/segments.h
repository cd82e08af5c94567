/* How convolution's matrix products call a GEMM method. */
#ifndef HALFK_CONV_SEGMENTS_H
#define HALFK_CONV_SEGMENTS_H

#include "conv.h"

/* What every method of a convolution must be without. An F32 input may come to any normwise one. */
INLINE unsigned unwanted_traits_of(const halfk_conv *conv) {
    return conv_rounds(conv) ? 0 : ROUNDS_A | (conv->evenness == PEAKED ? INTEGERS : 0);
}

/* The method for weights that are packed before any image's size is known. A ragged panel takes as long as a
 * whole one, but so few columns as few_outputs takes at once are better left to it. */
INLINE const struct gemm_method *method_for_depth(const halfk_conv *conv, size_t k, unsigned unwanted) {
    enum { USUAL_PIXELS = 196 };
    size_t n = conv->outputs > FEW_OUTPUTS_STEP ? round_up(conv->outputs, PANEL) : conv->outputs;
    return chosen_method(conv->target, &(struct gemm_shape){USUAL_PIXELS, n, k, conv->precision, B_PRIVATE,
                                                            unwanted | unwanted_traits_of(conv)});
}

/* For a group's whole filter, as one matrix. */
INLINE const struct gemm_method *method_for_filter(const halfk_conv *conv, unsigned unwanted) {
    return method_for_depth(conv, conv->inputs * conv_taps(conv), unwanted);
}

/* Whether a matrix unit, such as SME, is so far ahead of the vector units that no saving can be worth leaving
 * it.
 */
INLINE bool needs_matrix_unit(const halfk_conv *conv) {
    return method_for_filter(conv, 0)->products_in_cycle >
           4 * method_for_filter(conv, MATRIX_UNIT)->products_in_cycle;
}

INLINE bool is_forced(struct target target, const void *kernel) {
    return target.forced && target.forced->kernel == kernel;
}

INLINE bool is_forced_in(const halfk_conv *conv, const struct kernel_choice *list) {
    return is_forced(conv->target, select_kernel(conv->target, list));
}

INLINE struct b_block panels_at(const char *data, size_t panel_stride) {
    return (struct b_block){data, PANEL_ROW_BYTES, panel_stride};
}

/* Tasks that pack their input together need a second job. They then read each other's caches, which for a few
 * of them costs more than it saves. */
enum { CYCLES_FOR_A_JOB = 4000, LEAST_TO_SHARE = 4 };

/* To read a row of weights from the last cache, and multiply by it. A single panel leaves the multipliers
 * waiting. */
INLINE double cycles_for_value_of_k(const struct gemm_method *method, size_t rows, size_t columns) {
    if (method->traits & MATRIX_UNIT) rows = round_up(rows, method->row_step);
    return (double)columns * 0.08 +
           (double)(rows * larger(columns, 3 * PANEL / 2)) / (double)method->products_in_cycle;
}

/* What halfk_multiply_segments needs, at any depth up to this one. */
size_t halfk_segments_workspace(const struct gemm_method *method, const struct tuning *tuning,
                                size_t segments, size_t depth);

/* Multiplies a block of any number of segments, a few at a time, so that each range of k stays in the caches.
 * The block needs `sums`. */
void halfk_multiply_segments(const struct gemm_method *method, const struct gemm_block *block);

#endif
