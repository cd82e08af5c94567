/* A block-sparse matvec: drawing a matrix, and turning it into BSR arrays of each type. */
#ifndef BENCH_CASES_SPARSE_H
#define BENCH_CASES_SPARSE_H

#include "harness/peers.h"
#include "harness/race.h"

typedef struct {
    size_t rows, columns, block_height, block_width;
} sparse_shape;

typedef struct {
    halfk_sparse_source matrix; /* BSR */
    size_t block_rows, block_columns, blocks;
    const void *x; /* padded with zeros to whole blocks */
    halfk_type x_type, y_type;
    const reference *expected;
} sparse_problem;

/* A dense row-major matrix with that share of its blocks empty. Even rows hold the same number each. */
float *random_sparse_matrix(sparse_shape shape, double sparsity, bool even);

/* x is int16 for int16 weights, and else fp16 or f32. */
sparse_problem make_sparse_problem(sparse_shape shape, const float *dense, halfk_type type, bool half_x);

/* The fields that every contender for the problem shares. *y is room for its result, in whole blocks. */
contender sparse_contender(const sparse_problem *problem, const char *name, contender_role role, void **y);

void enter_sparse_loop(const sparse_problem *p);
void enter_mkl_sparse(const sparse_problem *p);

/* For f32 or int16, with an x of the same type. */
static inline void enter_sparse_peers(const sparse_problem *problem) {
    enter_sparse_loop(problem);
    if (problem->matrix.type == HALFK_F32) WITH_MKL(enter_mkl_sparse(problem));
}

#endif
