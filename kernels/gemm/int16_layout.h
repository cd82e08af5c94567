/* Operands as scaled int16. docs/numerics.md has the method, and proves its bound.
 *
 * Each row of A and each column of B is cut into runs of RUN values of k. A run x becomes q = round(s * x),
 * where the scale s is the largest for which
 *   ‖q‖ <= 46,340, the root of 2^31. By Cauchy and Schwarz, no dot product of two runs then overflows int32.
 *   |q| <= 16,319, so that the sum of two values fits int16, and also two signed digits of base 256.
 * Beside it go 1 / s, and its `correction`: -(q0 q2 + q1 q3), summed over every four values of k.
 *
 * A word holds two neighbouring values of k, and k is padded with zeros.
 *   A row:    its words, in whole cache lines; and then a run_header for each run.
 *   A panel:  for each run, [PANEL] inverse scales, [PANEL] corrections, and [k / 2][PANEL] words.
 *
 * A spiky run of A is held in one of two ways.
 *   Peeled:  its words are negated, and so is its inverse scale. They are zero in the quads, or fours of k,
 * that have its spikes. Those quads' floats take the words' place in the spill, and a bit for each the
 * header's. Floats:  its inverse scale is -0, so its integer products vanish. In place of each vector of its
 * words is a vector of floats, and the vector of floats that follows is in the spill. */
#ifndef HALFK_INT16_LAYOUT_H
#define HALFK_INT16_LAYOUT_H

#include "contract.h"

enum {
    INT16_RUN = 256,
    INT16_NORM = 46300, /* before rounding, which can add 8 */
    INT16_LARGEST = 16319,
    QUAD = 4,
    WORD_ROW_BYTES = PANEL * sizeof(uint32_t), /* of a panel */
    B_CORRECTIONS = WORD_ROW_BYTES,
    B_HEADER_BYTES = 2 * WORD_ROW_BYTES
};

struct run_header {
    float inverse_scale;
    uint32_t correction;
};

INLINE uint32_t scale_bits(const char *run_header) {
    uint32_t bits;
    __builtin_memcpy(&bits, run_header, sizeof bits);
    return bits;
}

/* Whether the scale is -0, or negative and finite. */
INLINE bool is_spiky(const char *run_header) { return scale_bits(run_header) - (1u << 31) < 0x7F800000; }
INLINE bool is_floats(const char *run_header) { return scale_bits(run_header) == 1u << 31; }

INLINE size_t int16_runs(size_t depth) { return (depth + INT16_RUN - 1) / INT16_RUN; }
INLINE size_t int16_word_bytes(size_t depth) {
    return round_up_to_power(depth * sizeof(int16_t), CACHE_LINE);
}

INLINE size_t int16_panel_bytes(size_t depth) {
    return int16_runs(depth) * B_HEADER_BYTES + round_up_to_power(depth, 4) / 2 * WORD_ROW_BYTES;
}

/* B_DIGITS has the same headers, and rewrites the words eight values of k at a time. */
INLINE size_t digit_panel_bytes(size_t depth) { return int16_panel_bytes(round_up_to_power(depth, 8)); }

#endif
