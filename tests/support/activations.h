/* The activations in double precision, for the tests and the benchmarks alike. */
#ifndef HALFK_TESTS_ACTIVATIONS_H
#define HALFK_TESTS_ACTIVATIONS_H

#include <halfk/halfk.h>
#include <math.h>

static inline double clipped(double x, double low, double high) { return fmin(fmax(x, low), high); }

/* A product in which zero beats infinity, which gives every activation its limit. */
static inline double gated(double gate, double x) { return gate == 0 ? 0 : gate * x; }

static inline double logistic(double x) { return 1 / (1 + exp(-x)); }

static inline double exact_activation(double x, halfk_activation activation) {
    const double twice_root_of_2_over_pi = 1.5957691216057308;
    if (isnan(x)) return x;
    switch (activation.kind) {
    case HALFK_IDENTITY: break;
    case HALFK_RELU: return fmax(x, 0);
    case HALFK_LEAKY_RELU: return x < 0 ? gated(activation.alpha, x) : x;
    case HALFK_TANH: return tanh(x);
    case HALFK_SIGMOID: return logistic(x);
    case HALFK_CLIP: return clipped(x, activation.alpha, activation.beta);
    case HALFK_HARD_SIGMOID: return clipped(gated(activation.alpha, x) + activation.beta, 0, 1);
    case HALFK_HARD_SWISH: return gated(clipped(x / 6 + 0.5, 0, 1), x);
    case HALFK_GELU: return gated(erfc(-x / sqrt(2)) / 2, x);
    case HALFK_SILU: return gated(logistic(x), x);
    case HALFK_GELU_TANH: return gated(logistic(twice_root_of_2_over_pi * (x + 0.044715 * x * x * x)), x);
    }
    return x;
}

#endif
