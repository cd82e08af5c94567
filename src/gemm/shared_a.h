/* One product on many tasks, which pack all of A together first, and so do not each pack the same rows. */
#ifndef HALFK_GEMM_SHARED_A_H
#define HALFK_GEMM_SHARED_A_H

#include "plan.h"

/* The pool has parallel_for. */
halfk_status halfk_run_with_shared_a(const char *call, const struct gemm_plan *plan,
                                     const halfk_gemm_args *args, size_t tasks,
                                     const halfk_threadpool *threads);

#endif
