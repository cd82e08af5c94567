/* A sparse matvec over a range of rows, for halfk's own matrices and for Lyra's arrays. It allocates nothing.
 */
#ifndef HALFK_SPARSE_PRODUCT_H
#define HALFK_SPARSE_PRODUCT_H

#include "epilogue/contract.h"
#include "sparse/contract.h"

struct sparse_product {
    struct target target;
    struct sparse_x x;
    bool tuned; /* the blocks have a tuned shape, and x is as the tuned kernels need it */
    void *y;
    halfk_type y_type;
    const void *bias;
    halfk_activation activation;
    unsigned shift;
    bool rounds_and_saturates;
    size_t replicas, replica_stride;
};

/* `blocks` starts at the block row that holds the first of the rows. */
void halfk_multiply_sparse_rows(const struct sparse_product *product, struct sparse_blocks blocks,
                                struct range rows);

#endif
