/* int16 products by widening multiply-accumulate. sparse/sparse_rows.h has the contract. */
#ifndef HALFK_NEON_FIXED_H
#define HALFK_NEON_FIXED_H

#include "sparse/block_form.h"

#include <arm_neon.h>

enum { CHUNK = 16, CHAINS = 2, QUADS = 4 };

typedef struct {
    int32x4_t quad[QUADS];
} chunk_sums;

typedef int16x8x2_t chunk_x;

INLINE chunk_sums no_products(void) { return (chunk_sums){0}; }

INLINE chunk_x load_x(const struct block_form form, const int16_t *x) {
    if (form.width == CHUNK) return (chunk_x){{vld1q_s16(x), vld1q_s16(x + 8)}};
    int16x8_t repeated = form.width == 1 ? vld1q_dup_s16(x) : vcombine_s16(vld1_s16(x), vld1_s16(x));
    return (chunk_x){{repeated, repeated}};
}

INLINE chunk_sums add_products(const struct block_form form, chunk_sums sums, const int16_t *weights,
                               chunk_x x) {
    (void)form;
    UNROLLED (i, 2) {
        int16x8_t eight = vld1q_s16(weights + 8 * i);
        sums.quad[2 * i] = vmlal_s16(sums.quad[2 * i], vget_low_s16(eight), vget_low_s16(x.val[i]));
        sums.quad[2 * i + 1] = vmlal_high_s16(sums.quad[2 * i + 1], eight, x.val[i]);
    }
    return sums;
}

INLINE chunk_sums add_sums(chunk_sums a, chunk_sums b) {
    UNROLLED (i, QUADS) a.quad[i] = (int32x4_t)((uint32x4_t)a.quad[i] + (uint32x4_t)b.quad[i]);
    return a;
}

INLINE void store_row_sums(const struct block_form form, int32_t *rows, chunk_sums sums) {
    int32x4_t four =
        vpaddq_s32(vpaddq_s32(sums.quad[0], sums.quad[1]), vpaddq_s32(sums.quad[2], sums.quad[3]));
    if (form.width == 1)
        UNROLLED (i, QUADS) vst1q_s32(rows + 4 * i, sums.quad[i]);
    else if (form.width == 4)
        vst1q_s32(rows, four);
    else
        *rows = vaddvq_s32(four);
}

#endif
