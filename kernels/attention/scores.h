/* The arithmetic that all of attention's methods share. */
#ifndef HALFK_ATTENTION_SCORES_H
#define HALFK_ATTENTION_SCORES_H

#include "contract.h"
#include "simd/functions.h"
#include "simd/spans.h"

#include <math.h>

/* Turns `count` vectors of products into scores, before the mask. */
INLINE void to_scores(vfloat *x, const size_t count, struct scoring scoring) {
    UNROLLED (i, count) x[i] *= scoring.scale;
    if (scoring.softcap != 0)
        UNROLLED (i, count) x[i] = hyperbolic_tangent(x[i]) * scoring.softcap;
}

/* What to subtract from the scores. While all are -infinity, subtracting their maximum would make NaN. */
INLINE vfloat shift_for(vfloat maximum) { return where((vint)(maximum == -INFINITY), splat(0), maximum); }

INLINE vfloat weight_of(vfloat score, vfloat shift) { return exponential(score - shift); }

/* A query that saw no key has a total of 0, and so are its sums. */
INLINE vfloat inverse_of(vfloat total) { return 1.0f / where((vint)(total == 0.0f), splat(1), total); }

/* A blocked method's cycles. The last two are for each element of a key and its value. */
struct costs {
    float setup;
    float packing;
    float product; /* for a vector of queries */
};

/* Only the ratios matter. With its row of the tuning table, this fits a Zen 5 within 5%. */
INLINE float blocked_cycles(const struct attention_shape *shape, const struct tuning *tuning,
                            struct costs costs) {
    const float elements = (float)(shape->head_size + shape->value_size);
    const float vectors = (float)divide_up(shape->queries, LANES),
                keys = (float)round_up_to_power(shape->keys, 4);
    const float shuffles = __builtin_ctz(LANES); /* to transpose each vector of Q and of the result */
    const float softmax = 8,
                transposing = 80 + elements * (1.5f + LANES / 8.0f + shuffles * tuning->shuffle_cycles);
    return costs.setup + keys * elements * costs.packing +
           vectors * (transposing + keys * (softmax + elements * costs.product));
}

#endif
