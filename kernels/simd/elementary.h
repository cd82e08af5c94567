/* Elementary functions that are nearly as good as fp32 allows: within 2^-21 of the value plus 2^-140, for
 * every argument, with IEEE's special values. They may raise any flag. functions.h has quicker and rougher
 * ones. */
#ifndef HALFK_ELEMENTARY_H
#define HALFK_ELEMENTARY_H

#include "simd/functions.h"

#include <float.h>
#include <math.h>

typedef uint32_t vbits __attribute__((vector_size(sizeof(vfloat))));
typedef double vdouble __attribute__((vector_size(2 * sizeof(vfloat)))); /* too wide to pass to a function */

#define WIDENED(x) __builtin_convertvector(x, vdouble)
#define NARROWED(x) __builtin_convertvector(x, vfloat)

INLINE vint is_nan(vfloat x) { return (vint)(x != x); } // NOLINT(misc-redundant-expression)
INLINE vfloat one_where(vint mask) { return (vfloat)(mask & (vint)splat(1)); }

INLINE bool any_lane(vint mask) {
#if defined(HALFK_AVX512_SIMD_H)
    return _mm512_movepi32_mask((__m512i)mask) != 0;
#elif defined(HALFK_AVX2_SIMD_H)
    return _mm256_movemask_ps((vfloat)mask) != 0;
#else
    return largest_lane(one_where(mask)) > 0;
#endif
}

/* x, negated in the lanes whose highest bit of `signs` is set. */
INLINE vfloat flip_signs(vfloat x, vint signs) { return (vfloat)((vint)x ^ (signs & INT32_MIN)); }

/* ---- Whole numbers ---- */

INLINE vfloat nearest_whole(vfloat x) {
    vfloat size = absolute(x), rounder = (vfloat)((vint)splat(0x1p23f) & (vint)(size < 0x1p23f));
    return flip_signs(size + rounder - rounder, (vint)x);
}

INLINE vfloat whole_below(vfloat x) {
    vfloat nearest = nearest_whole(x);
    return nearest - one_where((vint)(nearest > x));
}

INLINE vfloat whole_above(vfloat x) { return flip_signs(absolute(whole_below(-x)), (vint)x); }

/* ---- Exponentials and logarithms ---- */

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

/* e^x - 1, for x up to 80. */
INLINE vfloat exp_minus_one(vfloat x) {
    static const float series[] = {0.00138825178f, 0.00836653821f, 0.0416672006f, 0.166665435f, 0.49999997f};
    struct reduced r = reduce_by_ln_2(at_least(splat(-20), x));
    vfloat of_remainder = multiply_add(r.remainder * r.remainder,
                                       polynomial(r.remainder, series, COUNT_OF(series)), r.remainder);
    vfloat power = times_power_of_two(splat(1), r.n, splat(0));
    return multiply_add(power, of_remainder, power - 1.0f);
}

/* It is max(x, 0) + log(1 + u), where u = e^-|x|, and that logarithm is 2 atanh(u / (2 + u)). */
INLINE vfloat softplus(vfloat x) {
    static const float series[] = {1.0f / 13, 1.0f / 11, 1.0f / 9, 1.0f / 7, 1.0f / 5, 1.0f / 3};
    vfloat u = precise_exp(-absolute(x)), twice = u / multiply_add(u, splat(0.5f), splat(1));
    vfloat square = twice * twice * 0.25f;
    return at_least(splat(0), x) +
           multiply_add(twice * square, polynomial(square, series, COUNT_OF(series)), twice);
}

INLINE vfloat mish(vfloat x) {
    vfloat power = precise_exp(at_most(splat(20), x)), odds = power * (power + 2.0f);
    return at_least(splat(2 * EXP_VANISHES), x) * (odds / (odds + 2.0f));
}

/* e^(y log x), for an x of at least 0. That exponent's error is the result's, so it is found in double.
 * Whatever is exact in fp32 then comes out exact. */
INLINE vfloat positive_power(vfloat x, vfloat y) {
    const double ln_2 = 0.6931471805599453;
    struct factored parts = factor_out_two(x);
    vdouble significand = WIDENED(parts.significand), z = (significand - 1) / (significand + 1), series = {0};
    UNROLLED (k, 6) series = series * (z * z) + 2.0 / (double)(11 - 2 * k);
    vdouble exponent = WIDENED(y) * (WIDENED(or_special_log(x, parts.exponent)) * ln_2 + z * series);

    vfloat rough = NARROWED(exponent), n = reduce_by_ln_2(clamp(rough, EXP_VANISHES, 100)).n;
    vdouble remainder = exponent - WIDENED(n) * ln_2, power = {0};
    static const double inverse_factorials[] = {1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24,
                                                1.0 / 6,     0.5,        1,         1};
    power += inverse_factorials[0];
    UNROLLED_FROM (k, 1, COUNT_OF(inverse_factorials)) power = power * remainder + inverse_factorials[k];
    vfloat result = times_power_of_two(NARROWED(power), n, rough);
    result = where((vint)(rough > 100.0f), splat(INFINITY), result);
    return where((vint)(x == 1.0f) | (vint)(y == 0.0f), splat(1), result);
}

