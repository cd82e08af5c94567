/* The split of a half x into two bf16 values: p0, the nearest one, and p1 = p0 + 8 (x - p0).
 * docs/numerics.md shows why two products then give an fp16 product. */
#ifndef HALFK_AMX_SPLIT_H
#define HALFK_AMX_SPLIT_H

#include "simd/avx512/simd.h"

#define ADD_TILE_PRODUCT(sums, a, b) __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #sums ::)

enum { PLANES = 2 };

/* Each plane as fp32 bits, whose upper halves are the bf16. Where x is not finite, p0 is x and p1 means
 * nothing. */
struct planes {
    __m512i plane[PLANES];
};

INLINE __m512i second_plane(vfloat x, __m512i p0) {
    return (__m512i)multiply_add(splat(8), x - (vfloat)p0, (vfloat)p0);
}

INLINE struct planes to_planes(__m256i halves) {
    vfloat x = _mm512_cvtph_ps(halves);
    const __m512i low_bits = _mm512_set1_epi32(0xFFFF), last_place = _mm512_set1_epi32(0x10000);
    const __m512i half_place = _mm512_set1_epi32(0x8000);
    /* A NaN is cut short instead of rounded, which could carry out of its exponent. */
    __mmask16 is_number = _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q);
    __m512i p0 =
        _mm512_andnot_si512(low_bits, _mm512_mask_add_epi32((__m512i)x, is_number, (__m512i)x, half_place));
    /* Where p1 would cross into the next binade and lose a bit, p0 moves up instead. */
    __mmask16 loses_a_bit = _mm512_mask_test_epi32_mask(is_number, second_plane(x, p0), low_bits);
    p0 = _mm512_mask_add_epi32(p0, loses_a_bit, p0, last_place);
    return (struct planes){{p0, second_plane(x, p0)}};
}

/* The sum of the products, from each plane's. An infinity or a NaN in a row or a column makes all of its sums
 * infinite or NaN. The first plane then has IEEE's answer already, since p0 has x's sign and is 0 only if x
 * is. */
INLINE vfloat join(vfloat first, vfloat second) {
    __mmask16 is_finite = _mm512_cmp_ps_mask(first - first, splat(0), _CMP_EQ_OQ);
    return _mm512_mask3_fmadd_ps(second - first, splat(0.125f), first, is_finite);
}

#endif
