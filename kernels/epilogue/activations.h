/* The activations, on fp32 vectors. Each keeps NaN, and gives its limit at infinity. Arguments are clamped
 * before any arithmetic, so a finite result raises neither the overflow nor the invalid flag. */
#ifndef HALFK_ACTIVATIONS_H
#define HALFK_ACTIVATIONS_H

#include "simd/functions.h"

#include <float.h>
#include <math.h>

#define SIGMOID_SETTLES 64.0f /* past this magnitude a sigmoid is exactly 0 or 1 */

/* factor * sigmoid(x), which is exactly 0 once the sigmoid has settled below zero. */
INLINE vfloat gated(vfloat factor, vfloat x) {
    vfloat odds = exponential(at_most(splat(SIGMOID_SETTLES), -x));
    return where((vint)(x < -SIGMOID_SETTLES), splat(0), factor) / (1.0f + odds);
}

INLINE bool is_smooth(halfk_activation_kind kind) {
    return kind == HALFK_GELU || kind == HALFK_SILU || kind == HALFK_GELU_TANH;
}

#if defined(HALFK_AVX512_SIMD_H)
#include "tail_tables.h"

INLINE const struct tail_table *tail_of(halfk_activation_kind kind) {
    const struct tail_table *table = kind == HALFK_SILU   ? &logistic_tail
                                     : kind == HALFK_GELU ? &normal_tail
                                                          : &normal_tail_by_tanh;
    if (!__builtin_constant_p(kind)) __asm__("" : "+r"(table)); /* or all three are loaded */
    return table;
}

INLINE void activate_smoothly(vfloat *x, const size_t count, halfk_activation_kind kind) {
    const struct loaded_table table = load_table(tail_of(kind));
    times_distribution(x, count, &table);
}
#else
/* Both forms of GELU are max(x, 0) - |x| * p(-|x|), where p is a distribution function. The 16th root of
 * that tail is smooth enough for a short polynomial, so no exponential or quotient is needed. Past `end` the
 * tail is far below the error bound, and is dropped. */
INLINE vfloat gelu_from_tail(vfloat x, float end, const float *root_of_tail, const size_t terms) {
    vfloat distance = where((vint)(absolute(x) < end), absolute(x), splat(0));
    vfloat tail = polynomial(distance, root_of_tail, terms);
    UNROLLED (squaring, 4) tail *= tail;
    return multiply_add(-distance, tail, at_least(splat(0), x));
}

/* The coefficients are minimax fits, weighted by the error bound. They use up a third of it at most. */
INLINE vfloat gelu(vfloat x) {
    static const float root[] = {-4.5978323e-5f, 6.94184781e-4f, -1.39638947e-3f,
                                 -0.0177743811f, -0.0477721346f, 0.957603942f};
    return gelu_from_tail(x, 5.5f, root, COUNT_OF(root));
}

INLINE vfloat gelu_tanh(vfloat x) {
    static const float root[] = {2.12275511e-5f, -2.32017811e-4f, 1.08931413e-3f, -1.68367779e-3f,
                                 -0.0176521244f, -0.0477845445f,  0.957603533f};
    return gelu_from_tail(x, 5.25f, root, COUNT_OF(root));
}

INLINE void activate_smoothly(vfloat *x, const size_t count, halfk_activation_kind kind) {
    if (kind == HALFK_SILU)
        UNROLLED (i, count) x[i] = gated(x[i], x[i]);
    else if (kind == HALFK_GELU)
        UNROLLED (i, count) x[i] = gelu(x[i]);
    else
        UNROLLED (i, count) x[i] = gelu_tanh(x[i]);
}
#endif

INLINE vfloat silu(vfloat x) {
    activate_smoothly(&x, 1, HALFK_SILU);
    return x;
}

/* The floor makes it 0, and not NaN, for a slope of 0 at -infinity. */
INLINE vfloat leaky_relu(vfloat x, float slope) {
    return at_least(splat(slope == 0 ? -1 : -INFINITY), x) * where((vint)(x < 0.0f), splat(slope), splat(1));
}

/* alpha * x can cancel against beta, so the product must not be rounded. Past `reach` the line has left
 * [0, 1]. */
INLINE vfloat hard_sigmoid(vfloat x, float alpha, float beta) {
    double divisor = alpha == 0 ? INFINITY : fabs((double)alpha);
    PIN(divisor);
    double reach = (fabs((double)beta) + 1) * 1.001 / divisor + FLT_MIN;
    if (reach >= FLT_MAX) reach = INFINITY;
    PIN(reach);
    x = clamp(x, -(float)reach, (float)reach);
#if defined(MULTIPLY_ADD_ROUNDS_TWICE)
    for (size_t i = 0; i < LANES; i++) x[i] = (float)((double)alpha * x[i] + beta);
#else
    x = multiply_add(x, splat(alpha), splat(beta));
#endif
    return clamp(x, 0, 1);
}

/* A sixth is rounded down, so that three times it is exact, and the line reaches 0 at -3. */
INLINE vfloat hard_swish(vfloat x) {
    const float sixth = 0x1.555554p-3f;
    x = at_least(splat(-3), x);
    return x * at_most(splat(1), multiply_add(x, splat(sixth), splat(3 * sixth)));
}

/* Activates `count` vectors in place. */
INLINE void activate(vfloat *x, const size_t count, halfk_activation activation) {
    float alpha = activation.alpha, beta = activation.beta;
    if (activation.kind == HALFK_IDENTITY) return;
    /* clang-format off */
    switch (activation.kind) {
    case HALFK_IDENTITY: break;
    case HALFK_RELU:         UNROLLED (i, count) x[i] = at_least(splat(0), x[i]); break;
    case HALFK_LEAKY_RELU:   UNROLLED (i, count) x[i] = leaky_relu(x[i], alpha); break;
    case HALFK_TANH:         UNROLLED (i, count) x[i] = hyperbolic_tangent(x[i]); break;
    case HALFK_SIGMOID:      UNROLLED (i, count) x[i] = gated(splat(1), x[i]); break;
    case HALFK_CLIP:         UNROLLED (i, count) x[i] = clamp(x[i], alpha, beta); break;
    case HALFK_HARD_SIGMOID: UNROLLED (i, count) x[i] = hard_sigmoid(x[i], alpha, beta); break;
    case HALFK_HARD_SWISH:   UNROLLED (i, count) x[i] = hard_swish(x[i]); break;
    case HALFK_GELU:
    case HALFK_SILU:
    case HALFK_GELU_TANH:    activate_smoothly(x, count, activation.kind); break;
    }
    /* clang-format on */
}

#endif
