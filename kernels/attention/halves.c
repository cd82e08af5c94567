/* Blocked attention for HALFK_FAST, whose product with V is in fp16. A score may pass 65504, so the rest
 * stays in fp32. */
#include "simd/terms.h"
#include "steps.h"

enum { TILE_VECTORS = MOST_TILE_VECTORS, MOST_TERMS = TILE_VECTORS / TERM_PARTS };

/* Each float of V becomes a word with its half twice. */
static void pack_block(const struct rows *k, const struct rows *v, char *packed) {
    KERNEL_OF(BASE_SET, float_attention).pack_block(k, v, packed);
    float *row = (float *)(packed + float_rows_bytes(k->size));
    for (size_t key = 0; key < v->count; key++, row += row_stride(v->size)) {
        for (size_t i = 0; i < v->size; i += LANES) {
            halfk_f16 halves[LANES];
            store_f16(halves, load_f32(row + i));
            store_f32(row + i, load_factors(halves, LANES));
        }
    }
}

/* The halves take the place of the first floats, and are padded to whole terms. */
static void narrow_weights(const struct block *b, struct lanes lanes) {
    struct workspace *w = b->workspace;
    for (size_t key = 0, keys = b->keys; key < keys; key++) {
        float *weights = w->scores[key] + lanes.first;
        UNROLLED (v, TILE_VECTORS)
            store_f16((halfk_f16 *)weights + v * LANES,
                      v < lanes.vectors ? load_f32(weights + v * LANES) : splat(0));
    }
}

/* Adds the values of at most HALF_RUN keys to a tile's products. */
INLINE void add_keys(const size_t terms, const float *values, size_t stride, const float *weights,
                     size_t keys, vfloat (*products)[TILE_VECTORS]) {
    vterm sums[MOST_TILE_ROWS][MOST_TERMS], columns[MOST_TERMS];
    UNROLLED (r, MOST_TILE_ROWS)
        UNROLLED (t, terms) sums[r][t] = zero_terms();
    ROLLED for (size_t key = 0; key < keys; key++, values += stride, weights += STRIP_STRIDE) {
        UNROLLED (t, terms) columns[t] = load_terms(weights + t * LANES);
        UNROLLED (r, MOST_TILE_ROWS) {
            vfloat factors = GEMM_LANES > 1 ? load_f32(values + r - r % GEMM_LANES) : splat(values[r]);
            UNROLLED (t, terms)
                sums[r][t] = add_lane_product(sums[r][t], columns[t], factors, r % GEMM_LANES);
        }
    }
    UNROLLED (r, MOST_TILE_ROWS)
        UNROLLED (v, terms * TERM_PARTS)
            products[r][v] += widen_terms(sums[r][v / TERM_PARTS], v % TERM_PARTS);
}

static void add_values(const struct block *b, struct lanes lanes) {
    const struct workspace *w = b->workspace;
    const size_t stride = row_stride(b->value_size);
    for (size_t element = 0; element < b->value_size; element += MOST_TILE_ROWS) {
        vfloat products[MOST_TILE_ROWS][TILE_VECTORS] = {0};
        for (size_t key = 0; key < b->keys; key += HALF_RUN) {
            const float *values =
                (const float *)(b->packed_block + float_rows_bytes(b->head_size)) + key * stride;
            UNROLLED_FROM (terms, 1, MOST_TERMS + 1)
                if (terms == divide_up(lanes.vectors, TERM_PARTS))
                    add_keys(terms, values + element, stride, w->scores[key] + lanes.first,
                             smaller(HALF_RUN, b->keys - key), products);
        }
        for (size_t v = 0; v < lanes.vectors; v++) {
            vfloat column[MOST_TILE_ROWS];
            UNROLLED (r, MOST_TILE_ROWS) column[r] = products[r][v];
            add_to_sums((struct tile_shape){MOST_TILE_ROWS, 1}, column, b, lanes.first + v * LANES, element);
        }
    }
}

static void add_lanes(const struct block *b, struct lanes lanes) {
    const struct float_steps *in_floats = &KERNEL_OF(BASE_SET, float_steps);
    in_floats->multiply_keys(b, lanes);
    in_floats->raise_maxima(b, lanes);
    in_floats->weigh(b, lanes);
    narrow_weights(b, lanes);
    add_values(b, lanes);
}

static void add_block(const struct block *b) {
    NOTE_RUN(half_attention);
    add_by_lanes(b, TILE_VECTORS, add_lanes);
}

static bool keeps_promises(const struct attention_shape *shape) { return shape->precision == HALFK_FAST; }

static float cycles(const struct attention_shape *shape, const struct tuning *tuning) {
    return blocked_cycles(shape, tuning, (struct costs){200, 0.3f, 0.42f});
}

const struct attention_method KERNEL(half_attention) = {
    .keeps_promises = keeps_promises,
    .cycles = cycles,
    .lanes = LANES,
    .strip_queries = 64,
    .block_keys = BLOCK_KEYS,
    .workspace_bytes = sizeof(struct workspace),
    .block_bytes = float_block_bytes,
    .pack_block = pack_block,
    .add_block = add_block,
};
