/* int16 products in pairs, for every x86 level: a chunk is 256 bits. sparse/sparse_rows.h has the contract.
 */
#ifndef HALFK_AVX2_FIXED_H
#define HALFK_AVX2_FIXED_H

#include "sparse/block_form.h"

#include <immintrin.h>

enum { CHUNK = 16, CHAINS = 4 };

typedef uint32_t pair_sums __attribute__((vector_size(32)));

/* Each lane of `pairs` sums two neighbouring products. In a block one wide, neighbours are different rows:
 * `pairs` then takes the even ones, and `odd` the others. */
typedef struct {
    pair_sums pairs, odd;
} chunk_sums;

typedef struct {
    __m256i pairs, odd;
} chunk_x;

/* Offered memory, Clang would take it even for a value in a register. */
#if defined(__clang__)
#define WEIGHTS(in_register) in_register
#else
#define WEIGHTS(in_register) in_register "m"
#endif

/* In assembly, since GCC surrounds VNNI's intrinsic with two copies of the sums. */
INLINE pair_sums add_pair_products(pair_sums sums, __m256i weights, __m256i x) {
#if defined(__AVX512VNNI__)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), WEIGHTS("v")(weights));
#elif defined(__AVXVNNI__)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(x), WEIGHTS("x")(weights));
#else
    sums += (pair_sums)_mm256_madd_epi16(x, weights);
#endif
    return sums;
}

INLINE chunk_sums no_products(void) { return (chunk_sums){0}; }

INLINE chunk_x load_x(const struct block_form form, const int16_t *x) {
    if (form.width == 4) return (chunk_x){.pairs = _mm256_broadcastq_epi64(_mm_loadu_si64(x))};
    if (form.width == CHUNK) return (chunk_x){.pairs = _mm256_loadu_si256((const void *)x)};
    __m256i everywhere = _mm256_set1_epi16(*x);
    return (chunk_x){_mm256_srli_epi32(everywhere, 16), _mm256_slli_epi32(everywhere, 16)};
}

INLINE chunk_sums add_products(const struct block_form form, chunk_sums sums, const void *weights,
                               chunk_x x) {
    __m256i chunk = _mm256_loadu_si256(weights);
    sums.pairs = add_pair_products(sums.pairs, chunk, x.pairs);
    if (form.width == 1) sums.odd = add_pair_products(sums.odd, chunk, x.odd);
    return sums;
}

INLINE chunk_sums add_sums(chunk_sums a, chunk_sums b) {
    return (chunk_sums){a.pairs + b.pairs, a.odd + b.odd};
}

INLINE void store_row_sums(const struct block_form form, int32_t *rows, chunk_sums sums) {
    __m256i pairs = (__m256i)sums.pairs, odd = (__m256i)sums.odd;
    if (form.width == 1) {
        _mm256_storeu2_m128i((void *)(rows + 8), (void *)rows, _mm256_unpacklo_epi32(pairs, odd));
        _mm256_storeu2_m128i((void *)(rows + 12), (void *)(rows + 4), _mm256_unpackhi_epi32(pairs, odd));
        return;
    }
    __m128i quads = _mm_hadd_epi32(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
    if (form.width == 4) {
        _mm_storeu_si128((void *)rows, quads);
        return;
    }
    __m128i two = _mm_add_epi32(quads, _mm_unpackhi_epi64(quads, quads));
    *rows = _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64(two, 32)));
}

#endif
