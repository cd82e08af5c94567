/* The split of a half x into two bf16 values: p0, which is within 2^-8 of it, and p1 = x - 7/8 p0.
 * docs/numerics.md shows why two products then give an fp16 product. */
#ifndef HALFK_AMX_SPLIT_H
#define HALFK_AMX_SPLIT_H

#include "simd/avx512/simd.h"

#define ADD_TILE_PRODUCT(sums, a, b) __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #sums ::)

enum { PLANES = 2 };

/* Each plane as fp32 bits, whose upper halves are the bf16. Where x is not finite, p0 is x and p1 is NaN. */
struct planes {
    __m512i plane[PLANES];
};

/* The factor rounds to nearest just above a power of two, and upwards just below one. So p1 never needs a
 * ninth bit. */
INLINE struct planes split(vfloat x) {
    vfloat p0 = (vfloat)((vint)(x * (1 + 0x1p-8f)) & -0x10000);
    return (struct planes){{(__m512i)p0, (__m512i)multiply_add(p0, splat(-0.875f), x)}};
}

INLINE struct planes to_planes(__m256i halves) { return split(_mm512_cvtph_ps(halves)); }

/* p1 is rounded, which leaves x a half's digits and a float's range. */
INLINE struct planes floats_to_planes(vfloat x) {
    struct planes planes = split(x);
    planes.plane[1] = _mm512_add_epi32(planes.plane[1], _mm512_set1_epi32(0x8000));
    return planes;
}

/* The sum of the products, from each plane's. If a factor is not finite, the second is NaN. The first then
 * has IEEE's answer already, since p0 has x's sign and is 0 only if x is. */
INLINE vfloat join(vfloat first, vfloat second) {
    vfloat rest = multiply_add(first, splat(-1.0f / 64), second);
    return _mm512_mask3_fmadd_ps(rest, splat(8), first, _mm512_cmp_ps_mask(rest, rest, _CMP_ORD_Q));
}

#endif
