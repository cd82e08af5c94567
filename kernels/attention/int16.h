/* Blocked attention in scaled int16, whose multiplier does two products in each lane. Either product of a
 * block falls back to FMA where rounding to integers would cost too much.
 *
 * The includer defines METHOD, and CROSSES: whether it also trades multiplications for additions, as
 * gemm/int16.h explains. */
#ifndef HALFK_ATTENTION_INT16_H
#define HALFK_ATTENTION_INT16_H

#include "int16_operands.h"
#include "simd/effort.h"

enum { TILE_VECTORS = REGISTERS == 32 ? 4 : CROSSES ? 2 : 3, WEIGHED_KEYS = REGISTERS / 4 };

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
    const struct scaled_block *header = (const struct scaled_block *)(b->packed_block + at.header);
    const struct scaled_queries *q = (const struct scaled_queries *)b->packed_queries;
    const size_t stride = key_stride(b->head_size);
    vfloat products[MOST_TILE_ROWS * MOST_TILE_VECTORS];
    multiply_tile(shape,
                  (struct factors){(const float *)(b->packed_block + at.key_words) + key * stride, stride, 1,
                                   q->words[0] + lane, b->head_size, header->key_steps + key,
                                   header->key_corrections + key, q->corrections + lane},
                  products);
    store_products(shape, products, b, lane, key);
}

NOINLINE void multiply_keys(const struct block *block, struct lanes lanes) {
    const struct block b = *block; /* a copy, which the stores cannot alias */
    const struct block_layout at = layout_for(b.head_size, b.value_size);
    const struct scaled_queries *q = (const struct scaled_queries *)b.packed_queries;
    struct workspace *w = b.workspace;
    start_products(w, lanes);
    for (size_t lane = lanes.first; lane < lanes.first + lanes.vectors * LANES; lane += LANES)
        store_f32(w->factors + lane, load_f32(q->steps + lane));
    FOR_TILES(shape, key, b.keys, lanes.vectors, TILE_VECTORS,
              multiply_keys_in(shape, &b, at, lanes.first, key));
}

/* 2^x within 1e-4 of itself, which is as fine as the integers are. It is 0 from -64 down. The vectors go
 * abreast, since each is one long chain. */
INLINE void rough_powers_of_two(vfloat *x, const size_t count) {
    vfloat fractions[WEIGHED_KEYS], powers[WEIGHED_KEYS];
#if LANES == 16
    static const float series[] = {0.0780245f, 0.2260672f, 0.6958335f, 0.9999252f};
    UNROLLED (i, count) fractions[i] = _mm512_reduce_ps(x[i], _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
    static const float series[] = {0.0551716f, 0.2426111f, 0.6932610f, 0.9999281f};
    const float rounder =
        0x1.8p23f + 127; /* leaves the nearest integer's biased exponent in the lowest bits */
    vint counts[WEIGHED_KEYS];
    UNROLLED (i, count) {
        counts[i] = ~(vint)(x[i] <= -64.0f);
        vfloat t = (vfloat)((vint)x[i] & counts[i]);
        x[i] = t + rounder;
        fractions[i] = t - (x[i] - rounder);
        x[i] = (vfloat)((vint)((vpairs)x[i] << 23) & counts[i]);
    }
#endif
    UNROLLED (i, count) powers[i] = splat(series[0]);
    UNROLLED_FROM (term, 1, COUNT_OF(series))
        UNROLLED (i, count) powers[i] = multiply_add(powers[i], fractions[i], splat(series[term]));
#if LANES == 16
    UNROLLED (i, count)
        x[i] = _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x[i], splat(-64), _CMP_NLE_UQ), powers[i], x[i]);
#else
    UNROLLED (i, count) x[i] *= powers[i];
#endif
}

/* A weight is 2^(score * slope + offset). */
struct weighing {
    vfloat slope, offset, total, largest;
};

/* One FMA will do for each exponent, unless the shift is so large that its rounding would show. */
INLINE struct weighing start_weighing(struct workspace *w, size_t lane, size_t keys) {
    vfloat factor = load_f32(w->factors + lane), shift = load_f32(w->shifts + lane);
    if (__builtin_expect(!all_lanes((vint)(absolute(shift) < 128.0f)), false)) {
        ROLLED for (size_t key = 0; key < keys; key++)
            store_f32(w->scores[key] + lane, load_f32(w->scores[key] + lane) * factor - shift);
        factor = splat(1);
        shift = splat(0);
    }
    return (struct weighing){factor * LOG2_E, shift * -LOG2_E, splat(0), splat(0x1p-110f)};
}

