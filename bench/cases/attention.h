/* Attention: a case's data, and its peers. */
#ifndef BENCH_CASES_ATTENTION_H
#define BENCH_CASES_ATTENTION_H

#include "harness/peers.h"
#include "harness/race.h"

typedef struct {
    halfk_attention_args args; /* contiguous, with a batch of 1, the default scale, and no mask */
    contender shared;          /* the fields that every contender has in common */
} attention_problem;

/* It has no causal form. */
void enter_onednn_attention(const attention_problem *p);

#endif
