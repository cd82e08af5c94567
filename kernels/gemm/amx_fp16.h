/* The counterpart of amx_split.h for a matrix unit that multiplies halves itself: each is its own one plane.
 */
#ifndef HALFK_AMX_FP16_H
#define HALFK_AMX_FP16_H

#include "simd/avx512/simd.h"

/* tdpfp16ps, by its bytes: binutils knows it only from 2.40, and LLVM from 16. */
#define ADD_TILE_PRODUCT(sums, a, b)                                                                         \
    __asm__ volatile(".byte 0xC4, 0xE2, 0x7B - 8 * " #b ", 0x5C, 0xC0 + 8 * " #sums " + " #a)

enum { PLANES = 1 };

/* Each value is the upper half of a 32-bit lane. */
struct planes {
    __m512i plane[PLANES];
};

INLINE struct planes to_planes(__m256i halves) {
    return (struct planes){{_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16)}};
}

INLINE struct planes floats_to_planes(vfloat x) { return to_planes(to_halves(x)); }

INLINE vfloat join(vfloat first, vfloat last) {
    (void)last;
    return first;
}

#endif
