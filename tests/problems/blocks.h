/* A random block-sparse matrix with its vectors, and their exact product. */
#ifndef HALFK_TESTS_BLOCKS_H
#define HALFK_TESTS_BLOCKS_H

#include "sparse.h"

struct blocks {
    struct sparse_case spec;
    size_t block_rows, block_columns, count;
    int32_t *row_starts, *indices;
    const struct tensor *values; /* a row for each block */
    const struct tensor *x, *bias;
    const struct tensor *y; /* a row for each replica */
};

struct blocks add_blocks(struct problem *problem, struct sparse_case spec);

/* Every replica of y is right. `finish` makes an integer y of the wrapped and activated sum. */
void expect_right_y(const struct problem *problem, const struct blocks *blocks,
                    int64_t (*finish)(int32_t sum, unsigned shift, halfk_type y_type));

#endif
