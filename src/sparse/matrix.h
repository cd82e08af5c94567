/* The inside of a halfk_sparse. It is one allocation, and the same for every kernel set. */
#ifndef HALFK_SPARSE_MATRIX_H
#define HALFK_SPARSE_MATRIX_H

#include "product.h"

struct halfk_sparse {
    size_t rows, columns;
    /* A source's block is cut into several of a listed shape where that pays, and padded with zeros. */
    struct sparse_blocks blocks;
    struct row_padding padding;
    size_t block_rows;
    const size_t *blocks_before; /* each block row, and the end */
    halfk_sparse_size size;
};

/* Roughly what one stored block costs, in cycles. */
INLINE double block_cycles(const struct sparse_blocks *blocks) {
    double height = (double)blocks->height, width = (double)blocks->width;
    enum block_shape shape = shape_of(blocks);
    if (shape == BLOCK_OF_ANY_SHAPE) return height * (8 + width / 5);
    /* Large blocks multiply int16 in pairs. Small ones widen it, and multiply slowly. */
    double weights_a_cycle = blocks->type != HALFK_I16 ? 8 : shape < FIRST_SMALL_BLOCK ? 16 : 4;
    return 1 + height * width / weights_a_cycle;
}

#endif
