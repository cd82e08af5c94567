/* Softmax, the norms and rotary embedding: a case's data, and its peers. */
#ifndef BENCH_CASES_ROWS_H
#define BENCH_CASES_ROWS_H

#include "harness/peers.h"
#include "harness/race.h"

typedef enum { SOFTMAX, LOG_SOFTMAX, LAYER_NORM, RMS_NORM, ROPE } row_operation;

#define NORM_EPSILON 1e-5F

typedef struct {
    row_operation operation;
    size_t rows, columns;
    halfk_type type; /* of the input, the weights and the tables */
    const void *input;
    const void *gain, *bias; /* of the norms; only layer norm has a bias */
    contender shared;        /* the fields that every contender has in common */
} rows_problem;

void enter_onednn_rows(const rows_problem *p);

#endif
