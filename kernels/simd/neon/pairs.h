/* NEON, which only scales: it has no product of pairs. scalar/pairs.h has the contract. */
#ifndef HALFK_NEON_PAIRS_H
#define HALFK_NEON_PAIRS_H

#include "simd/vector.h"

#define PAIRS_SET neon

typedef uint32x4_t vpairs;

INLINE vpairs add_pair_products(vpairs sum, vpairs a, vpairs b) {
    const vshort x = (vshort)a, y = (vshort)b;
    return sum + (vpairs)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

INLINE vpairs swap_neighbours(vpairs x) { return vrev64q_u32(x); }
INLINE vpairs low_halves(vfloat a, vfloat b) { return (vpairs)vuzp1q_u16((vushort)a, (vushort)b); }
INLINE vpairs absolute_halves(vpairs x) { return (vpairs)vabsq_s16((vshort)x); }

enum { HALF_BITS = 1 };
INLINE uint32_t large_halves(vpairs x, int16_t least) {
    const vushort bits = {1, 2, 4, 8, 16, 32, 64, 128};
    return vaddvq_u16(vcgeq_s16((vshort)absolute_halves(x), vdupq_n_s16(least)) & bits);
}

INLINE vfloat larger_magnitude(vfloat largest, vfloat x) { return vmaxq_f32(largest, vabsq_f32(x)); }

#endif
