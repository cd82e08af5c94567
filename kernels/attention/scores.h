/* The arithmetic that both of attention's methods share. */
#ifndef HALFK_ATTENTION_SCORES_H
#define HALFK_ATTENTION_SCORES_H

#include "contract.h"
#include "simd/functions.h"
#include "simd/spans.h"

#include <math.h>

INLINE vfloat score_of(vfloat product, struct scoring scoring) {
    if (scoring.softcap == 0) return product * scoring.scale;
    return hyperbolic_tangent(product * (scoring.scale / scoring.softcap)) * scoring.softcap;
}

/* What to subtract from the scores. While all are -infinity, subtracting their top would make NaN. */
INLINE vfloat shift_for(vfloat top) { return where((vint)(top == -INFINITY), splat(0), top); }

INLINE vfloat weight_of(vfloat score, vfloat shift) { return exponential(score - shift); }

/* A query that saw no key has a total of 0, and so are its sums. */
INLINE vfloat inverse_of(vfloat total) { return 1.0f / where((vint)(total == 0.0f), splat(1), total); }

INLINE vint is_not_finite(vfloat x) { return (vint)((vint)absolute(x) >= (vint)splat(INFINITY)); }

#endif
