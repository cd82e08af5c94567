/* Convolution of few channels, straight from a padded copy of the input. A window's values lie in `segments`
 * that are each contiguous: a line of taps, or one tap if the window is dilated. */
#ifndef HALFK_CONV_DIRECT_PLAN_H
#define HALFK_CONV_DIRECT_PLAN_H

#include "conv.h"

enum { MOST_DIRECT_TERMS = 448, MOST_DIRECT_OUTPUTS = 256 };

bool halfk_plan_direct_in_floats(halfk_conv *conv);
bool halfk_plan_direct_in_integers(halfk_conv *conv);
halfk_status halfk_pack_direct(const char *call, halfk_conv *conv, struct filter filter);

/* A segment's first tap. */
struct tap {
    size_t frame, line, column;
};

INLINE struct tap segment_start(const halfk_conv *conv, size_t segment) {
    const size_t in_line = conv->window.dilation_w > 1 ? conv->window.width : 1, line = segment / in_line;
    return (struct tap){line / conv->window.height, line % conv->window.height, segment % in_line};
}

INLINE size_t float_words(const struct direct_plan *p) { return p->segments * p->segment_values; }
INLINE size_t integer_words(const struct direct_plan *p) {
    return p->segments * divide_up(p->segment_values, 2);
}

/* One group's packed filter. The first two are [panel][word][PANEL], and the last two need `integers`. */
struct direct_weights {
    float *floats;
    int16_t *pairs;
    float *steps;
};

INLINE size_t words_of_group(const halfk_conv *conv) {
    const struct direct_plan *p = &conv->direct;
    return round_up(conv->outputs, PANEL) * (float_words(p) + (p->integers ? integer_words(p) + 1 : 0));
}

INLINE struct direct_weights direct_weights_of(const halfk_conv *conv, size_t group) {
    const struct direct_plan *p = &conv->direct;
    const size_t columns = round_up(conv->outputs, PANEL);
    float *floats = (float *)conv->weights + group * words_of_group(conv),
          *end = floats + columns * float_words(p);
    return (struct direct_weights){floats, (int16_t *)end,
                                   p->integers ? end + columns * integer_words(p) : NULL};
}

#endif
