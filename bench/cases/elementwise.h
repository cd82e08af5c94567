/* Elementwise operations on a matrix: a case's data, and its peers. */
#ifndef BENCH_CASES_ELEMENTWISE_H
#define BENCH_CASES_ELEMENTWISE_H

#include "harness/peers.h"
#include "harness/race.h"

typedef struct {
    const char *name;
    halfk_operation operation;
    halfk_activation_kind activation;
    bool b_has_rows, b_has_columns; /* b is broadcast along the others */
    bool transposes;                /* a is stored as columns x rows */
    bool needs_positive;
} elementwise_kind;

typedef struct {
    elementwise_kind kind;
    size_t rows, columns, b_rows, b_columns;
    halfk_type type;
    const void *a, *b;
    contender shared; /* the fields that every contender has in common */
} elementwise_problem;

void enter_onednn_elementwise(const elementwise_problem *p);

#endif
