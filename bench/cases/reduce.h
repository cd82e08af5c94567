/* A reduction: a case's data, and its peers. */
#ifndef BENCH_CASES_REDUCE_H
#define BENCH_CASES_REDUCE_H

#include "harness/peers.h"
#include "harness/race.h"

typedef struct {
    halfk_reduce_args args;
    contender shared; /* the fields that every contender has in common */
} reduce_problem;

/* It finds no index. */
void enter_onednn_reduce(const reduce_problem *p);

#endif
