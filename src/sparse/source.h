/* A caller's dense or BSR matrix: its checks, and a walk over its blocks. */
#ifndef HALFK_SPARSE_SOURCE_H
#define HALFK_SPARSE_SOURCE_H

#include "common.h"

/* Checks the sizes and every index. */
halfk_status halfk_check_source(const char *call, const halfk_sparse_source *source);

struct source_block {
    size_t first_column;
    size_t rows, columns; /* that lie inside the matrix */
    const void *values;
    size_t stride;
};

/* Finds the next block of a block row, or returns false. `position` starts at 0. */
bool halfk_next_source_block(const halfk_sparse_source *source, size_t block_row, size_t *position,
                             struct source_block *block);

#endif