/* Stores each weight times the size of its row of V. */
INLINE void weigh_keys(float *column, const float *sizes, struct weighing *so_far, const size_t count) {
    vfloat x[WEIGHED_KEYS], sized[WEIGHED_KEYS];
    UNROLLED (i, count)
        x[i] = multiply_add(load_f32(column + i * STRIP_STRIDE), so_far->slope, so_far->offset);
    rough_powers_of_two(x, count);
    UNROLLED (i, count) sized[i] = x[i] * sizes[i];
    UNROLLED (i, count) store_f32(column + i * STRIP_STRIDE, sized[i]);
    UNROLLED_FROM (i, 1, count) x[0] += x[i];
    UNROLLED_FROM (i, 1, count) sized[0] = at_least(sized[i], sized[0]);
    so_far->total += x[0];
    so_far->largest = at_least(sized[0], so_far->largest);
}

/* Each query's weights get a step of their own for the block, and their words take the place of the scores.
 */
NOINLINE void weigh(const struct block *b, const struct scaled_block *header, struct lanes lanes) {
    struct int16_workspace *w = b->workspace;
    const size_t count = b->keys;
    for (size_t lane = lanes.first; lane < lanes.first + lanes.vectors * LANES; lane += LANES) {
        struct weighing so_far = start_weighing(&w->floats, lane, count);
        size_t key = 0;
        ROLLED for (; key + WEIGHED_KEYS <= count; key += WEIGHED_KEYS)
            weigh_keys(w->floats.scores[key] + lane, header->value_sizes + key, &so_far, WEIGHED_KEYS);
        ROLLED for (; key < count; key++)
            weigh_keys(w->floats.scores[key] + lane, header->value_sizes + key, &so_far, 1);
        pad_weights(&w->floats, lane, count);
        add_to_total(b, lane, so_far.total);
        store_f32(w->weight_steps + lane, so_far.largest * (1 / LARGEST_INTEGER));
    }
    for (size_t lane = lanes.first; lane < lanes.first + lanes.vectors * LANES; lane += LANES) {
        vfloat scale = 1 / load_f32(w->weight_steps + lane), x[DEPTH_STEP];
        vpairs correction = {0};
        ROLLED for (size_t key = 0; key < count; key += DEPTH_STEP) {
            UNROLLED (i, DEPTH_STEP) x[i] = load_f32(w->floats.scores[key + i] + lane);
            correction =
                store_word_rows(x, scale, w->floats.scores[key / 2] + lane, STRIP_STRIDE, correction);
        }
        store_f32(w->weight_corrections + lane, (vfloat)correction);
    }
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

static void add_lanes(const struct block *b, struct lanes lanes) {
    const struct float_steps *in_floats = &KERNEL_OF(BASE_SET, float_steps);
    const struct scaled_block *header =
        (const struct scaled_block *)(b->packed_block + layout_for(b->head_size, b->value_size).header);
    if (scores_are_fine(b, header, lanes))
        multiply_keys(b, lanes);
    else
        in_floats->multiply_keys(b, lanes);
    in_floats->raise_maxima(b, lanes);
    if (header->has_values) {
        weigh(b, header, lanes);
        add_values(b, lanes);
    } else {
        in_floats->weigh(b, lanes);
        in_floats->add_values(b, lanes);
    }
}

static void add_block(const struct block *b) { add_by_lanes(b, TILE_VECTORS, add_lanes); }

static bool keeps_promises(const struct attention_shape *shape) { return shape->precision == HALFK_NORMWISE; }

static float cycles(const struct attention_shape *shape, const struct tuning *tuning) {
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
    const float product = !CROSSES ? 0.26f : tuning->spare_adders ? 0.2f : INFINITY;
#else
    const float product = !tuning->int16_beats_fma ? INFINITY : tuning->spare_adders ? 0.29f : 0.38f;
#endif
    return blocked_cycles(shape, (struct costs){900, LANES == 16 ? 0.48f : 0.75f, product});
}

const struct attention_method KERNEL(METHOD) = {
    .keeps_promises = keeps_promises,
    .cycles = cycles,
    .lanes = LANES,
    .strip_queries = TILE_VECTORS == 3 ? STRIP_STRIDE : 64,
    .block_keys = BLOCK_KEYS,
    .workspace_bytes = sizeof(struct int16_workspace),
    .query_bytes = query_bytes,
    .pack_queries = pack_queries,
    .block_bytes = block_bytes,
    .pack_block = pack_block,
    .add_block = add_block,
};

#endif
