/* AVX2, with or without AVX-VNNI. scalar/pairs.h has the contract. */
#ifndef HALFK_AVX2_PAIRS_H
#define HALFK_AVX2_PAIRS_H

#include "simd/vector.h"

#define PAIRS_SET avx2

typedef uint32_t vpairs __attribute__((vector_size(32)));

/* In assembly, so that the sums stay in their registers. */
INLINE vpairs add_pair_products(vpairs sum, vpairs a, vpairs b) {
#if defined(__AVXVNNI__)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
    __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
#endif
    return sum;
}

INLINE vpairs swap_neighbours(vpairs x) {
    return (vpairs)_mm256_shuffle_epi32((__m256i)x, _MM_SHUFFLE(2, 3, 0, 1));
}

INLINE vpairs low_halves(vfloat a, vfloat b) {
    return (vpairs)in_order(
        _mm256_packus_epi32((__m256i)((vpairs)a & 0xFFFF), (__m256i)((vpairs)b & 0xFFFF)));
}

INLINE vpairs absolute_halves(vpairs x) { return (vpairs)_mm256_abs_epi16((__m256i)x); }

enum { HALF_BITS = 2 };
INLINE uint32_t large_halves(vpairs x, int16_t least) {
    return (uint32_t)_mm256_movemask_epi8((__m256i)((vshort)absolute_halves(x) > (int16_t)(least - 1)));
}

INLINE vfloat larger_magnitude(vfloat largest, vfloat x) {
    return (vfloat)_mm256_max_epi32((__m256i)largest, (__m256i)((vpairs)x & 0x7FFFFFFF));
}

#endif
