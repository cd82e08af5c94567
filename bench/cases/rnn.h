/* A recurrent layer: a case's data, and its peers. */
#ifndef BENCH_CASES_RNN_H
#define BENCH_CASES_RNN_H

#include "harness/peers.h"
#include "harness/race.h"

/* It runs forward, with a bias, no initial state and no lengths. A GRU has linear_before_reset. */
typedef struct {
    halfk_rnn_source source; /* in fp32 */
    size_t steps, batch;
    const void *input; /* of the activations' type */
    contender shared;  /* the fields that every contender has in common */
} rnn_problem;

void enter_onednn_rnn(const rnn_problem *p);

#endif
