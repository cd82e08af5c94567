/* Conversions of four halves in integer and fp32 arithmetic. No step makes or uses an fp32 subnormal that
 * matters, so FTZ and DAZ change nothing. */
#ifndef HALFK_SCALAR_HALF_H
#define HALFK_SCALAR_HALF_H

#include "common.h"

typedef float vfloat __attribute__((vector_size(16)));
typedef int32_t vint __attribute__((vector_size(16)));
typedef uint32_t vunsigned __attribute__((vector_size(16)));

enum {
    DROPPED_BITS = 13,                    /* of fp32's significand */
    REBIAS = (127 - 15) << 23,            /* between the two exponents, in fp32's position */
    LEAST_NORMAL_HALF = (127 - 14) << 23, /* this and the next two are fp32 bits */
    ONE_HALF = 126 << 23,
    ROUNDS_TO_INFINITY = 0x477FF000, /* 65520 */
    HALF_INFINITY = 0x7C00,
    HALF_QUIET_BIT = 0x200
};

INLINE vint choose(vint mask, vint if_set, vint if_clear) { return (mask & if_set) | (~mask & if_clear); }

INLINE vfloat from_half_bits(vint half) {
    vint magnitude = half & 0x7FFF;
    vint normal = (magnitude << DROPPED_BITS) + REBIAS + ((magnitude >= HALF_INFINITY) & REBIAS);
    vint subnormal = (vint)(__builtin_convertvector(magnitude, vfloat) * 0x1p-24f);
    return (vfloat)(choose(magnitude < 0x400, subnormal, normal) |
                    (vint)((vunsigned)(half ^ magnitude) << 16));
}

INLINE vint to_half_bits(vfloat x) {
    vint magnitude = (vint)x & INT32_MAX;
    vint to_even = (1 << (DROPPED_BITS - 1)) - 1 + ((magnitude >> DROPPED_BITS) & 1);
    vint normal = (magnitude - REBIAS + to_even) >> DROPPED_BITS;
    /* Beside 0.5, fp32's last place is that of a subnormal half, so the addition does the rounding. */
    vint subnormal = (vint)((vfloat)magnitude + 0.5f) - ONE_HALF;
    /* From 65520 on this overflows, and so raises the flag that a conversion in hardware would. */
    vint special =
        (vint)(((vfloat)magnitude + 16) * 0x1p112f) >> DROPPED_BITS & (HALF_INFINITY | HALF_QUIET_BIT);
    vint half = choose(magnitude < LEAST_NORMAL_HALF, subnormal, normal);
    return choose(magnitude >= ROUNDS_TO_INFINITY, special, half) | (((vint)x >> 16) & 0x8000);
}

#endif
