#include "draw.h"

#include <limits.h>
#include <math.h>

size_t draw_below(struct source *source, size_t bound) {
    if (!source->bytes) return (size_t)(random_bits(source) % bound);
    size_t bits = 0;
    for (size_t range = bound - 1; range && source->bytes_left; range >>= 8, source->bytes_left--)
        bits = bits << 8 | *source->bytes++;
    return bits % bound;
}

size_t draw_between(struct source *source, size_t least, size_t most) {
    return least + draw_below(source, most - least + 1);
}

bool one_in(struct source *source, size_t chances) { return draw_below(source, chances) == chances - 1; }

size_t draw_size(struct source *source, size_t most) {
    size_t size = draw_between(source, 1, most);
    switch (draw_below(source, 4)) {
    case 0: size = 1 + (size - 1) % 12; break;
    case 1: size = (size + 15) / 16 * 16 - 1 + draw_below(source, 3); break;
    default: break;
    }
    return size < most ? size : most;
}

size_t draw_extreme_size(struct source *source) {
    size_t exponent = draw_between(source, 1, sizeof(size_t) * CHAR_BIT);
    size_t power = (size_t)2 << (exponent - 1); /* the last one wraps to 0 */
    return power - 2 + draw_below(source, 4);
}

halfk_type draw_float_type(struct source *source) { return one_in(source, 3) ? HALFK_F32 : HALFK_F16; }

halfk_type draw_weight_type(struct source *source) {
    return one_in(source, 4) ? HALFK_BF16 : draw_float_type(source);
}

halfk_precision draw_precision(struct source *source) { return (halfk_precision)draw_below(source, 3); }

halfk_activation draw_activation(struct source *source) {
    static const halfk_activation activations[] = {
        {HALFK_RELU, 0, 0},
        {HALFK_LEAKY_RELU, 0.1f, 0},
        {HALFK_LEAKY_RELU, -1.5f, 0},
        {HALFK_TANH, 0, 0},
        {HALFK_SIGMOID, 0, 0},
        {HALFK_CLIP, -1.25f, 6},
        {HALFK_CLIP, -INFINITY, 0.3f},
        {HALFK_HARD_SIGMOID, 0.2f, 0.5f},
        {HALFK_HARD_SWISH, 0, 0},
        {HALFK_GELU, 0, 0},
        {HALFK_SILU, 0, 0},
        {HALFK_GELU_TANH, 0, 0},
    };
    /* An activation can hide a wrong sum, so half of the cases have none. */
    return one_in(source, 2) ? DRAW_FROM(source, activations) : (halfk_activation){0};
}

bool sweep_takes(struct source *source, size_t thinning) { return !light_run || one_in(source, thinning); }
