#include "cases/dot.h"

#include <mkl.h>

static void run_sdot(void *context) {
    dot_call *call = context;
    call->sum = cblas_sdot((MKL_INT)call->count, call->a, 1, call->b, 1);
}

void enter_mkl_dot(const dot_problem *p) { enter_mkl(dot_contender(p, "MKL sdot", PEER, run_sdot)); }
