/* The activations, on fp32 vectors. Each keeps NaN, and gives its limit at infinity. */
#ifndef HALFK_ACTIVATIONS_H
#define HALFK_ACTIVATIONS_H

#include "simd/vector.h"

#include <float.h>

#define LOG2_E 1.44269504f

/* The coefficients start at the highest power. */
INLINE vfloat polynomial(vfloat x, const float *coefficients, const size_t count) {
    vfloat y = splat(coefficients[0]);
    UNROLLED_FROM (i, 1, count) y = multiply_add(y, x, splat(coefficients[i]));
    return y;
}

/* 2^t, within 3e-6 of itself. It is infinity from 128 up, and about 2^-126 from -126 down. */
INLINE vfloat power_of_two(vfloat t) {
    static const float on_unit_interval[] = {0.00958285f, 0.05590642f, 0.24024099f, 0.69312419f, 1};
    /* Adding this rounds t to an integer, and leaves its biased exponent in the lowest bits. */
    const float rounder = 0x1.8p23f + 127;
    typedef uint32_t vword __attribute__((vector_size(sizeof(vfloat))));
    t = clamp(t, -126, 128);
    vfloat shifted = t + rounder, fraction = t - (shifted - rounder);
    return polynomial(fraction, on_unit_interval, COUNT_OF(on_unit_interval)) *
           (vfloat)((vword)shifted << 23);
}

/* x / (1 + 2^t). The floor makes it 0, not NaN, when x is -infinity. */
INLINE vfloat gated(vfloat x, vfloat t) { return at_least(splat(-FLT_MAX), x) / (1.0f + power_of_two(t)); }

INLINE vfloat gelu(vfloat x) {
    /* A fit of -log2(p / (1 - p)) / x in x squared, where p is the normal distribution's integral up to x.
     * Its leading term keeps the sign right however large x is. */
    static const float logit[] = {-4.654841464e-9f, 3.558244116e-7f,  -1.088613212e-5f, 1.543251545e-4f,
                                  1.169461322e-4f,  -1.048767439e-1f, -2.302186900f};
    return gated(x, x * polynomial(x * x, logit, COUNT_OF(logit)));
}

INLINE vfloat hyperbolic_tangent(vfloat x) {
    /* The series takes over where the quotient would cancel. */
    static const float series[] = {-17.0f / 315, 2.0f / 15, -1.0f / 3, 1};
    vfloat square = x * x, quotient = 1.0f - 2.0f / (1.0f + power_of_two(x * (2 * LOG2_E)));
    return where((vint)(square < 0.09f), x * polynomial(square, series, COUNT_OF(series)), quotient);
}

/* slope * x, but 0 and not NaN for a slope of 0 at infinity. */
INLINE vfloat sloped(vfloat x, float slope) { return (slope == 0 ? clamp(x, 0, 0) : x) * slope; }

INLINE vfloat activate(vfloat x, const halfk_activation_kind kind, float alpha, float beta) {
    switch (kind) {
    case HALFK_IDENTITY: break;
    case HALFK_RELU: return at_least(splat(0), x);
    case HALFK_LEAKY_RELU: return where((vint)(x < 0.0f), sloped(x, alpha), x);
    case HALFK_TANH: return hyperbolic_tangent(x);
    case HALFK_SIGMOID: return 1.0f / (1.0f + power_of_two(x * -LOG2_E));
    case HALFK_CLIP: return clamp(x, alpha, beta);
    case HALFK_HARD_SIGMOID: return clamp(sloped(x, alpha) + beta, 0, 1);
    case HALFK_HARD_SWISH: return at_least(splat(-3), x) * (clamp(x + 3.0f, 0, 6) * (1.0f / 6));
    case HALFK_GELU: return gelu(x);
    case HALFK_SILU: return gated(x, x * -LOG2_E);
    case HALFK_GELU_TANH: return gated(x, x * multiply_add(x * x, splat(-0.10294324f), splat(-2.3022082f)));
    }
    return x;
}

#endif
