/* A's rows for the methods that multiply halves as they are, padded with zeros to whole vectors. */
#ifndef HALFK_PACKED_HALF_A_H
#define HALFK_PACKED_HALF_A_H

#include "contract.h"
#include "simd/vector.h"

#include <string.h>

static size_t half_a_bytes(size_t depth) {
    return round_up_to_power(depth * sizeof(halfk_f16), sizeof(vfloat));
}

static void pack_half_a(const struct a_rows *a, struct packed_rows *packed) {
    for (size_t r = 0; r < a->rows; r++) {
        const void *row = element_at(a->data, a->type, r * a->ld);
        char *halves = packed->data + r * packed->stride;
        store_f32(halves + half_a_bytes(a->depth) - sizeof(vfloat), splat(0));
        if (a->type == HALFK_F16) memcpy(halves, row, a->depth * sizeof(halfk_f16));
        for (size_t k = 0; a->type == HALFK_F32 && k < a->depth; k += LANES)
            store_as(HALFK_F16, halves, k, load_as(HALFK_F32, row, k, a->depth - k), LANES);
    }
}

#endif
