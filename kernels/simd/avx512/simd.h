/* AVX-512 F, BW, DQ and VL. scalar/simd.h has the contract. */
#ifndef HALFK_AVX512_SIMD_H
#define HALFK_AVX512_SIMD_H

#include "simd/avx2/rows.h"

#define BASE_SET avx512
#define LANES 16
#define REGISTERS 32
#define GEMM_ROWS 6
#define GEMM_LANES 1

typedef float vfloat __attribute__((vector_size(64)));
typedef int32_t vint __attribute__((vector_size(64)));
typedef int16_t vshort __attribute__((vector_size(64)));
typedef uint16_t vushort __attribute__((vector_size(64)));

INLINE __m256i to_halves(vfloat x) { return _mm512_maskz_cvtps_ph(0xFFFF, x, _MM_FROUND_TO_NEAREST_INT); }
INLINE vfloat from_bf16(__m256i x) { return (vfloat)_mm512_slli_epi32(_mm512_cvtepu16_epi32(x), 16); }

INLINE vfloat splat(float x) { return _mm512_set1_ps(x); }
INLINE vfloat load_f32(const void *source) { return _mm512_loadu_ps(source); }
INLINE void store_f32(void *destination, vfloat x) { _mm512_storeu_ps(destination, x); }
INLINE vfloat load_f16(const void *source) { return _mm512_cvtph_ps(_mm256_loadu_si256(source)); }
INLINE void store_f16(void *destination, vfloat x) { _mm256_storeu_si256(destination, to_halves(x)); }
INLINE vfloat load_bf16(const void *source) { return from_bf16(_mm256_loadu_si256(source)); }

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }

/* Left to choose among the three forms of FMA, GCC moves the sums from register to register. */
INLINE vfloat accumulate(vfloat sum, vfloat a, vfloat b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE vfloat at_least(vfloat limit, vfloat x) { return _mm512_max_ps(limit, x); }
INLINE vfloat at_most(vfloat limit, vfloat x) { return _mm512_min_ps(limit, x); }
INLINE vfloat square_root(vfloat x) { return _mm512_sqrt_ps(x); }
INLINE vfloat permute(vfloat x, vint indices) { return _mm512_permutexvar_ps((__m512i)indices, x); }
INLINE vfloat load_quad(const float *source) { return _mm512_broadcast_f32x4(_mm_loadu_ps(source)); }

static const vint evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};

INLINE vfloat even_lanes(vfloat a, vfloat b) { return _mm512_permutex2var_ps(a, (__m512i)evens, b); }
INLINE vfloat odd_lanes(vfloat a, vfloat b) { return _mm512_permutex2var_ps(a, (__m512i)(evens + 1), b); }

INLINE void store_quad_sums(float *destination, const vfloat *x) {
    vfloat pairs = x[0] + _mm512_permute_ps(x[0], _MM_SHUFFLE(2, 3, 0, 1));
    vfloat quads = pairs + _mm512_permute_ps(pairs, _MM_SHUFFLE(1, 0, 3, 2));
    _mm_storeu_ps(destination, _mm512_castps512_ps128(permute(quads, (vint){0, 4, 8, 12})));
}

INLINE float sum_lanes(vfloat x) { return _mm512_reduce_add_ps(x); }
INLINE float largest_lane(vfloat x) { return _mm512_reduce_max_ps(x); }

INLINE void store_four_sums(float *destination, const vfloat *x) {
    vfloat first = _mm512_unpacklo_ps(x[0], x[1]) + _mm512_unpackhi_ps(x[0], x[1]);
    vfloat last = _mm512_unpacklo_ps(x[2], x[3]) + _mm512_unpackhi_ps(x[2], x[3]);
    vfloat quads = _mm512_shuffle_ps(first, last, _MM_SHUFFLE(1, 0, 1, 0)) +
                   _mm512_shuffle_ps(first, last, _MM_SHUFFLE(3, 2, 3, 2));
    __m256 two = _mm512_castps512_ps256(quads) + _mm512_extractf32x8_ps(quads, 1);
    _mm_storeu_ps(destination, _mm256_castps256_ps128(two) + _mm256_extractf128_ps(two, 1));
}

INLINE vshort signed_max(vshort a, vshort b) { return (vshort)_mm512_max_epi16((__m512i)a, (__m512i)b); }
INLINE vushort unsigned_min(vushort a, vushort b) {
    return (vushort)_mm512_min_epu16((__m512i)a, (__m512i)b);
}

INLINE uint32_t first_lanes(size_t count) { return (uint32_t)(((uint64_t)1 << count) - 1); }

INLINE vushort load_bits_part(const void *source, size_t count) {
    return (vushort)_mm512_maskz_loadu_epi16(first_lanes(count), source);
}

INLINE void store_bits_part(void *destination, vushort x, size_t count) {
    _mm512_mask_storeu_epi16(destination, first_lanes(count), (__m512i)x);
}

INLINE vfloat load_f32_part(const void *source, size_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)first_lanes(count), source);
}

INLINE void store_f32_part(void *destination, vfloat x, size_t count) {
    _mm512_mask_storeu_ps(destination, (__mmask16)first_lanes(count), x);
}

INLINE vfloat load_f16_part(const void *source, size_t count) {
    return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16((__mmask16)first_lanes(count), source));
}

INLINE vfloat load_bf16_part(const void *source, size_t count) {
    return from_bf16(_mm256_maskz_loadu_epi16((__mmask16)first_lanes(count), source));
}

INLINE void store_f16_part(void *destination, vfloat x, size_t count) {
    _mm256_mask_storeu_epi16(destination, (__mmask16)first_lanes(count), to_halves(x));
}

#endif
