/* The steps of softmax for a panel of queries. Each query has a lane, so nothing is reduced across lanes. */
#ifndef HALFK_ATTENTION_PANEL_H
#define HALFK_ATTENTION_PANEL_H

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

/* Whether each score is just a positive multiple of its product. */
INLINE bool has_plain_scores(const struct panel_block *b) {
    return b->scoring.scale > 0 && b->scoring.softcap == 0 && !b->key_mask && !b->mask && !b->visible;
}

/* Turns products into scores. */
INLINE void to_masked_scores(vfloat *x, const struct panel_block *b, size_t lane, const struct span keys) {
    vfloat mask[SPAN_VECTORS];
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
}

INLINE vfloat largest_of(const vfloat *chains) {
    vfloat largest = chains[0];
    UNROLLED_FROM (i, 1, SPAN_VECTORS) largest = at_least(chains[i], largest);
    return largest;
}

INLINE void scale_sums(const struct panel_block *b, size_t lane, vfloat factor) {
    float *sums = b->sums;
    for (size_t i = lane, end = b->value_size * STRIP_STRIDE; i < end; i += STRIP_STRIDE)
        store_f32(sums + i, load_f32(sums + i) * factor);
}

#endif
