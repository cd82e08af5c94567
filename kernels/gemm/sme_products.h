/* A matrix product on SME, as a sum of outer products. It is all that runs in streaming mode. */
#ifndef HALFK_GEMM_SME_PRODUCTS_H
#define HALFK_GEMM_SME_PRODUCTS_H

#include "contract.h"

/* Rows and columns go this many at a time. A is read, and the sums are written, up to a multiple of it. */
enum { OUTER_SIDE = 2 * PANEL };

/* Both factors are made of 32-bit words: a float, or two halves that are neighbours in k. Strides count
 * bytes, and nothing needs alignment but the sums. */
struct outer_product {
    halfk_type type;
    size_t rows, columns, steps; /* of k, a word at a time; none is 0 */
    const void *a;               /* transposed: each step has a word for each row */
    size_t a_stride;
    struct b_block b; /* each step of a panel has a word for each column. Only whole panels are read. */
    float *sums;
    size_t sums_stride;
};

/* Sets the sums to A times B. No bit of them depends on the streaming vector length. */
void halfk_sme_sum_outer_products(const struct outer_product *product);

#endif
