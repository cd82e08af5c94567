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

/* e^x for x up to 88, within 1e-5 of itself plus 2^-64. It is exactly 1 at 0, and 0 from -45 down. */
INLINE vfloat exponential(vfloat x) {
    static const float power_of_two[] = {0.00958285f, 0.05590642f, 0.24024099f, 0.69312419f, 1};
    /* Adding this rounds t to an integer, and leaves its biased exponent in the lowest bits. */
    const float rounder = 0x1.8p23f + 127;
    typedef uint32_t vword __attribute__((vector_size(sizeof(vfloat))));
    const float log2_e = 1.44269504f, least = -44.3614197f; /* their product rounds to -64 */
    vfloat t = at_least(splat(least), x) * log2_e;
    vfloat shifted = t + rounder, fraction = t - (shifted - rounder);
    return multiply_add(polynomial(fraction, power_of_two, COUNT_OF(power_of_two)),
                        (vfloat)((vword)shifted << 23), splat(-0x1p-64f));
}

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
