/* AVX512-VNNI. scalar/pairs.h has the contract. */
#ifndef HALFK_AVX512_PAIRS_H
#define HALFK_AVX512_PAIRS_H

#include "simd/vector.h"

#define PAIRS_SET avx512_vnni

typedef uint32_t vpairs __attribute__((vector_size(64)));

/* In assembly, so that the sums stay in their registers. */
INLINE vpairs add_pair_products(vpairs sum, vpairs a, vpairs b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE vpairs swap_neighbours(vpairs x) { return (vpairs)_mm512_shuffle_epi32((__m512i)x, _MM_PERM_CDAB); }

INLINE vpairs low_halves(vfloat a, vfloat b) {
    const vint even_halves = 2 * evens | (2 * evens + 2) << 16;
    return (vpairs)_mm512_permutex2var_epi16((__m512i)a, (__m512i)even_halves, (__m512i)b);
}

INLINE vpairs absolute_halves(vpairs x) { return (vpairs)_mm512_abs_epi16((__m512i)x); }

enum { HALF_BITS = 1 };
INLINE uint32_t large_halves(vpairs x, int16_t least) {
    return _mm512_cmpge_epi16_mask((__m512i)absolute_halves(x), _mm512_set1_epi16(least));
}

INLINE vfloat larger_magnitude(vfloat largest, vfloat x) {
    enum { LARGER_MAGNITUDE = 3, WITHOUT_SIGN = 8 };
    return _mm512_range_ps(largest, x, LARGER_MAGNITUDE | WITHOUT_SIGN);
}

#endif
