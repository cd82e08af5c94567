/* int16 products in plain C. sparse/sparse_rows.h has the contract. */
#ifndef HALFK_SCALAR_FIXED_H
#define HALFK_SCALAR_FIXED_H

#include "sparse/block_form.h"

enum { GROUP = 16, CHAINS = 1 };

typedef struct {
    uint32_t lane[GROUP];
} group_sums;

typedef const int16_t *group_x;

INLINE group_sums no_products(void) { return (group_sums){0}; }

INLINE group_x load_x(const struct block_form form, const int16_t *x) {
    (void)form;
    return x;
}

INLINE group_sums add_products(const struct block_form form, group_sums sums, const int16_t *weights,
                               group_x x) {
    UNROLLED (i, GROUP) sums.lane[i / form.width] += (uint32_t)(weights[i] * x[i % form.width]);
    return sums;
}

INLINE group_sums add_sums(group_sums a, group_sums b) {
    for (size_t i = 0; i < GROUP; i++) a.lane[i] += b.lane[i];
    return a;
}

INLINE void store_row_sums(const struct block_form form, uint32_t *rows, group_sums sums) {
    for (size_t i = 0; i < GROUP / form.width; i++) rows[i] = sums.lane[i];
}

#endif
