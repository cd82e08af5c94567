/* A's rows for the floating-point methods: a 32-bit word for each value, which a load can broadcast, padded
 * with zeros to whole vectors. */
#ifndef HALFK_PACKED_A_H
#define HALFK_PACKED_A_H

#include "contract.h"
#include "simd/terms.h"

static size_t a_bytes(size_t depth) { return round_up_to_power(depth, LANES) * sizeof(float); }

INLINE vfloat load_words_of_a(const halfk_type type, const void *row, size_t k, size_t count) {
    if (type == HALFK_F32) return load_as(HALFK_F32, row, k, count);
    return load_factors(element_at(row, HALFK_F16, k), count);
}

INLINE void pack_rows(const halfk_type type, const void *a, size_t lda, size_t rows, size_t depth,
                      char *packed, size_t a_stride) {
    for (size_t r = 0; r < rows; r++, packed += a_stride) {
        const void *row = element_at(a, type, r * lda);
        size_t k = 0;
        for (; k + LANES <= depth; k += LANES)
            store_f32(packed + k * sizeof(float), load_words_of_a(type, row, k, LANES));
        if (k < depth) store_f32(packed + k * sizeof(float), load_words_of_a(type, row, k, depth - k));
    }
}

static void pack_a(const void *a, halfk_type type, size_t lda, size_t rows, size_t depth, char *packed,
                   size_t a_stride) {
    if (TERM_PARTS == 1 && type == HALFK_F32)
        pack_rows(HALFK_F32, a, lda, rows, depth, packed, a_stride);
    else
        pack_rows(HALFK_F16, a, lda, rows, depth, packed, a_stride);
}

#endif
