/* How one product is cut up. The method and the depth decide each output's arithmetic, so they never depend
 * on the number of tasks. */
#ifndef HALFK_GEMM_PLAN_H
#define HALFK_GEMM_PLAN_H

#include "gemm/contract.h"

enum b_source {
    B_PACKED,
    B_IN_PLACE, /* but for a ragged last step of columns */
    B_STAGED    /* packed a few strips at a time */
};

enum { STAGED_COLUMNS = 96 };

/* An A that is F32 or transposed is first made row-major fp16, this many rows at a time. */
INLINE size_t staged_rows(const struct gemm_method *method) { return 4 * method->row_step; }

struct gemm_plan {
    const struct gemm_method *method;
    enum b_source b_source;
    size_t cache_bytes;
    size_t depth; /* of each range of k but the last */
    /* C has row_parts x column_parts tiles, of whole steps of the method, and as even as those allow. */
    size_t row_parts, column_parts;
    /* Where each thing starts in a task's scratch memory. Packed A comes first. */
    size_t staged_a, staged_b, workspace, sums, scratch_bytes;
    size_t sums_stride;
};

const struct gemm_method *halfk_choose_method(const struct kernels *kernels, const halfk_gemm_args *args);

/* About how long a tile of this size takes, with its packing of A and its reading of B. */
double halfk_tile_cycles(const struct gemm_method *method, size_t rows, size_t columns, size_t k);

void halfk_plan_gemm(struct gemm_plan *plan, const struct kernels *kernels, const halfk_gemm_args *args,
                     size_t tasks);

INLINE size_t tiles_in(const struct gemm_plan *plan) { return plan->row_parts * plan->column_parts; }

halfk_tile halfk_planned_tile(const struct gemm_plan *plan, const halfk_gemm_args *args, size_t index);

#endif
