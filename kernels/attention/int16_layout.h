/* Attention's operands as scaled int16.
 *
 * A word holds two values that are neighbours along a product's depth. A value's `step` is what 1 stands for.
 * A `correction` is the term that crossing adds for one operand, negated. */
#ifndef HALFK_ATTENTION_INT16_LAYOUT_H
#define HALFK_ATTENTION_INT16_LAYOUT_H

#include "steps.h"

/* The largest step and norm among some vectors. They are infinite if any is not finite. */
struct coarseness {
    float step, norm;
};

struct scaled_queries {
    struct coarseness coarseness[STRIP_STRIDE / LANES];
    _Alignas(CACHE_LINE) strip_row steps, corrections;
    strip_row words[];
};

static inline size_t query_bytes(size_t head_size) {
    return sizeof(struct scaled_queries) + round_up_to_power(head_size, DEPTH_STEP) / 2 * sizeof(strip_row);
}

/* It follows the floats. After it come K's words, V's words, V's steps, and V's corrections: a row for the
 * first DEPTH_STEP keys, then for twice as many, and so on, since a strip may stop early. */
struct scaled_block {
    struct coarseness key_coarseness;
    bool has_values; /* as integers that are good enough */
    _Alignas(CACHE_LINE) float key_steps[BLOCK_KEYS], key_corrections[BLOCK_KEYS];
    float value_sizes[BLOCK_KEYS]; /* each row of V was divided by this, which its weight makes up for */
};

/* In bytes, from the start of the packed block. */
struct block_layout {
    size_t values, header, key_words, value_words, value_steps, value_corrections, end;
};

INLINE size_t key_stride(size_t head_size) { return row_stride((head_size + 1) / 2); }

INLINE struct block_layout layout_for(size_t head_size, size_t value_size) {
    const size_t value_row = row_stride(value_size) * sizeof(float);
    struct block_layout at = {.values = float_rows_bytes(head_size)};
    at.header = at.values + float_rows_bytes(value_size);
    at.key_words = at.header + sizeof(struct scaled_block);
    at.value_words = at.key_words + BLOCK_KEYS * key_stride(head_size) * sizeof(float);
    at.value_steps = at.value_words + BLOCK_KEYS / 2 * value_row;
    at.value_corrections = at.value_steps + value_row;
    at.end = at.value_corrections + BLOCK_KEYS / DEPTH_STEP * value_row;
    return at;
}

static inline size_t block_bytes(size_t head_size, size_t value_size) {
    return layout_for(head_size, value_size).end;
}

struct int16_workspace {
    struct workspace floats;
    strip_row weight_steps, weight_corrections;
};

/* The int16 methods of one vector width share these. */
extern const struct int16_scaling {
    void (*pack_queries)(const strip_row *columns, size_t head_size, size_t queries, char *packed);
    void (*pack_block)(const struct rows *k, const struct rows *v, char *packed);
    /* Each query's weights get a step of their own for the block. Their words take the place of the scores.
     */
    void (*weigh)(const struct block *block, const struct scaled_block *header, struct lanes lanes);
} halfk_avx2_int16_scaling, halfk_avx512_vnni_int16_scaling;

#endif
