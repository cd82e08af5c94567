/* Blocked attention in scaled int16, whose multiplier does two products in each lane. Either product of a
 * block falls back to FMA where rounding to integers would cost too much.
 *
 * The includer defines METHOD, and CROSSES: whether it also trades multiplications for additions, as
 * gemm/int16.h explains. */
#ifndef HALFK_ATTENTION_INT16_H
#define HALFK_ATTENTION_INT16_H

#include "int16_layout.h"
#include "pairs.h"
#include "simd/effort.h"

enum { TILE_VECTORS = REGISTERS == 32 ? 4 : CROSSES ? 2 : 3 };

#if LANES == 16
#define SCALING halfk_avx512_vnni_int16_scaling
#else
#define SCALING halfk_avx2_int16_scaling
#endif

/* One factor is `columns`. The other has a word for each of the tile's rows and each two of the depth. */
struct factors {
    const float *words;
    size_t row_stride, depth_stride;
    const float *columns;
    size_t depth;
    const float *row_steps, *row_corrections, *column_corrections;
};

INLINE vpairs broadcast(const float *word) {
    uint32_t bits;
    __builtin_memcpy(&bits, word, sizeof bits);
    return (vpairs){0} + bits;
}

/* Crossing two sums in three keeps the adders and the multipliers equally busy, where a multiplication adds
 * to its sum as well. Where that takes an adder too, they all cross. */
INLINE bool is_crossed(const size_t sum) { return CROSSES && (REGISTERS == 16 || sum % 3 != 2); }

/* `words` rows of words, from the `first`. Crossing takes two. */
INLINE void add_words(const struct tile_shape shape, const struct factors *f, const size_t first,
                      const size_t words, vpairs *sums) {
    vpairs a[2], b[MOST_TILE_VECTORS][2];
    UNROLLED (v, shape.vectors)
        UNROLLED (w, words) b[v][w] = (vpairs)load_f32(f->columns + (first + w) * STRIP_STRIDE + v * LANES);
    UNROLLED (r, shape.rows) {
        UNROLLED (w, words) a[w] = broadcast(f->words + r * f->row_stride + (first + w) * f->depth_stride);
        UNROLLED (v, shape.vectors) {
            const size_t i = r * shape.vectors + v;
            if (is_crossed(i))
                sums[i] = add_pair_products(sums[i], (vpairs)((vushort)a[0] + (vushort)b[v][1]),
                                            (vpairs)((vushort)a[1] + (vushort)b[v][0]));
            else
                UNROLLED (w, words) sums[i] = add_pair_products(sums[i], a[w], b[v][w]);
        }
    }
}

/* The products still lack their columns' steps. */
INLINE void multiply_tile(const struct tile_shape shape, struct factors f, vfloat *products) {
    vpairs sums[MOST_TILE_ROWS * MOST_TILE_VECTORS];
    HIDE(f.column_corrections);
    UNROLLED (i, shape.rows * shape.vectors)
        sums[i] = !is_crossed(i) ? (vpairs){0}
                                 : broadcast(f.row_corrections + i / shape.vectors) +
                                       (vpairs)load_f32(f.column_corrections + i % shape.vectors * LANES);
    const float *end = f.columns + (f.depth + 1) / 2 * STRIP_STRIDE;
    ROLLED do {
        UNROLLED_BY (first, 2, CROSSES ? 2 : 1) add_words(shape, &f, first, CROSSES ? 2 : 1, sums);
        f.words += 2 * f.depth_stride;
        f.columns += 2 * STRIP_STRIDE;
        HIDE(f.words);
    }
    while (f.columns < end);
    UNROLLED (i, shape.rows * shape.vectors)
        products[i] = __builtin_convertvector((vint)sums[i], vfloat) * f.row_steps[i / shape.vectors];
}

INLINE void multiply_keys_in(const struct tile_shape shape, const struct block *b, struct block_layout at,
                             size_t lane, size_t key) {
    HIDE(lane); /* or each address is worked out before the loop, and spilled */
    const struct scaled_columns *k =
        (const struct scaled_columns *)(b->packed_block + at.key_panels +
                                        key / PANEL_KEYS * scaled_columns_bytes(b->head_size));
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
}

static void pack_block(const struct rows *k, const struct rows *v, char *packed) {
    SCALING.pack_block(k, v, packed);
}

static bool keeps_promises(const struct attention_shape *shape) { return shape->precision == HALFK_NORMWISE; }

static float cycles(const struct attention_shape *shape, const struct tuning *tuning) {
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
    const float product = !CROSSES ? 0.26f : tuning->spare_adders ? 0.16f : INFINITY;
#else
    const float product = !tuning->int16_beats_fma ? INFINITY : tuning->spare_adders ? 0.28f : 0.38f;
#endif
    return blocked_cycles(
        shape, tuning,
        (struct costs){600, (LANES == 16 ? 0.45f : 0.6f) + 0.3f * tuning->shuffle_cycles, product});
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
