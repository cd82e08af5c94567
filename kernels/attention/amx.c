/* Both products and the softmax between them, fused, on the matrix unit. Its products are so quick that the
 * passes between separate kernels would take most of the time.
 *
 * A square is 32 keys, or 32 elements of V, by two panels of queries. The unit multiplies one square of keys
 * while the vector units weigh the one before. Weights have fp32's range here, so a top is raised only when a
 * score is well above it, and the sums are seldom scaled. */
#include "amx_operands.h"
#include "panel.h"

enum { PANELS = FUSED_STEP / PANEL };

/* How far a score may be above its top. A key that outweighs all the others still gets a weight of exactly 1.
 */
#define HEADROOM 8.0f

/* ---- A square's product, which tiles 0 to 3 sum ---- */

struct factors {
    const char *a, *b;
    size_t a_stride, panel_stride;
};

/* Adds one plane of one chunk, and moves on to the next. */
INLINE void add_step(struct factors *f) {
    STREAM_TILE(4, f->a, f->a_stride);
    LOAD_TILE(6, f->b, TILE_ROW_BYTES);
    ADD_TILE_PRODUCT(0, 4, 6);
    LOAD_TILE(7, f->b + f->panel_stride, TILE_ROW_BYTES);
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
    LOAD_TILE(1, square + PANEL, stride * sizeof(float));
    LOAD_TILE(2, square + TILE_ROWS * stride, stride * sizeof(float));
    LOAD_TILE(3, square + TILE_ROWS * stride + PANEL, stride * sizeof(float));
}

INLINE void store_square(float *square, size_t stride) {
    STORE_TILE(0, square, stride * sizeof(float));
    STORE_TILE(1, square + PANEL, stride * sizeof(float));
    STORE_TILE(2, square + TILE_ROWS * stride, stride * sizeof(float));
    STORE_TILE(3, square + TILE_ROWS * stride + PANEL, stride * sizeof(float));
}

/* ---- Two panels of queries. If there is only one, the unit takes it for both. ---- */

struct pair {
    const struct fused_block *block;
    size_t lane, panels;
    size_t added_keys; /* whose values are in the sums */
    bool has_sums;
    vfloat tops[PANELS], totals[PANELS];
};

typedef vfloat score_square[FUSED_STEP][PANELS];

/* The chunk of a panel's weights that starts at `key`. */
INLINE char *weights_at(const struct panel_block *b, size_t panel, size_t key) {
    return (char *)b->weights + (panel * steps_in(b->keys) + steps_in(key)) * TILE_BYTES;
}

