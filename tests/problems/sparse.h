/* Block-sparse matvecs, through halfk's calls and through Lyra's. */
#ifndef HALFK_TESTS_SPARSE_H
#define HALFK_TESTS_SPARSE_H

#include "problem.h"

enum sparse_form {
    SORTED_BSR,
    MESSY_BSR, /* unsorted, with duplicates */
    DENSE_SOURCE,
    SPARSE_FORMS
};

struct sparse_case {
    size_t rows, columns, block_height, block_width;
    halfk_type type, x_type, y_type;
    enum sparse_form form;
    size_t blocks_per_row; /* on average; rows are uneven */
    bool empty_rows;       /* the first, middle and last block rows hold no block */
    bool bias;
    halfk_activation activation;
    unsigned shift;
    size_t replicas;
    bool created_in_call; /* each call makes its own matrix, so that creation is what is tested */
    size_t start_row;     /* Lyra only: the block rows that come before these */
    struct setting setting;
};

/* The shapes that have kernels of their own, as {height, width}. */
extern const size_t tuned_blocks[9][2];

/* Draws everything but the geometry, the type and where the matrix is created. */
struct sparse_case draw_sparse_options(struct source *source, halfk_type type, size_t rows, size_t columns,
                                       const size_t block[2]);

struct problem *sparse_problem(struct sparse_case spec);

/* Rounds the sizes up to whole blocks, makes floats fp32, and takes any activation for ReLU. */
struct problem *lyra_problem(struct sparse_case spec);

#endif
