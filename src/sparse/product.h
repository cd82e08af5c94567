/* A sparse matvec over a range of rows, for halfk's matrices and Lyra's arrays. It allocates nothing. */
#ifndef HALFK_SPARSE_PRODUCT_H
#define HALFK_SPARSE_PRODUCT_H

#include "epilogue/contract.h"
#include "sparse/contract.h"

/* Where stored blocks do not divide the source's, rows of zeros follow each `height` rows of the matrix. The
 * "stored rows" count those too. All zero: there are none. */
struct row_padding {
    size_t height, zeros;
};

INLINE size_t stored_row_of(struct row_padding padding, size_t row) {
    return padding.zeros ? row + row / padding.height * padding.zeros : row;
}

INLINE size_t rows_before(struct row_padding padding, size_t stored_row) {
    size_t period = padding.height + padding.zeros;
    if (!padding.zeros) return stored_row;
    return stored_row / period * padding.height + smaller(stored_row % period, padding.height);
}

struct sparse_product {
    struct target target;
    struct sparse_x x;
    struct row_padding padding;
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
