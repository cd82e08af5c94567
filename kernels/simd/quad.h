/* Vectors of four lanes, for work that cannot fill wider ones. */
#ifndef HALFK_QUAD_H
#define HALFK_QUAD_H

#include "vector.h"

#include <string.h>

typedef float float_quad __attribute__((vector_size(16)));
typedef uint32_t int_quad __attribute__((vector_size(16))); /* unsigned, so that sums may wrap */

/* Each load takes 1, 2 or 4 elements, and repeats them to fill the lanes. */

INLINE float_quad repeat_f32(const float *source, const size_t count) {
    typedef double pairs __attribute__((vector_size(16)));
    float_quad four;
    double two;
    if (count == 1) return (float_quad){*source, *source, *source, *source};
    if (count == 2) return memcpy(&two, source, sizeof two), (float_quad)(pairs){two, two};
    return memcpy(&four, source, sizeof four), four;
}

#if LANES > 4

INLINE float_quad multiply_add_quads(float_quad a, float_quad b, float_quad c) {
    return _mm_fmadd_ps(a, b, c);
}

INLINE __m128i repeat_bits(const void *source, const size_t count) {
    int32_t two;
    if (count == 1) return _mm_set1_epi16(*(const int16_t *)source);
    if (count == 2) return memcpy(&two, source, sizeof two), _mm_set1_epi32(two);
    return _mm_loadl_epi64(source);
}

INLINE float_quad repeat_f16(const void *source, const size_t count) {
    return _mm_cvtph_ps(repeat_bits(source, count));
}

INLINE int_quad repeat_i16(const void *source, const size_t count) {
    return (int_quad)_mm_cvtepi16_epi32(repeat_bits(source, count));
}

#else

INLINE float_quad multiply_add_quads(float_quad a, float_quad b, float_quad c) {
    return multiply_add(a, b, c);
}

typedef int16_t short_quad __attribute__((vector_size(8)));

INLINE short_quad repeat_bits(const int16_t *source, const size_t count) {
    short_quad four;
    if (count < 4) return (short_quad){source[0], source[1 % count], source[0], source[1 % count]};
    return memcpy(&four, source, sizeof four), four;
}

INLINE float_quad repeat_f16(const void *source, const size_t count) {
    short_quad halves = repeat_bits(source, count);
    return (float_quad)load_f16(&halves);
}

INLINE int_quad repeat_i16(const void *source, const size_t count) {
    return __builtin_convertvector(repeat_bits(source, count), int_quad);
}

#endif

#endif
