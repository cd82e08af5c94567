/* A's rows for the floating-point methods: a 32-bit word for each value, which a load can broadcast, padded
 * with zeros to whole vectors. */
#ifndef HALFK_PACKED_A_H
#define HALFK_PACKED_A_H

#include "contract.h"
#include "simd/terms.h"

static size_t a_bytes(size_t depth) { return round_up_to_power(depth, LANES) * sizeof(float); }

INLINE vfloat load_words_of_a(const halfk_type type, const struct a_rows *a, const void *row, size_t k,
                              size_t count) {
    vfloat x = load_rounded(type, a->rounds, row, k, count);
#if defined(HALF_ARITHMETIC)
    halfk_f16 halves[LANES];
    if (type == HALFK_F16) return load_factors(element_at(row, type, k), count);
    store_f16(halves, x);
    return load_factors(halves, LANES);
#else
    return a->lifts ? x * load_as(HALFK_F32, a->lifts, k, count) : x;
#endif
}

INLINE void pack_rows(const halfk_type type, const struct a_rows a, char *packed, size_t a_stride) {
    for (size_t r = 0; r < a.rows; r++, packed += a_stride) {
        const void *row = element_at(a.data, type, r * a.ld);
        size_t k = 0;
        for (; k + LANES <= a.depth; k += LANES)
            store_f32(packed + k * sizeof(float), load_words_of_a(type, &a, row, k, LANES));
        if (k < a.depth)
            store_f32(packed + k * sizeof(float), load_words_of_a(type, &a, row, k, a.depth - k));
    }
}

static void pack_a(const struct a_rows *a, struct packed_rows *packed) {
    if (a->type == HALFK_F32)
        pack_rows(HALFK_F32, *a, packed->data, packed->stride);
    else
        pack_rows(HALFK_F16, *a, packed->data, packed->stride);
}

#endif
