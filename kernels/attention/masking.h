/* From products to scores, for a strip. Each query has a lane, so nothing is reduced across lanes. */
#ifndef HALFK_ATTENTION_MASKING_H
#define HALFK_ATTENTION_MASKING_H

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

/* Whether each score is just a positive multiple of its product. */
INLINE bool has_plain_scores(const struct block *b) {
    return b->scoring.scale > 0 && b->scoring.softcap == 0 && !b->key_mask && !b->mask && !b->visible;
}

/* Turns products into scores. */
INLINE void to_masked_scores(vfloat *x, const struct block *b, size_t lane, const struct span keys) {
    to_scores(x, keys.vectors, b->scoring);
    if (b->key_mask)
        UNROLLED (i, keys.vectors) x[i] += b->key_mask[keys.first + i];
    if (b->mask)
        UNROLLED (i, keys.vectors) x[i] += load_f32(b->mask[keys.first + i] + lane);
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

#endif
