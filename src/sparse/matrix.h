/* The inside of a halfk_sparse. It is one allocation, and the same for every kernel set. */
#ifndef HALFK_SPARSE_MATRIX_H
#define HALFK_SPARSE_MATRIX_H

#include "sparse/contract.h"

struct halfk_sparse {
    size_t rows, columns;
    /* Large blocks are stored as several of a tuned shape. Entries outside the matrix are zero. */
    struct sparse_blocks blocks;
    size_t block_rows;
    const size_t *blocks_before; /* each block row, and the end */
    halfk_sparse_size size;
};

#endif
