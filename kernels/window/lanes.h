/* Parts of vectors, for depthwise convolution and pooling alike. */
#ifndef HALFK_WINDOW_LANES_H
#define HALFK_WINDOW_LANES_H

#include "simd/effort.h"
#include "simd/spans.h"

/* Whether part of a vector costs no more to load or store than the whole. */
#if LANES == 16 && !defined(HALF_ARITHMETIC)
enum { HAS_MASKS = 1 };
#else
enum { HAS_MASKS = 0 };
#endif

/* For small numbers. Vectors have no integer division. */
INLINE vint divide_lanes(vint numbers, size_t divisor) {
    vfloat quotients = (__builtin_convertvector(numbers, vfloat) + 0.5f) * (1.0f / (float)(int32_t)divisor);
    return __builtin_convertvector(quotients, vint);
}

/* As store_as, for at most LANES. With masks it needs no test. */
INLINE void store_lanes(const halfk_type type, void *destination, vfloat x, size_t lanes) {
#if LANES == 16
    const __mmask16 mask = (__mmask16)first_lanes(lanes);
    __m256i halves = to_halves(x);
    if (type == HALFK_F16) __asm__("" : "+v"(halves)); /* AMD converts and stores faster apart */
    type == HALFK_F16 ? _mm256_mask_storeu_epi16(destination, mask, halves)
                      : _mm512_mask_storeu_ps(destination, mask, x);
#else
    store_as(type, destination, 0, x, lanes);
#endif
}

#endif
