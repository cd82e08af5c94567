/* Blocked attention by FMA, which keeps every precision's promises over the whole range of fp32. */
#include "simd/effort.h"
#include "simd/terms.h"
#include "steps.h"

enum { TILE_VECTORS = REGISTERS == 32 ? 4 : PLAIN_LOOPS ? 2 : 3, STEP = GEMM_LANES > 1 ? GEMM_LANES : 2 };

/* One factor is `columns`. The other has a float for each of the tile's rows and each step of the depth, and
 * one of its two strides is 1. */
struct factors {
    const float *floats;
    size_t row_stride, depth_stride;
    const float *columns;
    size_t depth;
};

/* Where an FMA can take its factor from any lane, one load serves four along the contiguous direction. */
INLINE vfloat add_term(vfloat sum, vfloat column, const struct factors *f, const bool by_depth,
                       const size_t r, const size_t d) {
    const size_t lane = (by_depth ? d : r) % GEMM_LANES;
    const float *factor = f->floats + r * f->row_stride + d * f->depth_stride - lane;
    return add_lane_product(sum, column, GEMM_LANES > 1 ? load_f32(factor) : splat(*factor), lane);
}

INLINE void multiply_tile(const struct tile_shape shape, struct factors f, const bool by_depth,
                          vfloat *sums) {
    UNROLLED (i, shape.rows * shape.vectors) sums[i] = splat(0);
    const float *end = f.columns + f.depth * STRIP_STRIDE;
    ROLLED do {
        UNROLLED (d, STEP) {
            vfloat columns[MOST_TILE_VECTORS];
            UNROLLED (v, shape.vectors) columns[v] = load_f32(f.columns + d * STRIP_STRIDE + v * LANES);
            UNROLLED (r, shape.rows)
                UNROLLED (v, shape.vectors)
                    sums[r * shape.vectors + v] =
                        add_term(sums[r * shape.vectors + v], columns[v], &f, by_depth, r, d);
        }
        f.floats += STEP * f.depth_stride;
        f.columns += STEP * STRIP_STRIDE;
        HIDE(f.floats);
    }
    while (f.columns < end);
}

INLINE void multiply_keys_in(const struct tile_shape shape, const struct block *b, size_t lane, size_t key) {
    HIDE(lane); /* or each address is worked out before the loop, and spilled */
    const size_t stride = row_stride(b->head_size);
    vfloat products[MOST_TILE_ROWS * MOST_TILE_VECTORS];
    multiply_tile(shape,
                  (struct factors){(const float *)b->packed_block + key * stride, stride, 1,
                                   b->query_columns[0] + lane, b->head_size},
                  true, products);
    store_products(shape, products, b, lane, key);
}

static void multiply_keys(const struct block *block, struct lanes lanes) {
    const struct block b = *block; /* a copy, which the stores cannot alias */
    struct workspace *w = b.workspace;
    start_products(w, lanes);
    for (size_t v = 0; v < lanes.vectors; v++) store_f32(w->factors + lanes.first + v * LANES, splat(1));
    FOR_TILES(shape, key, b.keys, lanes.vectors, TILE_VECTORS, multiply_keys_in(shape, &b, lanes.first, key));
}

INLINE void score_keys(const struct block *b, size_t lane, vfloat factor, vfloat *largest,
                       const struct span keys) {
    struct workspace *w = b->workspace;
    vfloat x[SPAN_VECTORS];
    UNROLLED (i, keys.vectors) x[i] = load_f32(w->scores[keys.first + i] + lane) * factor;
    to_masked_scores(x, b, lane, keys);
    UNROLLED (i, keys.vectors) store_f32(w->scores[keys.first + i] + lane, x[i]);
    UNROLLED (i, keys.vectors) largest[i] = at_least(x[i], largest[i]);
}

