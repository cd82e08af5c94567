/* The inside of a halfk_sparse. It is one allocation, and the same for every kernel set. */
#ifndef HALFK_SPARSE_MATRIX_H
#define HALFK_SPARSE_MATRIX_H

#include "product.h"

struct halfk_sparse {
    size_t rows, columns;
    /* A source's block is cut into several of a listed shape, where that pays. Entries outside it are zero.
     */
    struct sparse_blocks blocks;
    struct row_padding padding;
    size_t block_rows;
    const size_t *blocks_before; /* each block row, and the end */
    halfk_sparse_size size;
};

/* Roughly what one stored block costs, in cycles. */
INLINE double block_cycles(const struct sparse_blocks *blocks) {
    double height = (double)blocks->height, width = (double)blocks->width;
    return shape_of(blocks) == BLOCK_OF_ANY_SHAPE ? height * (8 + width / 5) : 1 + height * width / 8;
}

#endif
