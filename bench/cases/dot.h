/* A dot product, which halfk and the peers all call alike. */
#ifndef BENCH_CASES_DOT_H
#define BENCH_CASES_DOT_H

#include "harness/peers.h"
#include "harness/race.h"

typedef struct {
    size_t count;
    const float *a, *b; /* exact in fp16 too */
    const reference *expected;
} dot_problem;

typedef struct {
    const void *a, *b;
    size_t count;
    float sum;
} dot_call;

/* A contender whose `run` is given a dot_call on the problem's floats. */
static inline contender dot_contender(const dot_problem *problem, const char *name, contender_role role,
                                      void (*run)(void *call)) {
    dot_call *call = duplicate(&(dot_call){problem->a, problem->b, problem->count, 0}, sizeof *call);
    return (contender){.name = name,
                       .role = role,
                       .run = run,
                       .context = call,
                       .work = 1,
                       .expected = problem->expected,
                       .result = &call->sum,
                       .result_type = HALFK_F32};
}

void enter_mkl_dot(const dot_problem *p);

static inline void enter_dot_peers(const dot_problem *problem) { WITH_MKL(enter_mkl_dot(problem)); }

#endif
