/* For the methods whose sums reach the epilogue through memory, a *square* of the block at a time. A square's
 * place is within the block's tile. */
#ifndef HALFK_GEMM_SQUARES_H
#define HALFK_GEMM_SQUARES_H

#include "cursor.h"

enum { MOST_SQUARE_COLUMNS = 4 * PANEL };

/* A square's products are added to `before`, and go to `after`. Those may be the same. */
struct square_sums {
    struct saved_sums before, after;
};

/* `room` is for the sums on their way to the epilogue. */
INLINE struct square_sums sums_of_square(const struct gemm_block *block, halfk_tile square,
                                         struct saved_sums room) {
    static const float zeros[MOST_SQUARE_COLUMNS];
    struct square_sums sums = {{(float *)zeros, 0}, room};
    if (block->resumes || !block->epilogue) {
        struct saved_sums blocks = {block->sums + square.row * block->sums_stride + square.column,
                                    block->sums_stride};
        if (block->resumes) sums.before = blocks;
        if (!block->epilogue) sums.after = blocks;
    }
    return sums;
}

INLINE halfk_tile place_in_c(const struct gemm_block *block, halfk_tile square) {
    return (halfk_tile){block->tile.row + square.row, block->tile.column + square.column, square.rows,
                        square.columns};
}

INLINE void finish_square(const struct gemm_block *block, halfk_tile square, struct saved_sums sums) {
    if (block->epilogue)
        KERNEL_OF(BASE_SET, finish)(block->epilogue, sums.data, sums.stride, place_in_c(block, square));
}

/* Starting a matrix unit takes as long as thousands of products. */
INLINE bool has_products(const struct gemm_shape *shape, double least) {
    return (double)shape->m * (double)shape->n * (double)shape->k >= least;
}

#endif
