#include "direct_filter.h"

#include <string.h>

/* One output's words in the packed strips. */
struct packed_column {
    char *first;
    size_t lanes_per_output, load_bytes, segment_words;
};

static struct packed_column column_in(const halfk_conv *conv, const struct direct_layout *l, char *strips,
                                      size_t output) {
    const size_t in_vector = outputs_in_vector(l), in_strip = output % (DIRECT_VECTORS * in_vector),
                 vectors = conv->outputs - (output - in_strip) > in_vector ? DIRECT_VECTORS : 1;
    return (struct packed_column){strips + strips_bytes(&conv->direct, l, output - in_strip) +
                                      in_strip * l->lanes_per_output * sizeof(uint32_t),
                                  l->lanes_per_output, vectors * l->kernels->lanes * sizeof(uint32_t),
                                  l->segment_steps * words_in_step(l)};
}

/* The lanes of an output are a power of two. */
INLINE void *word_of(const struct packed_column *c, size_t segment, size_t word) {
    word += segment * c->segment_words;
    return c->first + (word >> __builtin_ctz((unsigned)c->lanes_per_output)) * c->load_bytes +
           (word & (c->lanes_per_output - 1)) * sizeof(uint32_t);
}

INLINE float float_of(const struct packed_column *c, size_t segment, size_t i) {
    return *(const float *)word_of(c, segment, i);
}

/* Rounds a run of a column, and returns what one step is worth. */
static float round_run(halfk_conv *conv, struct range segments, const struct packed_column *floats,
                       const struct packed_column *pairs) {
    struct direct_plan *p = &conv->direct;
    double sum = 0, squares = 0, largest = 0;
    for (size_t segment = segments.first; segment < end_of(segments); segment++) {
        for (size_t i = 0; i < p->segment_values; i++) {
            const double weight = __builtin_fabsf(float_of(floats, segment, i));
            sum += weight;
            squares += weight * weight;
            largest = weight > largest ? weight : largest;
        }
    }
    if (sum == 0) return 0;
    if (!(sum > 0x1p-60 && sum < 0x1p80)) {
        p->has_extreme_weights = true;
        return 0;
    }
    const double by_all = has_short_window(conv) ? sum / DIRECT_WEIGHT_SUM
                                                 : __builtin_sqrt(squares) / DIRECT_WEIGHT_NORM,
                 by_largest = largest / DIRECT_LARGEST;
    const float step = (float)(by_all > by_largest ? by_all : by_largest);
    const double scale = 1.0 / step;
    for (size_t segment = segments.first; segment < end_of(segments); segment++) {
        for (size_t i = 0; i < p->segment_values; i++) {
            const double steps = float_of(floats, segment, i) * scale;
            ((int16_t *)word_of(pairs, segment, i / 2))[i % 2] =
                (int16_t)(steps + __builtin_copysign(0.5, steps));
        }
    }
    return step;
}

/* The sum of the products of the first and the second load of every step. */
static uint32_t correction_of(struct range segments, const struct packed_column *pairs) {
    uint32_t sum = 0;
    for (size_t word = 0; word < segments.count * pairs->segment_words; word++) {
        if (word & pairs->lanes_per_output) continue;
        const int16_t *first = word_of(pairs, segments.first, word),
                      *second = word_of(pairs, segments.first, word + pairs->lanes_per_output);
        sum += (uint32_t)(first[0] * second[0] + first[1] * second[1]);
    }
    return sum;
}

static void pack_column(halfk_conv *conv, const float *filter, size_t output, char *packed) {
    const struct direct_plan *p = &conv->direct;
    const struct direct_weights w = direct_weights_of(conv);
    const struct packed_column floats = column_in(conv, &p->floats, packed + w.floats, output);
    const size_t ld = conv->groups * conv->outputs;
    for (size_t segment = 0; segment < p->segments; segment++) {
        const struct tap tap = segment_start(conv, segment);
        const float *pixel =
            filter +
            ((tap.line * conv->window.width + tap.column) * conv->inputs + tap.frame * conv->channels) * ld;
        for (size_t i = 0; i < p->segment_values; pixel += conv->inputs * ld)
            for (size_t channel = 0; channel < conv->channels; channel++, i++)
                *(float *)word_of(&floats, segment, i) = pixel[channel * ld];
    }
    if (!p->integers.kernels) return;

    const struct packed_column pairs = column_in(conv, &p->integers, packed + w.pairs, output);
    for (size_t run = 0, place = output; run < p->integers.runs; run++, place += w.column_stride) {
        const struct range segments = even_part(p->segments, 1, p->integers.runs, run);
        ((float *)(packed + w.steps))[place] = round_run(conv, segments, &floats, &pairs);
        if (p->integers.kernels->loads_in_step > 1)
            ((uint32_t *)(packed + w.corrections))[place] = correction_of(segments, &pairs);
    }
}

halfk_status halfk_pack_direct(const char *call, halfk_conv *conv, struct filter filter) {
    const struct direct_weights w = direct_weights_of(conv);
    conv->weights = halfk_conv_allocate(call, conv->groups, w.group_bytes);
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    for (size_t group = 0; group < conv->groups; group++) {
        char *packed = (char *)conv->weights + group * w.group_bytes;
        const size_t first = group * conv->outputs;
        if (conv->bias) memcpy(packed + w.bias, conv->bias + first, conv->outputs * sizeof(float));
        for (size_t output = 0; output < conv->outputs; output++)
            pack_column(conv, filter.weights + first + output, output, packed);
    }
    return HALFK_OK;
}
