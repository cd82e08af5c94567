/* The layout of a group of A's rows for the FMA methods: [depth / CHUNK][rows][CHUNK] words, padded with
 * zeros. Packing it needs no shuffle, and a tile reads it as one stream, at constant offsets. */
#ifndef HALFK_PACKED_A_H
#define HALFK_PACKED_A_H

#include "contract.h"
#include "simd/terms.h"

enum { CHUNK = 16 };

static void pack_a(const halfk_f16 *a, size_t lda, size_t rows, size_t depth, void *group) {
    float *words = group;
    size_t k = 0;
    for (; k + CHUNK <= depth; k += CHUNK)
        for (size_t r = 0; r < rows; r++, words += CHUNK)
            UNROLLED_BY (i, CHUNK, LANES) store_f32(words + i, load_factors(a + r * lda + k + i, LANES));
    for (size_t r = 0; k < depth && r < rows; r++, words += CHUNK)
        UNROLLED_BY (i, CHUNK, LANES)
            store_f32(words + i, k + i < depth ? load_factors(a + r * lda + k + i, depth - k - i) : splat(0));
}

#endif
