/* Elementary functions that are nearly as good as fp32 allows: within 2^-21 of the value plus 2^-149, for
 * every argument, with IEEE's special values. They may raise any flag. functions.h has quicker and rougher
 * ones. */
#ifndef HALFK_ELEMENTARY_H
#define HALFK_ELEMENTARY_H

#include "simd/functions.h"

#include <float.h>
#include <math.h>

typedef uint32_t vbits __attribute__((vector_size(sizeof(vfloat))));

/* ln 2 in two parts. The first has so few bits that its product with any exponent is exact. */
#define LN_2_HIGH 0x1.62e4p-1f
#define LN_2_LOW 0x1.7f7d1cp-20f
#define EXP_VANISHES (-103.98f) /* e^x rounds to 0 below this */

/* x * 2^n, for an x near 1 and a whole n from -160 to 160. It is 0 where `vanishes` is below EXP_VANISHES,
 * without the underflow that some CPUs take a hundred cycles over. */
INLINE vfloat times_power_of_two(vfloat x, vfloat n, vfloat vanishes) {
#if defined(HALFK_AVX512_SIMD_H)
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(vanishes, splat(EXP_VANISHES), _CMP_NLT_UQ), x, n);
#else
    vbits biased = (vbits)(n + (0x1.8p23f + 2 * 127)), half = biased >> 1;
    x = (vfloat)((vint)x & ~(vint)(vanishes < EXP_VANISHES));
    return x * (vfloat)(half << 23) * (vfloat)((biased - half) << 23);
#endif
}

/* x = n ln 2 + remainder, with a whole n and the least remainder. */
struct reduced {
    vfloat n, remainder;
};

INLINE struct reduced reduce_by_ln_2(vfloat x) {
    const float rounder = 0x1.8p23f;
    vfloat n = multiply_add(x, splat(LOG2_E), splat(rounder)) - rounder;
    return (struct reduced){n, multiply_add(n, splat(-LN_2_LOW), multiply_add(n, splat(-LN_2_HIGH), x))};
}

/* For such a remainder. Every polynomial here is a minimax fit. */
INLINE vfloat exp_of_remainder(vfloat remainder) {
    static const float series[] = {0.00831250846f, 0.0418902747f, 0.166671157f, 0.499992311f, 1, 1};
    return polynomial(remainder, series, COUNT_OF(series));
}

/* For x up to 100. */
INLINE vfloat precise_exp(vfloat x) {
    struct reduced r = reduce_by_ln_2(at_least(splat(EXP_VANISHES), x));
    return times_power_of_two(exp_of_remainder(r.remainder), r.n, x);
}

/* x = significand * 2^exponent, with a significand from sqrt(1/2) to sqrt(2). */
struct factored {
    vfloat significand, exponent;
};

/* For a positive, finite x. */
INLINE struct factored factor_out_two(vfloat x) {
    const uint32_t root_half = 0x3F3504F3;
    vint is_subnormal = (vint)(x < FLT_MIN);
    vbits bits = (vbits)where(is_subnormal, x * 0x1p23f, x);
    vint exponent = (vint)(bits - root_half) >> 23;
    return (struct factored){(vfloat)(bits - ((vbits)exponent << 23)),
                             __builtin_convertvector(exponent - (is_subnormal & 23), vfloat)};
}

/* `usual` if x is positive and finite, and else x's logarithm. */
INLINE vfloat or_special_log(vfloat x, vfloat usual) {
    vfloat special = where((vint)(x == 0.0f), splat(-INFINITY), (vfloat)((vint)x | (vint)(x < 0.0f)));
    return where((vint)(x > 0.0f) & (vint)(x < INFINITY), usual, special);
}

INLINE vfloat precise_log(vfloat x) {
    static const float series[] = {0.087367259f, -0.143096343f, 0.149182677f, -0.165702626f,
                                   0.199620247f, -0.250017643f, 0.333339512f, -0.499999911f};
    struct factored parts = factor_out_two(x);
    vfloat f = parts.significand - 1.0f;
    vfloat of_significand = multiply_add(f * f, polynomial(f, series, COUNT_OF(series)), f);
    return or_special_log(x, multiply_add(parts.exponent, splat(LN_2_HIGH + LN_2_LOW), of_significand));
}

#endif
