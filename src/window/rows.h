/* Runs a window kernel over every row of the output, on the pool. */
#ifndef HALFK_WINDOW_ROWS_H
#define HALFK_WINDOW_ROWS_H

#include "geometry.h"

struct window_call {
    window_row_kernel *kernel;
    struct geometry geometry;
    const halfk_f16 *input, *filter; /* pooling has no filter */
    size_t multiplier;
    bool count_include_pad;
    struct epilogue output;
    size_t input_ld;
};

/* It may change the geometry into another of the same memory. */
halfk_status halfk_run_window_rows(const char *call, struct window_call *window,
                                   const halfk_threadpool *threads);

#endif
