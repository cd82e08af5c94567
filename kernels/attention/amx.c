/* Both products and the softmax between them, fused, on the matrix unit. Its products are so quick that the
 * passes between separate kernels would take most of the time.
 *
 * A square is 32 keys, or 32 elements of V, by two vectors of queries. The unit multiplies one square of keys
 * while the vector units weigh the one before. Weights have fp32's range here, so a maximum is raised only
 * when a score is well above it, and the sums are seldom scaled. */
#include "amx_operands.h"
#include "masking.h"

enum { PAIR = CHUNK / LANES };

/* How far a score may be above its maximum. A key that outweighs all the others still gets a weight of
 * exactly 1.
 */
#define HEADROOM 8.0f

/* ---- A square's product, which tiles 0 to 3 sum ---- */

struct factors {
    const char *a, *b;
    size_t a_stride, vector_stride;
};

/* Adds one plane of one chunk, and moves on to the next. */
INLINE void add_step(struct factors *f) {
    STREAM_TILE(4, f->a, f->a_stride);
    LOAD_TILE(6, f->b, TILE_ROW_BYTES);
    ADD_TILE_PRODUCT(0, 4, 6);
    LOAD_TILE(7, f->b + f->vector_stride, TILE_ROW_BYTES);
    ADD_TILE_PRODUCT(1, 4, 7);
    STREAM_TILE(5, f->a + TILE_ROWS * f->a_stride, f->a_stride);
    ADD_TILE_PRODUCT(2, 5, 6);
    ADD_TILE_PRODUCT(3, 5, 7);
    f->a += TILE_ROW_BYTES;
    f->b += TILE_BYTES;
}

INLINE void add_steps(struct factors f, size_t depth) {
    ROLLED for (size_t step = 0; step < steps_in(depth); step++) add_step(&f);
}

/* The stride counts floats. */
INLINE void load_square(const float *square, size_t stride) {
    LOAD_TILE(0, square, stride * sizeof(float));
    LOAD_TILE(1, square + LANES, stride * sizeof(float));
    LOAD_TILE(2, square + TILE_ROWS * stride, stride * sizeof(float));
    LOAD_TILE(3, square + TILE_ROWS * stride + LANES, stride * sizeof(float));
}

INLINE void store_square(float *square, size_t stride) {
    STORE_TILE(0, square, stride * sizeof(float));
    STORE_TILE(1, square + LANES, stride * sizeof(float));
    STORE_TILE(2, square + TILE_ROWS * stride, stride * sizeof(float));
    STORE_TILE(3, square + TILE_ROWS * stride + LANES, stride * sizeof(float));
}

/* ---- Two vectors of queries. If there is only one, the unit takes it for both. ---- */

struct pair {
    const struct block *block;
    size_t lane, vectors;
    size_t added_keys; /* whose values are in the sums */
    bool has_sums;
    vfloat maxima[PAIR], totals[PAIR];
};

typedef vfloat score_square[CHUNK][PAIR];

/* The chunk of a vector's weights that starts at `key`. */
INLINE char *weights_at(const struct block *b, size_t vector, size_t key) {
    return (char *)b->workspace + (vector * steps_in(b->keys) + steps_in(key)) * TILE_BYTES;
}

/* Adds the values of the keys that have been weighed, up to `end`. */
NOINLINE void add_values(struct pair *p, size_t end) {
    const struct block *b = p->block;
    struct factors f = {b->packed_block + packed_keys_bytes(b->head_size) +
                            steps_in(p->added_keys) * TILE_ROW_BYTES,
                        weights_at(b, 0, p->added_keys), row_bytes(BLOCK_KEYS),
                        (p->vectors - 1) * steps_in(b->keys) * TILE_BYTES};
    for (size_t row = 0; row < b->value_size; row += CHUNK, f.a += CHUNK * f.a_stride) {
        float *sums = b->state->sums[row] + p->lane;
        if (p->has_sums)
            load_square(sums, STRIP_STRIDE);
        else
            zero_first_four_tiles();
        add_steps(f, end - p->added_keys);
        store_square(sums, STRIP_STRIDE);
    }
    p->added_keys = end;
    p->has_sums = true;
}

