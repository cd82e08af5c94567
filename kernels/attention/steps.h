/* What the vector methods share. They take a few vectors of a strip's queries through four steps: the product
 * with K, the new maxima, the weights, and the product with V. Both products broadcast a 32-bit word of K or
 * V against vectors of queries, so softmax works lane by lane. */
#ifndef HALFK_ATTENTION_STEPS_H
#define HALFK_ATTENTION_STEPS_H

#include "masking.h"
#include "simd/effort.h"

enum {
    BLOCK_KEYS = 128,
    DEPTH_STEP = 4, /* both products' depths are padded to this, with zeros */
    MOST_TILE_ROWS = 8,
    MOST_TILE_VECTORS = 4
};

struct workspace {
    strip_row factors;            /* what each query's products still lack */
    strip_row largest;            /* of its products */
    strip_row shifts;             /* to subtract from its scores */
    strip_row decays;             /* of its earlier weights */
    strip_row scores[BLOCK_KEYS]; /* first the products, and last the weights */
};

struct lanes {
    size_t first, vectors;
};

/* The steps in fp32, which the other methods borrow. */
struct float_steps {
    void (*pack_rows)(const struct rows *rows, char *packed);
    void (*multiply_keys)(const struct block *block, struct lanes lanes);
    /* Afterwards a weight is e^(factor * score - shift). */
    void (*raise_maxima)(const struct block *block, struct lanes lanes);
    void (*weigh)(const struct block *block, struct lanes lanes);
    void (*add_values)(const struct block *block, struct lanes lanes);
};

extern const struct float_steps BASE_KERNELS(float_steps);

/* ---- A packed block starts with K and then V, as rows of floats ---- */

/* An odd number of cache lines, which keeps the rows out of each other's cache sets. */
INLINE size_t row_stride(size_t words) { return padded_size(words) | LINE_FLOATS; }

INLINE size_t float_rows_bytes(size_t size) { return BLOCK_KEYS * row_stride(size) * sizeof(float); }

static inline size_t float_block_bytes(size_t head_size, size_t value_size) {
    return float_rows_bytes(head_size) + float_rows_bytes(value_size);
}

/* Makes a column of each of up to CELL_KEYS keys. The last is repeated up to a multiple of LINE_FLOATS. */
INLINE void transpose_keys(const struct rows *k, struct range keys, strip_row *columns) {
    const char *starts[CELL_KEYS];
    for (size_t i = 0; i < padded_size(keys.count); i++)
        starts[i] = row_at(k, keys.first + smaller(i, keys.count - 1));
    const struct query_rows rows = {starts, keys.count, k->reading, (ptrdiff_t)element_bytes(k->reading)};
    KERNEL_OF(BASE_SET, attention_strip).transpose(&rows, (struct range){0, k->size}, 0, columns);
}

/* ---- Register tiles ---- */

struct tile_shape {
    size_t rows, vectors;
};

