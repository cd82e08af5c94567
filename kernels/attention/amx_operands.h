/* The operands of fused attention: two planes of bf16, in the layouts of the split GEMM.
 *
 * K and V are that method's A, with the planes a0 and a1 = a - 7/8 a0. The queries and the weights are B, but
 * are split another way: b0 is within 2^-8 of 7/8 b, and b1 = 8 (b - b0). Then a0 b0 + a1 b1 is within 2^-13
 * of a b, so both planes add to one sum. An infinity gives NaN, which leaves its query to the careful method.
 */
#ifndef HALFK_ATTENTION_AMX_OPERANDS_H
#define HALFK_ATTENTION_AMX_OPERANDS_H

#include "contract.h"
#include "gemm/amx_split.h"
#include "gemm/amx_tiles.h"

/* A step is one plane of a chunk of k. */
INLINE size_t steps_in(size_t depth) { return (depth + FUSED_STEP - 1) / FUSED_STEP * PLANES; }

/* The planes of x / 8. The second is exact for a half, and otherwise rounds as fp16 would. */
INLINE struct planes split_eighth(vfloat x) {
    vfloat b0 = (vfloat)((vint)(x * (7.0f / 64 * (1 + 0x1p-8f))) & -0x10000);
    return (struct planes){{(__m512i)b0, (__m512i)((vint)multiply_add(b0, splat(-8), x) + 0x8000)}};
}

/* Writes one row of both of a chunk's tiles, whose words pair two values of k that are TILE_ROWS apart. */
INLINE void store_eighths(vfloat first, vfloat second, char *row) {
    const __m512i upper_halves = _mm512_set4_epi32(0x0F0E, 0x0B0A, 0x0706, 0x0302);
    struct planes low = split_eighth(first), high = split_eighth(second);
    UNROLLED (i, PLANES)
        _mm512_storeu_si512(row + i * TILE_BYTES, _mm512_mask_shuffle_epi8(high.plane[i], 0x3333333333333333,
                                                                           low.plane[i], upper_halves));
}

#endif