static void raise_maxima(const struct block *block, struct lanes lanes) {
    const struct block b = *block;
    struct workspace *w = b.workspace;
    for (size_t lane = lanes.first; lane < lanes.first + lanes.vectors * LANES; lane += LANES) {
        vfloat factor = load_f32(w->factors + lane), largest;
        if (has_plain_scores(&b)) {
            factor *= b.scoring.scale;
            largest = load_f32(w->largest + lane) * factor;
        } else {
            vfloat chains[SPAN_VECTORS];
            UNROLLED (i, SPAN_VECTORS) chains[i] = splat(-INFINITY);
            FOR_KEYS(keys, b.keys, score_keys(&b, lane, factor, chains, keys));
            factor = splat(1);
            largest = largest_of(chains);
        }
        vfloat before = b.is_first ? splat(-INFINITY) : load_f32(b.state->maxima + lane);
        vfloat maximum = at_least(largest, before), shift = shift_for(maximum);
        store_f32(b.state->maxima + lane, maximum);
        store_f32(w->factors + lane, factor);
        store_f32(w->shifts + lane, shift);
        store_f32(w->decays + lane, weight_of(before, shift));
    }
}

/* Returns the sum of the weights. */
INLINE vfloat weigh_keys(float *column, vfloat factor, vfloat shift, const struct span keys) {
    vfloat x[SPAN_VECTORS];
    column += keys.first * STRIP_STRIDE;
    UNROLLED (i, keys.vectors) x[i] = weight_of(load_f32(column + i * STRIP_STRIDE) * factor, shift);
    UNROLLED (i, keys.vectors) store_f32(column + i * STRIP_STRIDE, x[i]);
    UNROLLED_FROM (i, 1, keys.vectors) x[0] += x[i];
    return x[0];
}

static void weigh(const struct block *b, struct lanes lanes) {
    struct workspace *w = b->workspace;
    const size_t count = b->keys;
    for (size_t lane = lanes.first; lane < lanes.first + lanes.vectors * LANES; lane += LANES) {
        vfloat factor = load_f32(w->factors + lane), shift = load_f32(w->shifts + lane), total = splat(0);
        FOR_KEYS(keys, count, total += weigh_keys(w->scores[0] + lane, factor, shift, keys));
        pad_weights(w, lane, count);
        add_to_total(b, lane, total);
    }
}

INLINE void add_values_in(const struct tile_shape shape, const struct block *b, size_t lane, size_t element) {
    HIDE(lane);
    const struct workspace *w = b->workspace;
    const float *values = (const float *)(b->packed_block + float_rows_bytes(b->head_size));
    vfloat products[MOST_TILE_ROWS * MOST_TILE_VECTORS];
    multiply_tile(
        shape, (struct factors){values + element, 1, row_stride(b->value_size), w->scores[0] + lane, b->keys},
        false, products);
    add_to_sums(shape, products, b, lane, element);
}

static void add_values(const struct block *block, struct lanes lanes) {
    const struct block b = *block;
    FOR_TILES(shape, element, b.value_size, lanes.vectors, TILE_VECTORS,
              add_values_in(shape, &b, lanes.first, element));
}

/* Rows of zeros follow, to fill the last tile. */
static void pack_rows(const struct rows *rows, char *packed) {
    const size_t stride = row_stride(rows->size);
    float *floats = (float *)packed;
    KERNEL(attention_strip).widen(rows, floats, stride);
    for (size_t i = rows->count * stride; i < round_up_to_power(rows->count, MOST_TILE_ROWS) * stride;
         i += LANES)
        store_f32(floats + i, splat(0));
}

const struct float_steps KERNEL(float_steps) = {pack_rows, multiply_keys, raise_maxima, weigh, add_values};

static void pack_block(const struct rows *k, const struct rows *v, char *packed) {
    pack_rows(k, packed);
    pack_rows(v, packed + float_rows_bytes(k->size));
}

static void add_lanes(const struct block *b, struct lanes lanes) {
    multiply_keys(b, lanes);
    raise_maxima(b, lanes);
    weigh(b, lanes);
    add_values(b, lanes);
}

static void add_block(const struct block *b) {
    NOTE_RUN(float_attention);
    add_by_lanes(b, TILE_VECTORS, add_lanes);
}

static float cycles(const struct attention_shape *shape, const struct tuning *tuning) {
    return blocked_cycles(shape, tuning, (struct costs){100, 0.22f, 0.5f});
}

const struct attention_method KERNEL(float_attention) = {
    .cycles = cycles,
    .lanes = LANES,
    .strip_queries = TILE_VECTORS == 3 ? STRIP_STRIDE : 64,
    .block_keys = BLOCK_KEYS,
    .workspace_bytes = sizeof(struct workspace),
    .block_bytes = float_block_bytes,
    .pack_block = pack_block,
    .add_block = add_block,
};
