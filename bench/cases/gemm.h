/* A matrix product: its data and reference, and halfk as a contender for it. */
#ifndef BENCH_CASES_GEMM_H
#define BENCH_CASES_GEMM_H

#include "harness/peers.h"
#include "harness/race.h"

typedef struct {
    size_t m, n, k;
    const halfk_f16 *a, *b; /* row-major */
    const halfk_f16 *bias;  /* or NULL */
    halfk_activation activation;
    const reference *expected;
} gemm_problem;

/* How halfk is asked to solve it. */
typedef struct {
    halfk_layout layout; /* of B */
    halfk_precision precision;
    const halfk_threadpool *pool;
    halfk_type activation_type, weight_type; /* of A and C, and of B */
} gemm_setup;

/* Fills in random A and B where they are NULL, and the reference. */
gemm_problem complete_gemm(gemm_problem problem);

/* The fields that every contender for the problem shares. */
contender gemm_contender(const gemm_problem *problem, const char *name, contender_role role);

contender halfk_gemm_contender(const gemm_problem *problem, const char *name, contender_role role,
                               gemm_setup setup);

void enter_onednn_gemm(const gemm_problem *p);
void enter_mkl_gemm(const gemm_problem *p);
void enter_xnnpack_gemm(const gemm_problem *p);

static inline void enter_gemm_peers(const gemm_problem *problem) {
    WITH_ONEDNN(enter_onednn_gemm(problem));
    WITH_MKL(enter_mkl_gemm(problem));
    if (options.activation_type == HALFK_F16) WITH_XNNPACK(enter_xnnpack_gemm(problem));
}

#endif
