/* Convolution straight from a padded copy of the input. A window's values lie in `segments` that are each
 * contiguous: a line of taps, or one tap if the window is dilated. Integers are summed in `runs`: the whole
 * window, or each of its lines. */
#ifndef HALFK_CONV_DIRECT_PLAN_H
#define HALFK_CONV_DIRECT_PLAN_H

#include "conv.h"

bool halfk_plan_direct_in_floats(halfk_conv *conv);
bool halfk_plan_direct_in_integers(halfk_conv *conv);

/* A segment's first tap. */
struct tap {
    size_t frame, line, column;
};

INLINE struct tap segment_start(const halfk_conv *conv, size_t segment) {
    const size_t in_line = conv->window.dilation_w > 1 ? conv->window.width : 1, line = segment / in_line;
    return (struct tap){line / conv->window.height, line % conv->window.height, segment % in_line};
}

INLINE size_t words_in_step(const struct direct_layout *l) {
    return l->kernels->loads_in_step * l->lanes_per_output;
}

INLINE size_t values_in_step(const struct direct_layout *l) {
    return words_in_step(l) * l->kernels->values_in_word;
}

INLINE size_t outputs_in_vector(const struct direct_layout *l) {
    return l->kernels->lanes / l->lanes_per_output;
}

/* Its sums fit int32 by the largest value alone, and its weights still have enough digits. */
INLINE bool has_short_window(const halfk_conv *conv) { return conv->inputs * conv_taps(conv) <= 80; }

INLINE const struct direct_layout *usual_layout(const struct direct_plan *p) {
    return p->integers.kernels ? &p->integers : &p->floats;
}

#endif
