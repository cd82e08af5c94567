/* Blocked attention with both products on SME, in fp32. A strip's columns, its weights and V's rows are
 * already the factors of outer products, so only K is transposed. NEON does the softmax between them. */
#include "gemm/sme_products.h"
#include "steps.h"

enum { ROWS_AT_ONCE = 2 * OUTER_SIDE }; /* keys, or elements of V */

struct sme_workspace {
    struct workspace floats;
    strip_row products[ROWS_AT_ONCE];
};

/* A packed block is V as rows of floats, and then each ROWS_AT_ONCE keys as columns. So the unit may read
 * past V's last row. */
INLINE size_t key_columns_at(size_t head_size, size_t value_size, size_t key) {
    return float_rows_bytes(value_size) + key / ROWS_AT_ONCE * strip_rows_bytes(head_size);
}

static size_t block_bytes(size_t head_size, size_t value_size) {
    return key_columns_at(head_size, value_size, BLOCK_KEYS);
}

static void pack_block(const struct rows *k, const struct rows *v, char *packed) {
    KERNEL_OF(BASE_SET, float_steps).pack_rows(v, packed);
    for (size_t key = 0; key < k->count; key += ROWS_AT_ONCE)
        transpose_keys(k, (struct range){key, smaller(ROWS_AT_ONCE, k->count - key)},
                       (strip_row *)(packed + key_columns_at(k->size, v->size, key)));
}

/* Sets `rows` rows of products, from a factor that has a float for each of them at each step. */
static void multiply_strip(const struct block *b, const void *factor, size_t stride, size_t rows,
                           const strip_row *columns, size_t steps, strip_row *products) {
    const struct b_block strip = {(const char *)columns, sizeof(strip_row), PANEL * sizeof(float)};
    halfk_sme_sum_outer_products(&(struct outer_product){HALFK_F32, rows, b->queries, steps, factor, stride,
                                                         strip, products[0], sizeof(strip_row)});
}

static void multiply_keys(const struct block *b, struct lanes lanes) {
    struct workspace *w = b->workspace;
    for (size_t key = 0; key < b->keys; key += ROWS_AT_ONCE)
        multiply_strip(b, b->packed_block + key_columns_at(b->head_size, b->value_size, key),
                       sizeof(strip_row), smaller(ROWS_AT_ONCE, b->keys - key), b->query_columns,
                       b->head_size, w->scores + key);
    for (size_t lane = 0; lane < lanes.vectors * LANES; lane += LANES) {
        vfloat chains[SPAN_VECTORS];
        UNROLLED (i, SPAN_VECTORS) chains[i] = splat(-INFINITY);
        if (has_plain_scores(b))
            FOR_KEYS(keys, b->keys,
                     UNROLLED (i, keys.vectors) chains[i] =
                         at_least(load_f32(w->scores[keys.first + i] + lane), chains[i]));
        store_f32(w->largest + lane, largest_of(chains));
        store_f32(w->factors + lane, splat(1));
    }
}

static void add_values(const struct block *b, struct lanes lanes) {
    enum { ROWS = MOST_TILE_ROWS };
    struct sme_workspace *w = b->workspace;
    for (size_t first = 0; first < b->value_size; first += ROWS_AT_ONCE) {
        const size_t count = round_up_to_power(smaller(ROWS_AT_ONCE, b->value_size - first), ROWS);
        multiply_strip(b, (const float *)b->packed_block + first, row_stride(b->value_size) * sizeof(float),
                       count, (const strip_row *)w->floats.scores, b->keys, w->products);
        for (size_t row = 0; row < count; row += ROWS) {
            for (size_t lane = 0; lane < lanes.vectors * LANES; lane += LANES) {
                vfloat products[ROWS];
                UNROLLED (r, ROWS) products[r] = load_f32(w->products[row + r] + lane);
                add_to_sums((struct tile_shape){ROWS, 1}, products, b, lane, first + row);
            }
        }
    }
}

/* The lanes are those of the whole strip. */
static void add_lanes(const struct block *b, struct lanes lanes) {
    multiply_keys(b, lanes);
    KERNEL_OF(BASE_SET, float_steps).raise_maxima(b, lanes);
    KERNEL_OF(BASE_SET, float_steps).weigh(b, lanes);
    add_values(b, lanes);
}

static void add_block(const struct block *b) {
    NOTE_RUN(outer_attention);
    add_by_lanes(b, STRIP_STRIDE / LANES, add_lanes);
}

static bool keeps_promises(const struct attention_shape *shape) { return shape->precision != HALFK_STRICT; }

/* The costs allow for starting the unit, and for sharing it with three other cores. */
static float cycles(const struct attention_shape *shape, const struct tuning *tuning) {
    struct attention_shape padded = *shape;
    padded.queries = round_up_to_power(shape->queries, OUTER_SIDE);
    return blocked_cycles(&padded, tuning, (struct costs){4000, 0.6f, 0.12f});
}

const struct attention_method KERNEL(outer_attention) = {
    .keeps_promises = keeps_promises,
    .cycles = cycles,
    .lanes = LANES,
    .strip_queries = STRIP_STRIDE,
    .block_keys = BLOCK_KEYS,
    .workspace_bytes = sizeof(struct sme_workspace),
    .block_bytes = block_bytes,
    .pack_block = pack_block,
    .add_block = add_block,
};
