/* A tile of C by a method: for each range of k, it packs the tile's rows of A, and multiplies them by B. */
#ifndef HALFK_GEMM_BLOCKS_H
#define HALFK_GEMM_BLOCKS_H

#include "plan.h"

/* `problem` is like the plan's. With no epilogue, the tile's sums are left at plan->sums in the scratch. */
void halfk_multiply_blocks(const struct gemm_plan *plan, const struct gemm_problem *problem, halfk_tile tile,
                           const struct epilogue *epilogue, char *scratch);

#endif
