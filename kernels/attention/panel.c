/* Softmax between two of the GEMM's products, and the division that ends it. */
#include "panel.h"

INLINE void raise_tops(vfloat *tops, const struct panel_block *b, size_t lane, const struct span keys) {
    vfloat x[SPAN_VECTORS];
    load_keys(x, HALFK_F32, b->products, lane, keys);
    UNROLLED (i, keys.vectors) tops[i] = at_least(x[i], tops[i]);
}

/* The same, once it has turned the products into scores. */
INLINE void score_keys(vfloat *tops, const struct panel_block *b, size_t lane, const struct span keys) {
    vfloat x[SPAN_VECTORS];
    load_keys(x, HALFK_F32, b->products, lane, keys);
    to_masked_scores(x, b, lane, keys);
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
    const struct panel_block b = *block;  /* a copy, which the stores cannot alias */
    bool is_plain = has_plain_scores(&b); /* the largest product then gives the top, and no score is stored */
    float scale = is_plain ? b.scoring.scale : 1;
    for (size_t lane = 0; lane < PANEL; lane += LANES) {
        vfloat tops[SPAN_VECTORS], total = splat(0);
        UNROLLED (i, SPAN_VECTORS) tops[i] = splat(-INFINITY);
        if (is_plain)
            FOR_KEYS(keys, b.keys, raise_tops(tops, &b, lane, keys));
        else
            FOR_KEYS(keys, b.keys, score_keys(tops, &b, lane, keys));
        vfloat old_top = b.is_first ? splat(-INFINITY) : load_f32(state->tops + lane);
        vfloat top = at_least(largest_of(tops) * scale, old_top), shift = shift_for(top);
        FOR_KEYS(keys, b.keys, total += store_weights(&b, lane, scale, shift, keys));

        if (!b.is_first) {
            vfloat decay = weight_of(old_top, shift);
            total = multiply_add(load_f32(state->totals + lane), decay, total);
            scale_sums(&b, lane, decay);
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
