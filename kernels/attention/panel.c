/* Softmax between attention's two products. Each query has a lane, so nothing is reduced across lanes. */
#include "scores.h"

/* Stores the scores of the queries from `lane` on, and returns their new tops. */
INLINE vfloat store_plain_scores(const struct panel_block *b, size_t lane, vfloat top) {
    vfloat tops[2] = {top, top};
    for (size_t next = 0; next < b->keys; next += 2) {
        UNROLLED (i, 2) {
            size_t key = smaller(next + i, b->keys - 1);
            vfloat score = load_f32(b->products + key * b->stride + lane) * b->scoring.scale;
            store_f32(b->weights + key * PANEL + lane, score);
            tops[i] = at_least(score, tops[i]);
        }
    }
    return at_least(tops[0], tops[1]);
}

INLINE vfloat store_scores(const struct panel_block *b, size_t lane, vfloat top) {
    if (b->scoring.softcap == 0 && !b->key_mask && !b->mask && !b->visible)
        return store_plain_scores(b, lane, top);
    vint left = b->visible ? (vint)load_f32(b->visible + lane) : (vint){0};
    for (size_t key = 0; key < b->keys; key++, left -= 1) {
        vfloat score = score_of(load_f32(b->products + key * b->stride + lane), b->scoring);
        if (b->key_mask) score += b->key_mask[key];
        if (b->mask) score += load_as(b->mask_type, b->mask, key * b->stride + lane, LANES);
        if (b->visible) score = where((vint)(left > 0), score, splat(-INFINITY));
        store_f32(b->weights + key * PANEL + lane, score);
        top = at_least(score, top);
    }
    return top;
}

/* Returns the sum of the weights. */
INLINE vfloat store_weights(const struct panel_block *b, size_t lane, vfloat shift, const struct span keys) {
    vfloat x[SPAN_VECTORS];
    size_t first = keys.first * PANEL + lane;
    UNROLLED (i, keys.vectors) x[i] = weight_of(load_f32(b->weights + first + i * PANEL), shift);
    if (b->halves)
        store_vectors(x, HALFK_F16, b->halves, first, PANEL, keys.vectors, LANES);
    else
        store_vectors(x, HALFK_F32, b->weights, first, PANEL, keys.vectors, LANES);
    UNROLLED_FROM (i, 1, keys.vectors) x[0] += x[i];
    return x[0];
}

static void weigh(const struct panel_block *block, struct panel_state *state) {
    const struct panel_block b = *block; /* a copy, which the stores cannot alias */
    for (size_t lane = 0; lane < PANEL; lane += LANES) {
        vfloat old_top = b.is_first ? splat(-INFINITY) : load_f32(state->tops + lane);
        vfloat top = store_scores(&b, lane, old_top), shift = shift_for(top), total = splat(0);
        size_t key = 0;
        for (; key + SPAN_VECTORS <= b.keys; key += SPAN_VECTORS)
            total += store_weights(&b, lane, shift, (struct span){key, SPAN_VECTORS, LANES});
        for (; key < b.keys; key++) total += store_weights(&b, lane, shift, (struct span){key, 1, LANES});

        if (!b.is_first) {
            vfloat decay = weight_of(old_top, shift);
            total = multiply_add(load_f32(state->totals + lane), decay, total);
            for (float *sum = b.sums + lane; sum < b.sums + b.value_size * b.stride; sum += b.stride)
                store_f32(sum, load_f32(sum) * decay);
        }
        store_f32(state->tops + lane, top);
        store_f32(state->totals + lane, total);
    }
}

/* The weights were rounded after they were totalled, which could take a mean of finite halves past 65504. */
static unsigned divide(const struct panel_state *state, const float *sums, size_t value_size, size_t stride,
                       halfk_f16 *results) {
    unsigned not_finite = 0;
    for (size_t lane = 0; lane < PANEL; lane += LANES) {
        vfloat inverse = inverse_of(load_f32(state->totals + lane));
        vint flags = {0};
        for (size_t i = lane; i < value_size * stride; i += stride) {
            vfloat mean = load_f32(sums + i) * inverse;
            flags |= is_not_finite(mean);
            store_f16(results + i, clamp(mean, -65504, 65504));
        }
        for (size_t i = 0; i < LANES; i++) not_finite |= (unsigned)(flags[i] & 1) << (lane + i);
    }
    return not_finite;
}

const struct attention_panel_kernels KERNEL(attention_panel) = {weigh, divide};
