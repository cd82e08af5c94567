/* AVX512-FP16 adds arithmetic on halves. simd/terms.h has the contract. */
#ifndef HALFK_AVX512FP16_SIMD_H
#define HALFK_AVX512FP16_SIMD_H

#include "simd/avx512/simd.h"

#define HALF_ARITHMETIC

typedef __m512h vterm;

INLINE vterm load_terms(const void *source) { return (vterm)load_f32(source); }
INLINE vterm add_product(vterm sum, vterm a, vterm b) { return _mm512_fmadd_ph(a, b, sum); }

INLINE vterm load_panel_terms(const char *source, size_t panel_stride) {
    __m512i first = _mm512_castsi256_si512(_mm256_loadu_si256((const void *)source));
    return (vterm)_mm512_inserti64x4(first, _mm256_loadu_si256((const void *)(source + panel_stride)), 1);
}

INLINE vfloat widen_terms(vterm x, size_t part) {
    return _mm512_cvtph_ps(part ? _mm512_extracti64x4_epi64((__m512i)x, 1)
                                : _mm512_castsi512_si256((__m512i)x));
}

/* Each half twice, since a load can broadcast 32 bits for free, but not 16. */
INLINE vfloat to_factors(vushort halves) {
    __m512i words = _mm512_cvtepu16_epi32(_mm512_castsi512_si256((__m512i)halves));
    return (vfloat)(words | _mm512_slli_epi32(words, 16));
}

#endif
