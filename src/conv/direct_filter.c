#include "direct_plan.h"

#include <float.h>

/* Rounds a column of weights, whose words are PANEL apart, and returns what one step is worth. A weight that
 * is not finite makes that NaN. */
static float round_column(const struct direct_plan *p, const float *floats, int16_t *pairs) {
    double squares = 0;
    for (size_t i = 0; i < float_words(p); i++) squares += (double)floats[i * PANEL] * floats[i * PANEL];
    if (!__builtin_isfinite(squares)) return __builtin_nanf("");
    const float even_step = (float)(__builtin_sqrt(squares) / DIRECT_WEIGHT_NORM),
                step = even_step < FLT_MIN ? FLT_MIN : even_step;
    const double scale = 1.0 / step;
    for (size_t segment = 0; segment < p->segments; segment++) {
        for (size_t i = 0; i < p->segment_values; i++, floats += PANEL)
            pairs[i / 2 * 2 * PANEL + i % 2] = (int16_t)(*floats * scale + (*floats < 0 ? -0.5 : 0.5));
        pairs += round_up(p->segment_values, 2) * PANEL;
    }
    return step;
}

static void copy_floats(const halfk_conv *conv, const float *filter, float *panels) {
    const struct direct_plan *p = &conv->direct;
    for (size_t word = 0; word < float_words(p); word++) {
        const struct tap tap = segment_start(conv, word / p->segment_values);
        const size_t i = word % p->segment_values,
                     pixel = tap.line * conv->window.width + tap.column + i / conv->channels,
                     input = tap.frame * conv->channels + i % conv->channels;
        const float *row = filter + (pixel * conv->inputs + input) * conv->groups * conv->outputs;
        for (size_t j = 0; j < conv->outputs; j++)
            panels[(j / PANEL * float_words(p) + word) * PANEL + j % PANEL] = row[j];
    }
}

halfk_status halfk_pack_direct(const char *call, halfk_conv *conv, struct filter filter) {
    const struct direct_plan *p = &conv->direct;
    conv->weights = halfk_conv_allocate(call, conv->groups, words_of_group(conv) * sizeof(float));
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    for (size_t group = 0; group < conv->groups; group++) {
        const struct direct_weights packed = direct_weights_of(conv, group);
        copy_floats(conv, filter.weights + group * conv->outputs, packed.floats);
        for (size_t j = 0; p->integers && j < conv->outputs; j++) {
            const size_t panel = j / PANEL * PANEL;
            packed.steps[j] = round_column(p, packed.floats + panel * float_words(p) + j % PANEL,
                                           packed.pairs + 2 * (panel * integer_words(p) + j % PANEL));
        }
    }
    return HALFK_OK;
}
