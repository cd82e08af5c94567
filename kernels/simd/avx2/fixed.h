/* int16 products in pairs, for every x86 level: a group is 256 bits. sparse/sparse_rows.h has the contract.
 */
#ifndef HALFK_AVX2_FIXED_H
#define HALFK_AVX2_FIXED_H

#include "common.h"

#include <immintrin.h>

#if defined(__AVX512VNNI__)
#define VNNI _mm256_dpwssd_epi32
#elif defined(__AVXVNNI__)
#define VNNI _mm256_dpwssd_avx_epi32
#endif

enum { GROUP = 16, CHAINS = 4 };

/* Each lane of `pairs` sums two neighbouring products. In a block one wide, neighbours are different rows:
 * `pairs` then takes the even ones, and `odd` the others. */
typedef struct {
    __m256i pairs, odd;
} group_sums, group_x;

INLINE __m256i add_pair_products(__m256i sums, __m256i a, __m256i b) {
#if defined(VNNI)
    return VNNI(sums, a, b);
#else
    return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
#endif
}

INLINE group_sums no_products(void) { return (group_sums){0}; }

INLINE group_x load_x(const int16_t *x, const size_t width) {
    if (width == 4) return (group_x){.pairs = _mm256_broadcastq_epi64(_mm_loadu_si64(x))};
    if (width == GROUP) return (group_x){.pairs = _mm256_loadu_si256((const void *)x)};
    __m256i everywhere = _mm256_set1_epi16(*x);
    return (group_x){_mm256_srli_epi32(everywhere, 16), _mm256_slli_epi32(everywhere, 16)};
}

INLINE group_sums add_products(group_sums sums, const halfk_type type, const void *weights, group_x x,
                               const size_t width) {
    __m256i group = _mm256_loadu_si256(weights);
    (void)type;
    sums.pairs = add_pair_products(sums.pairs, group, x.pairs);
    if (width == 1) sums.odd = add_pair_products(sums.odd, group, x.odd);
    return sums;
}

INLINE group_sums add_sums(group_sums a, group_sums b) {
    return (group_sums){_mm256_add_epi32(a.pairs, b.pairs), _mm256_add_epi32(a.odd, b.odd)};
}

INLINE void store_row_sums(int32_t *rows, group_sums sums, const size_t width) {
    if (width == 1) {
        _mm256_storeu2_m128i((void *)(rows + 8), (void *)rows, _mm256_unpacklo_epi32(sums.pairs, sums.odd));
        _mm256_storeu2_m128i((void *)(rows + 12), (void *)(rows + 4),
                             _mm256_unpackhi_epi32(sums.pairs, sums.odd));
        return;
    }
    __m128i quads =
        _mm_hadd_epi32(_mm256_castsi256_si128(sums.pairs), _mm256_extracti128_si256(sums.pairs, 1));
    if (width == 4) {
        _mm_storeu_si128((void *)rows, quads);
        return;
    }
    __m128i two = _mm_add_epi32(quads, _mm_unpackhi_epi64(quads, quads));
    *rows = _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64(two, 32)));
}

#endif
