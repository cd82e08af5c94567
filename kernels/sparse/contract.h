/* The contracts of the block-sparse kernels. */
#ifndef HALFK_SPARSE_KERNELS_H
#define HALFK_SPARSE_KERNELS_H

#include "selection.h"

/* Row-major blocks, in block rows, from some block row on. This is Lyra's layout too. */
struct sparse_blocks {
    const void *values;
    const void *columns;   /* each block's column, counted in blocks: uint16_t, or int32_t if wide */
    const int32_t *counts; /* the blocks in each block row */
    size_t height, width;
    halfk_type type;
    bool wide_columns;
};

enum tuned_block { BLOCK_4X4, BLOCK_8X4, BLOCK_16X1, BLOCK_1X16, TUNED_BLOCKS };

/* TUNED_BLOCKS for any other shape. */
INLINE enum tuned_block tuned_block_of(size_t height, size_t width) {
    if (width == 4) return height == 4 ? BLOCK_4X4 : height == 8 ? BLOCK_8X4 : TUNED_BLOCKS;
    if (width == 1) return height == 16 ? BLOCK_16X1 : TUNED_BLOCKS;
    return width == 16 && height == 1 ? BLOCK_1X16 : TUNED_BLOCKS;
}

INLINE size_t column_of(const struct sparse_blocks *blocks, size_t block, bool wide) {
    return wide ? (size_t)((const int32_t *)blocks->columns)[block]
                : ((const uint16_t *)blocks->columns)[block];
}

/* Moves on by whole block rows, which hold `count` blocks. */
INLINE void skip_blocks(struct sparse_blocks *blocks, size_t block_rows, size_t count) {
    blocks->counts += block_rows;
    if (count == 0) return; /* a matrix without blocks may have NULL arrays */
    blocks->values = element_at(blocks->values, blocks->type, count * blocks->height * blocks->width);
    blocks->columns = element_at(blocks->columns, blocks->wide_columns ? HALFK_I32 : HALFK_I16, count);
}

struct sparse_x {
    const void *data;
    halfk_type type;
    size_t count;
};

/* Sums whole block rows of a tuned shape, and moves `blocks` past them. x is F32 for a floating matrix, and
 * covers whole blocks. Sums are float or int32_t. */
typedef void tuned_sparse_kernel(struct sparse_blocks *blocks, size_t block_rows, const void *x, void *sums);

/* Sums `rows` rows of the first block row, from `first_row`, for any shape and any x. */
typedef void general_sparse_kernel(const struct sparse_blocks *blocks, size_t first_row, size_t rows,
                                   struct sparse_x x, void *sums);

struct float_sparse_kernels {
    tuned_sparse_kernel *tuned;
    general_sparse_kernel *general;
};

/* y = (relu(sum + bias) >> shift), where the sum wraps. */
struct fixed_epilogue {
    void *y;
    halfk_type y_type;
    const int32_t *bias; /* or NULL */
    unsigned shift;
    bool relu;
    bool rounds_and_saturates; /* else the shift rounds down, and the store wraps */
};

struct fixed_sparse_kernels {
    tuned_sparse_kernel *tuned;
    general_sparse_kernel *general;
    /* Writes `rows` of y from `first_row`, whose sum comes first. It overwrites the sums. */
    void (*finish)(const struct fixed_epilogue *epilogue, int32_t *sums, size_t first_row, size_t rows);
};

extern const struct float_sparse_kernels BASE_KERNELS(float_sparse);
extern const struct fixed_sparse_kernels BASE_KERNELS(fixed_sparse), halfk_avx_vnni_fixed_sparse,
    halfk_avx512_vnni_fixed_sparse;
extern const struct kernel_choice halfk_float_sparse_choices[], halfk_fixed_sparse_choices[];

#endif
