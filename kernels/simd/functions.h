/* Elementary functions of fp32 vectors. Each keeps NaN. For any other argument, none raises the overflow or
 * the invalid flag, and none has a subnormal result, which would be slow, unless the argument is tiny. */
#ifndef HALFK_FUNCTIONS_H
#define HALFK_FUNCTIONS_H

#include "simd/vector.h"

/* The coefficients start at the highest power. */
INLINE vfloat polynomial(vfloat x, const float *coefficients, const size_t count) {
    vfloat y = splat(coefficients[0]);
    UNROLLED_FROM (i, 1, count) y = multiply_add(y, x, splat(coefficients[i]));
    return y;
}

INLINE vfloat absolute(vfloat x) { return (vfloat)((vint)x & INT32_MAX); }

#define LOG2_E 1.44269504f
#define LEAST_EXPONENT (-44.3614197f) /* its product with LOG2_E rounds to -64 */

/* e^x for x up to 88, within 1e-5 of itself plus 2^-64. It is exactly 1 at 0, and 0 from -45 down. */
#if defined(HALFK_AVX512_SIMD_H)
INLINE vfloat exponential(vfloat x) {
    static const float power_of_two[] = {0.0134266837f, 0.0522424753f, 0.241280204f, 0.693044845f, 1};
    __mmask16 counts = _mm512_cmp_ps_mask(x, splat(LEAST_EXPONENT), _CMP_NLE_UQ);
    vfloat t =
        _mm512_maskz_mul_round_ps(counts, x, splat(LOG2_E), _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    vfloat fraction = _mm512_reduce_ps(t, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    return _mm512_maskz_scalef_ps(counts, polynomial(fraction, power_of_two, COUNT_OF(power_of_two)), t);
}
#else
INLINE vfloat exponential(vfloat x) {
    static const float power_of_two[] = {0.00958285f, 0.05590642f, 0.24024099f, 0.69312419f, 1};
    /* Adding this rounds t to an integer, and leaves its biased exponent in the lowest bits. */
    const float rounder = 0x1.8p23f + 127;
    typedef uint32_t vword __attribute__((vector_size(sizeof(vfloat))));
    vfloat t = at_least(splat(LEAST_EXPONENT), x) * LOG2_E;
    vfloat shifted = t + rounder, fraction = t - (shifted - rounder);
    return multiply_add(polynomial(fraction, power_of_two, COUNT_OF(power_of_two)),
                        (vfloat)((vword)shifted << 23), splat(-0x1p-64f));
}
#endif

/* Within 2e-6 of itself. The quotient is a minimax fit, which has passed 1 by the time x reaches 7.5. */
INLINE vfloat hyperbolic_tangent(vfloat x) {
    static const float above[] = {4.02283882e-6f, 2.29962872e-3f, 0.123300573f, 1};
    static const float below[] = {1.44650846e-4f, 2.11837392e-2f, 0.456628665f, 1};
    x = clamp(x, -7.5f, 7.5f);
    vfloat square = x * x;
    return clamp(x * polynomial(square, above, COUNT_OF(above)) / polynomial(square, below, COUNT_OF(below)),
                 -1, 1);
}

#endif
