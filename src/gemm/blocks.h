/* A tile of C by a method: for each range of k, it packs the tile's rows of A, and multiplies them by B. */
#ifndef HALFK_GEMM_BLOCKS_H
#define HALFK_GEMM_BLOCKS_H

#include "plan.h"

/* The data of a plan's problem. */
struct gemm_data {
    const void *a, *b, *lifts;
    const struct packed_rows *packed_a; /* all of it, if the tasks have packed it together; or else NULL */
};

/* Packs some rows over one range of k, into their place in all of packed A. */
void halfk_pack_part_of_a(const struct gemm_plan *plan, const struct gemm_data *data, struct range rows,
                          size_t range, struct packed_rows *whole, char *scratch);

/* With no epilogue, the tile's sums are left at plan->sums in
 * the scratch. */
void halfk_multiply_blocks(const struct gemm_plan *plan, const struct gemm_data *data, const halfk_tile *tile,
                           const struct epilogue *epilogue, char *scratch);

#endif