/* Adds the values of the keys that have been weighed, up to `end`. */
NOINLINE void add_values(struct pair *p, size_t end) {
    const struct panel_block *b = &p->block->softmax;
    struct factors f = {p->block->values + steps_in(p->added_keys) * TILE_ROW_BYTES,
                        weights_at(b, 0, p->added_keys), p->block->value_stride,
                        (p->panels - 1) * steps_in(b->keys) * TILE_BYTES};
    for (size_t row = 0; row < b->value_size; row += FUSED_STEP, f.a += FUSED_STEP * f.a_stride) {
        float *sums = b->sums + row * STRIP_STRIDE + p->lane;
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

/* The weights before `key` belong to the old tops, so their values are added first. */
INLINE void raise_tops(struct pair *p, size_t key, const vfloat *largest) {
    if (key > p->added_keys) add_values(p, key);
    for (size_t i = 0; i < p->panels; i++) {
        vfloat top = at_least(largest[i], p->tops[i]), decay = weight_of(p->tops[i], shift_for(top));
        if (p->has_sums) scale_sums(&p->block->softmax, p->lane + i * PANEL, decay);
        p->totals[i] *= decay;
        p->tops[i] = top;
    }
}

/* Turns a few of a panel's products into scores, unless those are plain. */
INLINE void score_rows(const struct panel_block *b, size_t lane, size_t key, vfloat *column,
                       const bool is_plain, vfloat *chains, const struct span rows) {
    vfloat x[SPAN_VECTORS];
    UNROLLED (i, rows.vectors) x[i] = column[(rows.first + i) * PANELS];
    if (!is_plain) {
        to_masked_scores(x, b, lane, (struct span){key + rows.first, rows.vectors, LANES});
        UNROLLED (i, rows.vectors) column[(rows.first + i) * PANELS] = x[i];
    }
    UNROLLED (i, rows.vectors) chains[i] = at_least(x[i], chains[i]);
}

/* Masks a square, and makes sure that the tops are high enough for it. Returns the factor that its values
 * still lack to be scores. */
INLINE float score(struct pair *p, struct panel_block b, score_square square, size_t key, size_t keys) {
    float scale = has_plain_scores(&b) ? b.scoring.scale : 1;
    vfloat largest[PANELS];
    bool is_too_high = false;
    ROLLED for (size_t i = 0; i < p->panels; i++) {
        vfloat chains[SPAN_VECTORS];
        UNROLLED (c, SPAN_VECTORS) chains[c] = splat(-INFINITY);
        if (has_plain_scores(&b))
            FOR_KEYS(rows, keys, score_rows(&b, p->lane + i * PANEL, key, &square[0][i], true, chains, rows));
        else
            FOR_KEYS(rows, keys,
                     score_rows(&b, p->lane + i * PANEL, key, &square[0][i], false, chains, rows));
        for (size_t r = keys; r < FUSED_STEP; r++) square[r][i] = splat(-INFINITY);
        largest[i] = largest_of(chains) * scale;
        is_too_high |= _mm512_cmp_ps_mask(largest[i], p->tops[i] + HEADROOM, _CMP_GT_OQ) != 0;
    }
    if (is_too_high) raise_tops(p, key, largest);
    return scale;
}

/* Weighs a square, and meanwhile takes a number of steps through the next. The weights are stored as eighths,
 * which spares a multiplication, and the totals are scaled to match. */
INLINE void weigh(struct pair *p, score_square square, float scale, size_t key, struct factors next,
                  size_t steps, score_square next_square) {
    const size_t rows_per_step = larger(TILE_ROWS / (steps + 1), 1), panels = p->panels;
    vfloat shifts[PANELS], totals[PANELS] = {0};
    char *chunks[PANELS];
    UNROLLED (i, PANELS) {
        shifts[i] = shift_for(p->tops[i]);
        chunks[i] = weights_at(&p->block->softmax, i, key);
    }
    ROLLED for (size_t step = 0, r = 0; step <= steps; step++) {
        if (step < steps)
            add_step(&next);
        else if (steps > 0)
            store_square((float *)next_square, FUSED_STEP);
        size_t end = step == steps ? TILE_ROWS : smaller(r + rows_per_step, TILE_ROWS);
        ROLLED for (; r < end; r++) {
            UNROLLED (i, PANELS) {
                if (i == panels) break;
                vfloat first = weight_of(square[r][i] * scale, shifts[i]);
                vfloat second = weight_of(square[r + TILE_ROWS][i] * scale, shifts[i]);
                store_eighths(first, second, chunks[i] + r * TILE_ROW_BYTES);
                totals[i] += first + second;
            }
        }
    }
    UNROLLED (i, PANELS) p->totals[i] += totals[i] * 0.125f;
}

INLINE void weigh_keys(struct pair *p, size_t end) {
    const struct fused_block *b = p->block;
    const size_t steps = steps_in(b->head_size);
    struct factors f = {b->keys, b->queries + p->lane / PANEL * steps * TILE_BYTES, b->key_stride,
                        (p->panels - 1) * steps * TILE_BYTES};
    score_square squares[2];
    zero_first_four_tiles();
    add_steps(f, b->head_size);
    store_square((float *)squares[0], FUSED_STEP);
    for (size_t key = 0, i = 0; key < end; key += FUSED_STEP, i = 1 - i) {
        float scale = score(p, b->softmax, squares[i], key, smaller(FUSED_STEP, end - key));
        f.a += FUSED_STEP * f.a_stride;
        zero_first_four_tiles();
        weigh(p, squares[i], scale, key, f, key + FUSED_STEP < end ? steps : 0, squares[1 - i]);
    }
}

/* At least 1, so that the first block always sets the sums. */
INLINE size_t keys_seen(const struct panel_block *b, size_t lane, size_t panels) {
    if (!b->visible) return b->keys;
    int32_t most = 1;
    for (size_t i = lane; i < lane + panels * PANEL; i++) most = most > b->visible[i] ? most : b->visible[i];
    return (size_t)most;
}

static void add_block(const struct fused_block *b, struct panel_state *states) {
    configure_tiles();
    for (size_t lane = 0; lane < b->columns; lane += FUSED_STEP, states += PANELS) {
        struct pair p = {b, lane, smaller(PANELS, (b->columns - lane) / PANEL),
                         .has_sums = !b->softmax.is_first};
        for (size_t i = 0; i < p.panels; i++) {
            p.tops[i] = p.has_sums ? load_f32(states[i].tops) : splat(-INFINITY);
            p.totals[i] = p.has_sums ? load_f32(states[i].totals) : splat(0);
        }
        size_t end = keys_seen(&b->softmax, lane, p.panels);
        weigh_keys(&p, end);
        add_values(&p, end);
        for (size_t i = 0; i < p.panels; i++) {
            store_f32(states[i].tops, p.tops[i]);
            store_f32(states[i].totals, p.totals[i]);
        }
    }
    release_tiles();
}

static void pack_queries(const halfk_f16 *turned, size_t head_size, size_t columns, char *packed) {
    for (size_t column = 0; column < columns; column += PANEL) {
        for (size_t chunk = 0; chunk < head_size; chunk += FUSED_STEP, packed += PLANES * TILE_BYTES) {
            for (size_t r = 0; r < TILE_ROWS; r++) {
                vfloat x[2];
                UNROLLED (i, 2) {
                    size_t k = chunk + r + i * TILE_ROWS;
                    x[i] = k < head_size ? load_f16(turned + k * STRIP_STRIDE + column) * 8 : splat(0);
                }
                store_eighths(x[0], x[1], packed + r * TILE_ROW_BYTES);
            }
        }
    }
}

const struct fused_attention_kernel KERNEL(fused_attention) = {&KERNEL(split_gemm), pack_queries, add_block};
