/* int16 products in plain C. sparse/sparse_rows.h has the contract. */
#ifndef HALFK_SCALAR_FIXED_H
#define HALFK_SCALAR_FIXED_H

#include "common.h"

enum { GROUP = 16, CHAINS = 1 };

typedef struct {
    uint32_t lane[GROUP];
} group_sums;

typedef const int16_t *group_x;

INLINE group_sums no_products(void) { return (group_sums){0}; }

INLINE group_x load_x(const int16_t *x, const size_t width) {
    (void)width;
    return x;
}

INLINE group_sums add_products(group_sums sums, const halfk_type type, const int16_t *weights, group_x x,
                               const size_t width) {
    (void)type;
    UNROLLED (i, GROUP) sums.lane[i / width] += (uint32_t)(weights[i] * x[i % width]);
    return sums;
}

INLINE group_sums add_sums(group_sums a, group_sums b) {
    for (size_t i = 0; i < GROUP; i++) a.lane[i] += b.lane[i];
    return a;
}

INLINE void store_row_sums(uint32_t *rows, group_sums sums, const size_t width) {
    for (size_t i = 0; i < GROUP / width; i++) rows[i] = sums.lane[i];
}

#endif
