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

/* Queries, or keys, each in a column. */
struct scaled_columns {
    struct coarseness coarseness[STRIP_STRIDE / LANES];
    _Alignas(CACHE_LINE) strip_row steps, corrections;
    strip_row words[];
};

/* Digits take twice DEPTH_STEP values at a time. */
static inline size_t scaled_columns_bytes(size_t head_size) {
    return sizeof(struct scaled_columns) +
           round_up_to_power(head_size, 2 * DEPTH_STEP) / 2 * sizeof(strip_row);
}

enum { PANEL_KEYS = 64 }; /* in one scaled_columns */

/* It follows the floats. After it come K's panels, V's words, V's steps, and V's corrections: a row for the
 * first DEPTH_STEP keys, then for twice as many, and so on, since a strip may stop early. */
struct scaled_block {
    struct coarseness key_coarseness;
    struct rows keys;    /* the caller's */
    bool has_float_keys; /* which are not packed until some queries need them */
    bool has_values;     /* as integers that are good enough */
    /* Each row of V was divided by this, which its weight makes up for. */
    _Alignas(CACHE_LINE) float value_sizes[BLOCK_KEYS];
};

/* In bytes, from the start of the packed block. */
struct block_layout {
    size_t values, header, key_panels, value_words, value_steps, value_corrections, end;
};

INLINE struct block_layout layout_for(size_t head_size, size_t value_size) {
    const size_t value_row = row_stride(value_size) * sizeof(float);
    struct block_layout at = {.values = float_rows_bytes(head_size)};
    at.header = at.values + float_rows_bytes(value_size);
    at.key_panels = at.header + sizeof(struct scaled_block);
    at.value_words = at.key_panels + BLOCK_KEYS / PANEL_KEYS * scaled_columns_bytes(head_size);
    at.value_steps = at.value_words + BLOCK_KEYS / 2 * value_row;
    at.value_corrections = at.value_steps + value_row;
    at.end = at.value_corrections + BLOCK_KEYS / DEPTH_STEP * value_row;
    return at;
}

INLINE struct scaled_columns *key_panel(char *packed, struct block_layout at, size_t head_size, size_t key) {
    return (struct scaled_columns *)(packed + at.key_panels +
                                     key / PANEL_KEYS * scaled_columns_bytes(head_size));
}

static inline size_t block_bytes(size_t head_size, size_t value_size) {
    return layout_for(head_size, value_size).end;
}

struct int16_workspace {
    struct workspace floats;
    strip_row weight_steps, weight_corrections;
};

/* One factor is `columns`. The other has a word for each of the tile's rows and each two of the depth. */
struct factors {
    const float *words;
    size_t row_stride, depth_stride;
    const float *columns;
    size_t depth;
    const float *row_steps, *row_corrections, *column_corrections;
};

/* The int16 methods of one vector width share these. */
extern const struct int16_scaling {
    void (*pack_queries)(const strip_row *columns, size_t head_size, size_t queries, char *packed);
    void (*pack_block)(const struct rows *k, const struct rows *v, char *packed);
    /* Each query's weights get a step of their own for the block. Their words take the place of the scores.
     */
    void (*weigh)(const struct block *block, const struct scaled_block *header, struct lanes lanes);
} halfk_avx2_int16_scaling, halfk_avx512_vnni_int16_scaling, halfk_neon_int16_scaling;

#endif