INLINE void scale_sums(const struct block *b, size_t lane, vfloat factor) {
    strip_row *sums = b->state->sums;
    for (size_t i = 0, end = b->value_size; i < end; i++)
        store_f32(sums[i] + lane, load_f32(sums[i] + lane) * factor);
}

/* The weights before `key` belong to the old maxima, so their values are added first. */
INLINE void raise_maxima(struct pair *p, size_t key, const vfloat *largest) {
    if (key > p->added_keys) add_values(p, key);
    for (size_t i = 0; i < p->vectors; i++) {
        vfloat maximum = at_least(largest[i], p->maxima[i]),
               decay = weight_of(p->maxima[i], shift_for(maximum));
        if (p->has_sums) scale_sums(p->block, p->lane + i * LANES, decay);
        p->totals[i] *= decay;
        p->maxima[i] = maximum;
    }
}

/* Turns a few of a vector's products into scores, unless those are plain. */
INLINE void score_rows(const struct block *b, size_t lane, size_t key, vfloat *column, const bool is_plain,
                       vfloat *chains, const struct span rows) {
    vfloat x[SPAN_VECTORS];
    UNROLLED (i, rows.vectors) x[i] = column[(rows.first + i) * PAIR];
    if (!is_plain) {
        to_masked_scores(x, b, lane, (struct span){key + rows.first, rows.vectors, LANES});
        UNROLLED (i, rows.vectors) column[(rows.first + i) * PAIR] = x[i];
    }
    UNROLLED (i, rows.vectors) chains[i] = at_least(x[i], chains[i]);
}

/* Masks a square, and makes sure that the maxima are high enough for it. Returns the factor that its values
 * still lack to be scores. */
INLINE float score(struct pair *p, struct block b, score_square square, size_t key, size_t keys) {
    float scale = has_plain_scores(&b) ? b.scoring.scale : 1;
    vfloat largest[PAIR];
    bool is_too_high = false;
    ROLLED for (size_t i = 0; i < p->vectors; i++) {
        vfloat chains[SPAN_VECTORS];
        UNROLLED (c, SPAN_VECTORS) chains[c] = splat(-INFINITY);
        if (has_plain_scores(&b))
            FOR_KEYS(rows, keys, score_rows(&b, p->lane + i * LANES, key, &square[0][i], true, chains, rows));
        else
            FOR_KEYS(rows, keys,
                     score_rows(&b, p->lane + i * LANES, key, &square[0][i], false, chains, rows));
        for (size_t r = keys; r < CHUNK; r++) square[r][i] = splat(-INFINITY);
        largest[i] = largest_of(chains) * scale;
        is_too_high |= _mm512_cmp_ps_mask(largest[i], p->maxima[i] + HEADROOM, _CMP_GT_OQ) != 0;
    }
    if (is_too_high) raise_maxima(p, key, largest);
    return scale;
}

/* Weighs a square, and meanwhile takes a number of steps through the next. The weights are stored as eighths,
 * which spares a multiplication, and the totals are scaled to match. */
INLINE void weigh(struct pair *p, score_square square, float scale, size_t key, struct factors next,
                  size_t steps, score_square next_square) {
    const size_t rows_per_step = larger(TILE_ROWS / (steps + 1), 1), vectors = p->vectors;
    vfloat shifts[PAIR], totals[PAIR] = {0};
    char *chunks[PAIR];
    UNROLLED (i, PAIR) {
        shifts[i] = shift_for(p->maxima[i]);
        chunks[i] = weights_at(p->block, i, key);
    }
    ROLLED for (size_t step = 0, r = 0; step <= steps; step++) {
        if (step < steps)
            add_step(&next);
        else if (steps > 0)
            store_square((float *)next_square, CHUNK);
        size_t end = step == steps ? TILE_ROWS : smaller(r + rows_per_step, TILE_ROWS);
        ROLLED for (; r < end; r++) {
            UNROLLED (i, PAIR) {
                if (i == vectors) break;
                vfloat first = weight_of(square[r][i] * scale, shifts[i]);
                vfloat second = weight_of(square[r + TILE_ROWS][i] * scale, shifts[i]);
                store_eighths(first, second, chunks[i] + r * TILE_ROW_BYTES);
                totals[i] += first + second;
            }
        }
    }
    UNROLLED (i, PAIR) p->totals[i] += totals[i] * 0.125f;
}

