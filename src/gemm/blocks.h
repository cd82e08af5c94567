/* A tile of C by a method: for each range of k, it packs the tile's rows of A, and multiplies them by B. */
#ifndef HALFK_GEMM_BLOCKS_H
#define HALFK_GEMM_BLOCKS_H

#include "plan.h"

/* `a` and `b` are the data of the plan's problem. With no epilogue, the tile's sums are left at plan->sums in
 * the scratch. */
void halfk_multiply_blocks(const struct gemm_plan *plan, const void *a, const void *b, const halfk_tile *tile,
                           const struct epilogue *epilogue, char *scratch);

#endif
