/* Blocked attention in scaled int16. Either product of a block falls back to FMA where rounding to integers
 * would cost too much. The includer first defines METHOD, TILE_VECTORS SCALING its int16_scaling
 *   recode_words(words, stride, depth, count)  rewrites that many columns of words, if its products need that
 *   multiply_words(shape, factors, sums)       gives a tile's products of integers
 *   costs_of(tuning) */
#ifndef HALFK_ATTENTION_INT16_H
#define HALFK_ATTENTION_INT16_H

#include "int16_layout.h"

/* The products still lack their columns' steps. */
INLINE void multiply_tile(const struct tile_shape shape, struct factors f, vfloat *products) {
    vpairs sums[MOST_TILE_ROWS * MOST_TILE_VECTORS];
    multiply_words(shape, f, sums);
    UNROLLED (i, shape.rows * shape.vectors)
        products[i] = __builtin_convertvector((vint)sums[i], vfloat) * f.row_steps[i / shape.vectors];
}

INLINE void multiply_keys_in(const struct tile_shape shape, const struct block *b, struct block_layout at,
                             size_t lane, size_t key) {
    HIDE(lane); /* or each address is worked out before the loop, and spilled */
    const struct scaled_columns *k = key_panel(b->packed_block, at, b->head_size, key);
    const struct scaled_columns *q = (const struct scaled_columns *)b->packed_queries;
    const size_t column = key % PANEL_KEYS;
    vfloat products[MOST_TILE_ROWS * MOST_TILE_VECTORS];
    multiply_tile(shape,
                  (struct factors){k->words[0] + column, 1, STRIP_STRIDE, q->words[0] + lane, b->head_size,
                                   k->steps + column, k->corrections + column, q->corrections + lane},
                  products);
    store_products(shape, products, b, lane, key);
}

NOINLINE void multiply_keys(const struct block *block, struct lanes lanes) {
    const struct block b = *block; /* a copy, which the stores cannot alias */
    const struct block_layout at = layout_for(b.head_size, b.value_size);
    const struct scaled_columns *q = (const struct scaled_columns *)b.packed_queries;
    struct workspace *w = b.workspace;
    start_products(w, lanes);
    for (size_t lane = lanes.first; lane < lanes.first + lanes.vectors * LANES; lane += LANES)
        store_f32(w->factors + lane, load_f32(q->steps + lane));
    FOR_TILES(shape, key, b.keys, lanes.vectors, TILE_VECTORS,
              multiply_keys_in(shape, &b, at, lanes.first, key));
}

INLINE void add_values_in(const struct tile_shape shape, const struct block *b, struct block_layout at,
                          size_t lane, size_t element) {
    HIDE(lane);
    const struct int16_workspace *w = b->workspace;
    const size_t stride = row_stride(b->value_size);
    const float *corrections =
        (const float *)(b->packed_block + at.value_corrections) + (b->keys - 1) / DEPTH_STEP * stride;
    vfloat products[MOST_TILE_ROWS * MOST_TILE_VECTORS];
    multiply_tile(shape,
                  (struct factors){(const float *)(b->packed_block + at.value_words) + element, 1, stride,
                                   w->floats.scores[0] + lane, b->keys,
                                   (const float *)(b->packed_block + at.value_steps) + element,
                                   corrections + element, w->weight_corrections + lane},
                  products);
    UNROLLED (i, shape.rows * shape.vectors)
        products[i] *= load_f32(w->weight_steps + lane + i % shape.vectors * LANES);
    add_to_sums(shape, products, b, lane, element);
}

NOINLINE void add_values(const struct block *block, struct lanes lanes) {
    const struct block b = *block;
    const struct block_layout at = layout_for(b.head_size, b.value_size);
    FOR_TILES(shape, element, b.value_size, lanes.vectors, TILE_VECTORS,
              add_values_in(shape, &b, at, lanes.first, element));
}

/* Whether rounding leaves the scores of these queries an RMS error under 2^-10, at worst. */
INLINE bool scores_are_fine(const struct block *b, const struct scaled_block *header, struct lanes lanes) {
    const struct coarseness *q =
        ((const struct scaled_columns *)b->packed_queries)->coarseness + lanes.first / LANES;
    const double slope = (double)b->scoring.scale * (b->scoring.softcap == 0 ? 1 : b->scoring.softcap);
    bool is_fine = true;
    for (size_t v = 0; v < lanes.vectors; v++) {
        double from_keys = slope * header->key_coarseness.step * q[v].norm;
        double from_queries = slope * header->key_coarseness.norm * q[v].step;
        is_fine &= (from_keys * from_keys + from_queries * from_queries) / 12 <= 0x1p-20;
    }
    return is_fine;
}

static void add_lanes(const struct block *b, struct lanes lanes) {
    const struct float_steps *in_floats = &KERNEL_OF(BASE_SET, float_steps);
    struct scaled_block *header =
        (struct scaled_block *)(b->packed_block + layout_for(b->head_size, b->value_size).header);
    if (scores_are_fine(b, header, lanes)) {
        multiply_keys(b, lanes);
    } else {
        if (!header->has_float_keys) in_floats->pack_rows(&header->keys, b->packed_block);
        header->has_float_keys = true;
        in_floats->multiply_keys(b, lanes);
    }
    in_floats->raise_maxima(b, lanes);
    if (header->has_values) {
        SCALING.weigh(b, header, lanes);
        recode_words(((struct workspace *)b->workspace)->scores[0] + lanes.first, STRIP_STRIDE, b->keys,
                     lanes.vectors * LANES);
        add_values(b, lanes);
    } else {
        in_floats->weigh(b, lanes);
        in_floats->add_values(b, lanes);
    }
}

static void add_block(const struct block *b) {
    NOTE_RUN(METHOD);
    add_by_lanes(b, TILE_VECTORS, add_lanes);
}

static void pack_queries(const strip_row *columns, size_t head_size, size_t queries, char *packed) {
    SCALING.pack_queries(columns, head_size, queries, packed);
    recode_words(((struct scaled_columns *)packed)->words[0], STRIP_STRIDE, head_size, queries);
}

static void pack_block(const struct rows *k, const struct rows *v, char *packed) {
    SCALING.pack_block(k, v, packed);
    const struct block_layout at = layout_for(k->size, v->size);
    for (size_t key = 0; key < k->count; key += PANEL_KEYS)
        recode_words(key_panel(packed, at, k->size, key)->words[0], STRIP_STRIDE, k->size,
                     smaller(PANEL_KEYS, k->count - key));
    if (((const struct scaled_block *)(packed + at.header))->has_values)
        recode_words((float *)(packed + at.value_words), row_stride(v->size), v->count, v->size);
}

static bool keeps_promises(const struct attention_shape *shape) { return shape->precision == HALFK_NORMWISE; }

static float cycles(const struct attention_shape *shape, const struct tuning *tuning) {
    return blocked_cycles(shape, tuning, costs_of(tuning));
}

const struct attention_method KERNEL(METHOD) = {
    .keeps_promises = keeps_promises,
    .cycles = cycles,
    .lanes = LANES,
    .strip_queries = TILE_VECTORS == 3 ? STRIP_STRIDE : 64,
    .block_keys = BLOCK_KEYS,
    .workspace_bytes = sizeof(struct int16_workspace),
    .query_bytes = scaled_columns_bytes,
    .pack_queries = pack_queries,
    .block_bytes = block_bytes,
    .pack_block = pack_block,
    .add_block = add_block,
};

#endif
