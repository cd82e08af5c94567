/* AVX2 with FMA and F16C. scalar/simd.h has the contract. */
#ifndef HALFK_AVX2_SIMD_H
#define HALFK_AVX2_SIMD_H

#include "rows.h"

#define BASE_SET avx2
#define LANES 8
#define REGISTERS 16
#define GEMM_ROWS 6
#define GEMM_LANES 1

typedef float vfloat __attribute__((vector_size(32)));
typedef int32_t vint __attribute__((vector_size(32)));
typedef int16_t vshort __attribute__((vector_size(32)));
typedef uint16_t vushort __attribute__((vector_size(32)));

INLINE vfloat splat(float x) { return _mm256_set1_ps(x); }
INLINE vfloat load_f32(const void *source) { return (vfloat)_mm256_loadu_si256(source); }
INLINE void store_f32(void *destination, vfloat x) { _mm256_storeu_si256(destination, (__m256i)x); }
INLINE vfloat load_f16(const void *source) { return _mm256_cvtph_ps(_mm_loadu_si128(source)); }

INLINE void store_f16(void *destination, vfloat x) {
    _mm_storeu_si128(destination, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vfloat load_bf16(const void *source) {
    return (vfloat)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(source)), 16);
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }

/* Left to choose among the three forms of FMA, GCC moves the sums from register to register, and spills. */
INLINE vfloat accumulate(vfloat sum, vfloat a, vfloat b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE vfloat at_least(vfloat limit, vfloat x) { return _mm256_max_ps(limit, x); }
INLINE vfloat at_most(vfloat limit, vfloat x) { return _mm256_min_ps(limit, x); }
INLINE vfloat square_root(vfloat x) { return _mm256_sqrt_ps(x); }
INLINE vfloat permute(vfloat x, vint indices) { return _mm256_permutevar8x32_ps(x, (__m256i)indices); }

/* AVX2 shuffles each half by itself, which leaves the middle quarters exchanged. */
INLINE __m256i in_order(__m256i x) { return _mm256_permute4x64_epi64(x, _MM_SHUFFLE(3, 1, 2, 0)); }

INLINE vfloat even_lanes(vfloat a, vfloat b) {
    return (vfloat)in_order((__m256i)_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0)));
}

INLINE vfloat odd_lanes(vfloat a, vfloat b) {
    return (vfloat)in_order((__m256i)_mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1)));
}

INLINE vfloat load_quad(const float *source) {
    __m128 quad = _mm_loadu_ps(source);
    return _mm256_set_m128(quad, quad);
}

INLINE __m128 add_halves(vfloat x) { return _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1); }

INLINE void store_quad_sums(float *destination, const vfloat *x) {
    vfloat pairs = _mm256_hadd_ps(x[0], x[1]);
    vfloat quads = pairs + _mm256_permute_ps(pairs, _MM_SHUFFLE(2, 3, 0, 1));
    _mm_storeu_ps(destination, _mm256_castps256_ps128(permute(quads, (vint){0, 4, 2, 6})));
}

INLINE float sum_lanes(vfloat x) {
    __m128 four = add_halves(x), two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE float largest_lane(vfloat x) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

INLINE void store_four_sums(float *destination, const vfloat *x) {
    vfloat quads = _mm256_hadd_ps(_mm256_hadd_ps(x[0], x[1]), _mm256_hadd_ps(x[2], x[3]));
    _mm_storeu_ps(destination, add_halves(quads));
}

INLINE vshort signed_max(vshort a, vshort b) { return (vshort)_mm256_max_epi16((__m256i)a, (__m256i)b); }
INLINE vushort unsigned_min(vushort a, vushort b) {
    return (vushort)_mm256_min_epu16((__m256i)a, (__m256i)b);
}

/* AVX2's own masked moves have no 16-bit form, and are slow on AMD. */
#include "simd/parts_by_copy.h"

#endif
