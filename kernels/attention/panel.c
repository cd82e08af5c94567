/* Softmax between attention's two products. Each query has a lane, so nothing is reduced across lanes. */
#include "scores.h"

/* Runs the statement for a few keys at a time. In these spans each vector is a key. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define FOR_KEYS(name, count, statement)                                                                     \
    do {                                                                                                     \
        size_t name##_first = 0;                                                                             \
        ROLLED for (; name##_first + SPAN_VECTORS <= (count); name##_first += SPAN_VECTORS) {                \
            const struct span name = {name##_first, SPAN_VECTORS, LANES};                                    \
            statement;                                                                                       \
        }                                                                                                    \
        ROLLED for (; SPAN_VECTORS > 1 && name##_first < (count); name##_first++) {                          \
            const struct span name = {name##_first, 1, LANES};                                               \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE void load_keys(vfloat *x, halfk_type type, const void *matrix, size_t lane, const struct span keys) {
    load_vectors(x, type, matrix, keys.first * STRIP_STRIDE + lane, STRIP_STRIDE, keys.vectors, LANES);
}

INLINE void raise_tops(vfloat *tops, const struct panel_block *b, size_t lane, const struct span keys) {
    vfloat x[SPAN_VECTORS];
    load_keys(x, HALFK_F32, b->products, lane, keys);
    UNROLLED (i, keys.vectors) tops[i] = at_least(x[i], tops[i]);
}

/* The same, once it has turned the products into scores. */
INLINE void score_keys(vfloat *tops, const struct panel_block *b, size_t lane, const struct span keys) {
    vfloat x[SPAN_VECTORS], mask[SPAN_VECTORS];
    load_keys(x, HALFK_F32, b->products, lane, keys);
    to_scores(x, keys.vectors, b->scoring);
    if (b->key_mask)
        UNROLLED (i, keys.vectors) x[i] += b->key_mask[keys.first + i];
    if (b->mask) {
        load_keys(mask, b->mask_type, b->mask, lane, keys);
        UNROLLED (i, keys.vectors) x[i] += mask[i];
    }
    if (b->visible) {
        vint left = (vint)load_f32(b->visible + lane) - (int32_t)keys.first;
        UNROLLED (i, keys.vectors) x[i] = where((vint)(left > (int32_t)i), x[i], splat(-INFINITY));
    }
    store_vectors(x, HALFK_F32, b->products, keys.first * STRIP_STRIDE + lane, STRIP_STRIDE, keys.vectors,
                  LANES);
    UNROLLED (i, keys.vectors) tops[i] = at_least(x[i], tops[i]);
}

/* Returns the sum of the weights. */
INLINE vfloat store_weights(const struct panel_block *b, size_t lane, float scale, vfloat shift,
                            const struct span keys) {
    vfloat x[SPAN_VECTORS];
    load_keys(x, HALFK_F32, b->products, lane, keys);
    UNROLLED (i, keys.vectors) x[i] = weight_of(x[i] * scale, shift);
    store_vectors(x, b->weight_type, b->weights, keys.first * PANEL + lane, PANEL, keys.vectors, LANES);
    UNROLLED_FROM (i, 1, keys.vectors) x[0] += x[i];
    return x[0];
}

static void weigh(const struct panel_block *block, struct panel_state *state) {
    const struct panel_block b = *block; /* a copy, which the stores cannot alias */
    /* If a score is just a multiple of its product, the largest product gives the top, and no score is
     * stored. */
    bool is_plain = b.scoring.scale > 0 && b.scoring.softcap == 0 && !b.key_mask && !b.mask && !b.visible;
    float scale = is_plain ? b.scoring.scale : 1;
    for (size_t lane = 0; lane < PANEL; lane += LANES) {
        vfloat tops[SPAN_VECTORS], total = splat(0);
        UNROLLED (i, SPAN_VECTORS) tops[i] = splat(-INFINITY);
        if (is_plain)
            FOR_KEYS(keys, b.keys, raise_tops(tops, &b, lane, keys));
        else
            FOR_KEYS(keys, b.keys, score_keys(tops, &b, lane, keys));
        UNROLLED_FROM (i, 1, SPAN_VECTORS) tops[0] = at_least(tops[i], tops[0]);
        vfloat old_top = b.is_first ? splat(-INFINITY) : load_f32(state->tops + lane);
        vfloat top = at_least(tops[0] * scale, old_top), shift = shift_for(top);
        FOR_KEYS(keys, b.keys, total += store_weights(&b, lane, scale, shift, keys));

        if (!b.is_first) {
            vfloat decay = weight_of(old_top, shift);
            total = multiply_add(load_f32(state->totals + lane), decay, total);
            for (size_t i = lane; i < b.value_size * STRIP_STRIDE; i += STRIP_STRIDE)
                store_f32(b.sums + i, load_f32(b.sums + i) * decay);
        }
        store_f32(state->tops + lane, top);
        store_f32(state->totals + lane, total);
    }
}

/* The weights were rounded after they were totalled, which could take a mean of finite halves past 65504. */
static void divide(struct panel_state *state, const float *sums, size_t value_size, halfk_f16 *results) {
    for (size_t lane = 0; lane < PANEL; lane += LANES) {
        vfloat inverse = inverse_of(load_f32(state->totals + lane)), all_means = splat(0);
        for (size_t i = lane; i < value_size * STRIP_STRIDE; i += STRIP_STRIDE) {
            vfloat mean = load_f32(sums + i) * inverse;
            all_means += mean;
            store_f16(results + i, clamp(mean, -65504, 65504));
        }
        store_f32(state->totals + lane, all_means);
    }
}

const struct attention_panel_kernels KERNEL(attention_panel) = {weigh, divide};