INLINE void weigh_keys(struct pair *p, size_t end) {
    const struct block *b = p->block;
    const size_t steps = steps_in(b->head_size);
    struct factors f = {b->packed_block, b->packed_queries + p->lane / LANES * steps * TILE_BYTES,
                        row_bytes(b->head_size), (p->vectors - 1) * steps * TILE_BYTES};
    score_square squares[2];
    zero_first_four_tiles();
    add_steps(f, b->head_size);
    store_square((float *)squares[0], CHUNK);
    for (size_t key = 0, i = 0; key < end; key += CHUNK, i = 1 - i) {
        float scale = score(p, *b, squares[i], key, smaller(CHUNK, end - key));
        f.a += CHUNK * f.a_stride;
        zero_first_four_tiles();
        weigh(p, squares[i], scale, key, f, key + CHUNK < end ? steps : 0, squares[1 - i]);
    }
}

/* At least 1, so that the first block always sets the sums. */
INLINE size_t keys_seen(const struct block *b, size_t lane, size_t vectors) {
    if (!b->visible) return b->keys;
    int32_t most = 1;
    for (size_t i = lane; i < lane + vectors * LANES; i++) most = most > b->visible[i] ? most : b->visible[i];
    return (size_t)most;
}

static void add_block(const struct block *b) {
    NOTE_RUN(split_attention);
    configure_tiles();
    for (size_t lane = 0; lane < b->queries; lane += CHUNK) {
        struct pair p = {b, lane, smaller(PAIR, divide_up(b->queries - lane, LANES)),
                         .has_sums = !b->is_first};
        for (size_t i = 0; i < p.vectors; i++) {
            p.maxima[i] = p.has_sums ? load_f32(b->state->maxima + lane + i * LANES) : splat(-INFINITY);
            p.totals[i] = p.has_sums ? load_f32(b->state->totals + lane + i * LANES) : splat(0);
        }
        size_t end = keys_seen(b, lane, p.vectors);
        weigh_keys(&p, end);
        add_values(&p, end);
        for (size_t i = 0; i < p.vectors; i++) {
            store_f32(b->state->maxima + lane + i * LANES, p.maxima[i]);
            store_f32(b->state->totals + lane + i * LANES, p.totals[i]);
        }
    }
    release_tiles();
}

static bool keeps_promises(const struct attention_shape *shape) {
    return shape->precision != HALFK_STRICT && !shape->is_wide;
}

/* The unit takes whole squares. */
static float cycles(const struct attention_shape *shape, const struct tuning *tuning) {
    const struct attention_shape squares = {.queries = round_up_to_power(shape->queries, CHUNK),
                                            .keys = round_up_to_power(shape->keys, CHUNK),
                                            .head_size = round_up_to_power(shape->head_size, CHUNK),
                                            .value_size = round_up_to_power(shape->value_size, CHUNK)};
    return blocked_cycles(&squares, tuning, (struct costs){900, 0.45f, 0.14f});
}

const struct attention_method KERNEL(split_attention) = {
    .keeps_promises = keeps_promises,
    .cycles = cycles,
    .lanes = LANES,
    .strip_queries = 2 * CHUNK,
    .block_keys = BLOCK_KEYS,
    .workspace_bytes = PAIR * BLOCK_KEYS / CHUNK * PLANES * TILE_BYTES,
    .query_bytes = query_bytes,
    .pack_queries = pack_queries,
    .block_bytes = block_bytes,
    .pack_block = pack_block,
    .add_block = add_block,
};
