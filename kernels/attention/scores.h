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

#endif
