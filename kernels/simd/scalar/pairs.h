/* Pairs of int16 in 32-bit lanes, and the contract of every other pairs.h. Sums wrap around. */
#ifndef HALFK_SCALAR_PAIRS_H
#define HALFK_SCALAR_PAIRS_H

#include "simd/vector.h"

#define PAIRS_SET scalar /* whose scaling to int16 serves the sets that build on this header */

typedef uint32_t vpairs __attribute__((vector_size(sizeof(vfloat))));

/* In each lane, sum + a.low * b.low + a.high * b.high. */
INLINE vpairs add_pair_products(vpairs sum, vpairs a, vpairs b) {
    vint lows = ((vint)(a << 16) >> 16) * ((vint)(b << 16) >> 16), highs = ((vint)a >> 16) * ((vint)b >> 16);
    return sum + (vpairs)lows + (vpairs)highs;
}

INLINE vpairs swap_neighbours(vpairs x) { return (vpairs){x[1], x[0], x[3], x[2]}; }

/* The low 16 bits of each lane of a and then of b, two to a lane. */
INLINE vpairs low_halves(vfloat a, vfloat b) {
    return ((vpairs)even_lanes(a, b) & 0xFFFF) | (vpairs)odd_lanes(a, b) << 16;
}

/* Of each int16, none of which may be the lowest. */
INLINE vpairs absolute_halves(vpairs x) { return (vpairs)signed_max((vshort)x, (vshort) - (vushort)x); }

/* HALF_BITS bits for each int16, in their order, which are set if its magnitude is at least `least`. */
enum { HALF_BITS = 1 };
INLINE uint32_t large_halves(vpairs x, int16_t least) {
    vshort is_large = (vshort)absolute_halves(x) >= least;
    uint32_t bits = 0;
    UNROLLED (i, 2 * LANES) bits |= (uint32_t)is_large[i] & 1u << i;
    return bits;
}

/* The larger of `largest`, which is not negative, and |x|. With a NaN it may be either. */
INLINE vfloat larger_magnitude(vfloat largest, vfloat x) {
    return at_least(largest, (vfloat)((vpairs)x & 0x7FFFFFFF));
}

#endif
