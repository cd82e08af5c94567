/* Max and average pooling after their checks. */
#ifndef HALFK_WINDOW_POOL_H
#define HALFK_WINDOW_POOL_H

#include "regions.h"

/* These fail only for want of memory, and then write nothing. */
halfk_status halfk_run_pooling(const char *call, const struct pool_problem *problem,
                               const struct pool_kernels *kernels, const halfk_threadpool *threads);
halfk_status halfk_run_global_pooling(const char *call, const struct pool_problem *problem,
                                      const struct pool_kernels *kernels, const halfk_threadpool *threads);

/* Whether the window is the whole image, and a kernel alone would leave lanes or threads idle. */
bool halfk_suits_global_pooling(const struct pool_problem *problem, const struct pool_kernels *kernels);

enum { POOL_SLACK = 32 }; /* elements, which any vector holds at most */

/* A maximum is one of its inputs, so its partial results keep their type. */
INLINE halfk_type partial_type(const struct pool_problem *p, const struct pool_kernels *kernels) {
    return kernels->averages ? HALFK_F32 : p->input_type;
}

INLINE bool keeps_halves(const struct pool_kernels *kernels, halfk_type from, halfk_type to) {
    return kernels->halves && from == HALFK_F16 && to == HALFK_F16;
}

INLINE pool_kernel *pass_kernel(const struct pool_kernels *kernels, halfk_type from, halfk_type to) {
    return keeps_halves(kernels, from, to) ? kernels->halves : kernels->floats[from];
}

INLINE size_t pass_lanes(const struct pool_kernels *kernels, halfk_type from, halfk_type to) {
    return keeps_halves(kernels, from, to) ? 2 * kernels->lanes : kernels->lanes;
}

/* A kernel's inner loop is across, unless that has one tap. */
INLINE struct pool_grid grid_of(size_t offset, size_t rows, size_t row_step, size_t columns,
                                size_t column_step) {
    return columns == 1
               ? (struct pool_grid){(ptrdiff_t)offset, rows > 0, 0, rows, row_step}
               : (struct pool_grid){(ptrdiff_t)offset, columns ? rows : 0, row_step, columns, column_step};
}

/* Gives each output one window of these taps. */
INLINE void set_window(struct pool_block *block, size_t rows, size_t row_step, size_t columns,
                       size_t column_step) {
    block->shared.rows = block->shared.columns = 0;
    block->shared.offset = 0;
    block->own[0] = grid_of(0, rows, row_step, columns, column_step);
    block->reach = rows && columns ? (rows - 1) * row_step + (columns - 1) * column_step : 0;
    block->second_output = 0;
}

#endif