INLINE vfloat raised_to(vfloat x, vfloat y) {
    vint is_whole = (vint)(nearest_whole(y) == y), is_even = (vint)(nearest_whole(y * 0.5f) == y * 0.5f);
    vint has_no_root = (vint)(x < 0.0f) & ((vint)(x > -INFINITY) & ~is_whole);
    return (vfloat)((vint)flip_signs(positive_power(absolute(x), y), (vint)x & is_whole & ~is_even) |
                    has_no_root);
}

INLINE vfloat error_function(vfloat x) {
    static const float above[] = {2.05016718e-6f, 2.84884238e-4f, 0.0037655017f,
                                  0.0527483848f,  0.190403239f,   1.12837915f};
    static const float below[] = {3.80926184e-5f, 0.00116251511f, 0.0149689838f,
                                  0.114107858f,   0.502073218f,   1};
    const float settles = 3.92f;
    vfloat size = at_most(splat(settles), absolute(x)), square = size * size;
    vfloat value =
        size * polynomial(square, above, COUNT_OF(above)) / polynomial(square, below, COUNT_OF(below));
    return flip_signs(where((vint)(size == settles), splat(1), at_most(splat(1), value)), (vint)x);
}

/* ---- Trigonometry ---- */

#define QUARTER_TURN 1.5707963267948966
#define FAR_ANGLE 0x1p22f

/* Gives what is left of a finite angle of at least FAR_ANGLE after its nearest number of quarter turns, and
 * that number's lowest bits. It is Payne and Hanek's method: the angle's exponent picks the digits of 1 / (2
 * pi) that count. */
INLINE float reduce_far_angle(uint32_t bits, uint32_t *quarters) {
    static const uint32_t digits[] = {0,          0x28BE60DB, 0x9391054A, 0x7F09D5F4,
                                      0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA};
    uint32_t skipped = (bits >> 23) - 150 + 32;
    uint64_t significand = (bits & 0x7FFFFF) | 0x800000, parts[3];
    UNROLLED (i, 3) {
        const uint32_t *word = digits + skipped / 32 + i;
        parts[i] = significand * (uint32_t)(((uint64_t)word[0] << 32 | word[1]) >> (32 - skipped % 32));
    }
    uint64_t turns = (parts[0] << 32) + parts[1] + (parts[2] >> 32); /* in steps of 2^-64 */
    *quarters = (uint32_t)((turns + ((uint64_t)1 << 61)) >> 62);
    return (float)((double)(int64_t)(turns << 2) * (QUARTER_TURN * 0x1p-64));
}

/* The sine of an angle of at least 0, plus `lead` quarter turns. */
INLINE vfloat sine_with_lead(vfloat angle, const uint32_t lead) {
    static const float odd_terms[] = {1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6};
    static const float even_terms[] = {1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1};
    const double rounder = 0x1.8p52, quarter_high = 0x1.921fb54p0, quarter_low = 0x1.10b4611a62633p-30;
    vdouble wide = WIDENED(angle), n = wide * (1 / QUARTER_TURN) + rounder - rounder;
    vfloat rest = NARROWED(wide - n * quarter_high - n * quarter_low);
    vbits quarters = (vbits)(NARROWED(n) + 0x1.8p23f);
    if (__builtin_expect(any_lane((vint)(angle >= FAR_ANGLE)), false)) {
        float rests[LANES];
        uint32_t bits[LANES], counts[LANES];
        store_f32(bits, angle);
        store_f32(rests, rest);
        store_f32(counts, (vfloat)quarters);
        ROLLED for (size_t i = 0; i < LANES; i++) if (angle[i] >= FAR_ANGLE && angle[i] < INFINITY) rests[i] =
            reduce_far_angle(bits[i], &counts[i]);
        rest = load_f32(rests);
        quarters = (vbits)load_f32(counts);
    }
    quarters += lead;
    vfloat square = rest * rest;
    vfloat value =
        where((vint)(quarters << 31) >> 31, polynomial(square, even_terms, COUNT_OF(even_terms)),
              multiply_add(rest * square, polynomial(square, odd_terms, COUNT_OF(odd_terms)), rest));
    return flip_signs(value, (vint)(quarters << 30));
}

INLINE vfloat sine(vfloat x) { return flip_signs(sine_with_lead(absolute(x), 0), (vint)x); }
INLINE vfloat cosine(vfloat x) { return sine_with_lead(absolute(x), 1); }

INLINE vfloat arctangent(vfloat x) {
    static const float series[] = {0.00292068068f, -0.0163678844f, 0.0432117917f, -0.0755220875f,
                                   0.106660023f,   -0.142110541f,  0.199937731f,  -0.333331525f};
    vfloat size = absolute(x), slope = at_most(splat(1), size) / at_least(splat(1), size),
           square = slope * slope;
    vfloat angle = multiply_add(slope * square, polynomial(square, series, COUNT_OF(series)), slope);
    return flip_signs(where((vint)(size > 1.0f), (float)QUARTER_TURN - angle, angle), (vint)x);
}

#endif