/* Runs the statement for each tile of `row_count` rows, once padded. The shape is a constant. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `shape` and `row` are being declared. */
#define FOR_TILES(shape, row, row_count, vector_count, most_vectors, statement)                              \
    UNROLLED_FROM (shape##_vectors, 1, (most_vectors) + 1) {                                                 \
        if (shape##_vectors != (vector_count)) continue;                                                     \
        const struct tile_shape shape = {shape##_vectors <= REGISTERS / 16 ? MOST_TILE_ROWS : 4,             \
                                         shape##_vectors};                                                   \
        ROLLED for (size_t row = 0; row < (row_count); row += shape.rows) statement;                         \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

/* Calls `add` for each few vectors of a block's queries, without the keys that none of those sees. */
INLINE void add_by_lanes(const struct block *block, const size_t most_vectors,
                         void (*add)(const struct block *block, struct lanes lanes)) {
    struct block b = *block;
    for (struct lanes lanes = {0}; lanes.first < b.queries; lanes.first += lanes.vectors * LANES) {
        lanes.vectors = smaller(most_vectors, divide_up(b.queries - lanes.first, LANES));
        if (b.visible) {
            vfloat most = splat(1);
            for (size_t v = 0; v < lanes.vectors; v++)
                most = at_least(
                    __builtin_convertvector((vint)load_f32(b.visible + lanes.first + v * LANES), vfloat),
                    most);
            b.keys = (size_t)largest_lane(most);
        }
        add(&b, lanes);
    }
}

INLINE void start_products(struct workspace *w, struct lanes lanes) {
    for (size_t v = 0; v < lanes.vectors; v++)
        store_f32(w->largest + lanes.first + v * LANES, splat(-INFINITY));
}

/* Some rows of each, four at a time, even past the last. Memory is fastest if it is asked for in order. */
NOINLINE __attribute__((unused)) void prefetch_upcoming(const struct upcoming *upcoming, size_t first,
                                                        size_t count) {
    for (const struct rows *rows = upcoming->rows; rows < upcoming->rows + upcoming->count; rows++) {
        const size_t lines = divide_up(rows->size * element_bytes(rows->reading), CACHE_LINE);
        const size_t stride = (size_t)rows->stride, apart = has_no_gaps(rows) ? CACHE_LINE : stride;
        const size_t step = has_no_gaps(rows) ? 4 * CACHE_LINE : CACHE_LINE;
        ROLLED for (size_t row = first; row < smaller(first + count, rows->count); row += 4)
            ROLLED for (size_t i = 0; i < lines; i++) UNROLLED (r, 4)
                prefetch_to_l2(rows->data, row * stride + i * step + r * apart);
    }
}

/* Stores a tile of the first product. Rows past the last key do not count towards the largest. */
INLINE void store_products(const struct tile_shape shape, const vfloat *products, const struct block *b,
                           size_t lane, size_t key) {
    struct workspace *w = b->workspace;
    float *scores = w->scores[key] + lane, *maxima = w->largest + lane;
    vfloat largest[MOST_TILE_VECTORS];
    HIDE(scores);
    HIDE(maxima);
    UNROLLED (v, shape.vectors) largest[v] = load_f32(maxima + v * LANES);
    UNROLLED (r, shape.rows) {
        if (__builtin_expect(r > 0 && b->keys - key <= r, false)) break;
        UNROLLED (v, shape.vectors) {
            store_f32(scores + r * STRIP_STRIDE + v * LANES, products[r * shape.vectors + v]);
            largest[v] = at_least(products[r * shape.vectors + v], largest[v]);
        }
    }
    UNROLLED (v, shape.vectors) store_f32(maxima + v * LANES, largest[v]);
    if (lane == 0 && b->upcoming->count > 0) prefetch_upcoming(b->upcoming, key, shape.rows);
}

/* Adds a tile of the second product to the sums. */
INLINE void add_to_sums(const struct tile_shape shape, const vfloat *products, const struct block *b,
                        size_t lane, size_t element) {
    const struct workspace *w = b->workspace;
    float *sums = b->state->sums[element] + lane;
    HIDE(sums);
    if (b->is_first) {
        UNROLLED (r, shape.rows)
            UNROLLED (v, shape.vectors)
                store_f32(sums + r * STRIP_STRIDE + v * LANES, products[r * shape.vectors + v]);
        return;
    }
    UNROLLED (v, shape.vectors) {
        vfloat decay = load_f32(w->decays + lane + v * LANES);
        UNROLLED (r, shape.rows) {
            float *sum = sums + r * STRIP_STRIDE + v * LANES;
            store_f32(sum, multiply_add(load_f32(sum), decay, products[r * shape.vectors + v]));
        }
    }
}

/* ---- Weights ---- */

INLINE void add_to_total(const struct block *b, size_t lane, vfloat total) {
    const struct workspace *w = b->workspace;
    if (!b->is_first)
        total = multiply_add(load_f32(b->state->totals + lane), load_f32(w->decays + lane), total);
    store_f32(b->state->totals + lane, total);
}

INLINE void pad_weights(struct workspace *w, size_t lane, size_t keys) {
    UNROLLED (i, DEPTH_STEP - 1)
        if (keys + i < round_up_to_power(keys, DEPTH_STEP)) store_f32(w->scores[keys + i] + lane, splat(0));
}

#endif
