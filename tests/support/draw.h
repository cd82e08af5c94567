/* Choices, drawn from a seed in the tests and from libFuzzer's bytes in the fuzzer. */
#ifndef HALFK_TESTS_DRAW_H
#define HALFK_TESTS_DRAW_H

#include "check.h"

struct source {
    uint64_t state;
    const uint8_t *bytes; /* if set, choices come from here, and are all 0 once it is used up */
    size_t bytes_left;
};

static inline struct source seeded(uint64_t seed) { return (struct source){.state = seed}; }

/* SplitMix64. */
static inline uint64_t random_bits(struct source *source) {
    uint64_t bits = source->state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

size_t draw_below(struct source *source, size_t bound);

/* Both ends are included. */
size_t draw_between(struct source *source, size_t least, size_t most);

bool one_in(struct source *source, size_t chances);

/* From 1 to `most`, favouring small sizes and those next to a multiple of 16, where kernels change path. */
size_t draw_size(struct source *source, size_t most);

/* Next to a power of two or to SIZE_MAX, where size arithmetic overflows. */
size_t draw_extreme_size(struct source *source);

halfk_type draw_float_type(struct source *source);
halfk_type draw_weight_type(struct source *source);
halfk_precision draw_precision(struct source *source);
halfk_activation draw_activation(struct source *source);

#define DRAW_FROM(source, array) ((array)[draw_below(source, COUNT_OF(array))])

/* Whether a sweep runs this case: always, or one time in `thinning` in a light run. */
bool sweep_takes(struct source *source, size_t thinning);

#endif
