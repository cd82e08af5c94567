/* int16 products in plain C. sparse/sparse_rows.h has the contract. */
#ifndef HALFK_SCALAR_FIXED_H
#define HALFK_SCALAR_FIXED_H

#include "sparse/block_form.h"

enum { CHUNK = 16, CHAINS = 1 };

typedef struct {
    uint32_t lane[CHUNK];
} chunk_sums;

typedef const int16_t *chunk_x;

INLINE chunk_sums no_products(void) { return (chunk_sums){0}; }

INLINE chunk_x load_x(const struct block_form form, const int16_t *x) {
    (void)form;
    return x;
}

INLINE chunk_sums add_products(const struct block_form form, chunk_sums sums, const int16_t *weights,
                               chunk_x x) {
    UNROLLED (i, CHUNK) sums.lane[i / form.width] += (uint32_t)(weights[i] * x[i % form.width]);
    return sums;
}

INLINE chunk_sums add_sums(chunk_sums a, chunk_sums b) {
    for (size_t i = 0; i < CHUNK; i++) a.lane[i] += b.lane[i];
    return a;
}

INLINE void store_row_sums(const struct block_form form, uint32_t *rows, chunk_sums sums) {
    for (size_t i = 0; i < CHUNK / form.width; i++) rows[i] = sums.lane[i];
}

#endif
