/* What the library should compute, and how far it may stray, in plain double arithmetic. Nothing here calls
 * the library. */
#ifndef HALFK_TESTS_REFERENCE_H
#define HALFK_TESTS_REFERENCE_H

#include <halfk/halfk.h>
#include <math.h>
#include <string.h>

enum { HALF_SIGN = 0x8000, HALF_ONE = 0x3C00, HALF_MAX = 0x7BFF, HALF_INFINITY = 0x7C00, HALF_NAN = 0x7E00 };

static inline double half_value(halfk_f16 bits) {
    unsigned exponent = bits >> 10 & 31;
    int64_t fraction = bits & 1023;
    double magnitude = (double)(exponent ? (1024 + fraction) << (exponent - 1) : fraction) * 0x1p-24;
    if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

static inline double bf16_value(uint16_t bits) {
    uint32_t word = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

/* Ties go to even. */
halfk_f16 nearest_half(double x);
uint16_t nearest_bf16(double x);

/* An exact sum, with what its error bound needs. Start from zero. */
struct sum {
    double value;
    double magnitude; /* the sum of the terms' magnitudes */
    size_t terms;
    double underflow; /* what fp16 FMA may lose below the smallest subnormal */
    double norms;     /* of a product: its row's norm times its column's */
};

static inline void add_term(struct sum *sum, double term) {
    sum->value += term;
    sum->magnitude += fabs(term);
    sum->terms++;
    sum->underflow += 0x1p-24;
}

void scale_sum(struct sum *sum, double factor);

/* The values that a result may take. A result that must be NaN has NaN at both ends. */
struct interval {
    double low, high;
};

static inline struct interval exactly(double value) { return (struct interval){value, value}; }

/* The promised bound for a sum made in this precision. */
struct interval within_bound(struct sum sum, halfk_precision precision);

/* What an activation may make of any value in `input`. */
struct interval activated(struct interval input, halfk_activation activation);

/* `exact` as it is stored in `type`. */
struct interval rounded(struct interval exact, halfk_type type);

bool contains(struct interval interval, double value);

/* One direction of a sliding window. */
struct axis {
    int64_t input, taps, stride, dilation, pad_before, pad_after;
    int64_t output; /* below 1 where the window does not fit */
};

struct axis vertical_axis(halfk_shape shape, const halfk_window *window);
struct axis horizontal_axis(halfk_shape shape, const halfk_window *window);

/* The input position under a tap; outside [0, input) it is padding or overhang. */
static inline int64_t tap_position(const struct axis *axis, int64_t output, int64_t tap) {
    return output * axis->stride + tap * axis->dilation - axis->pad_before;
}

#endif
