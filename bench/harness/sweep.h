/* --mode sweep: less work must never take longer than more. Each dimension of a shape runs from 1 to twice
 * its size, and a size that takes over 1.15 times as long as a larger one is a cliff. A sweep times only the
 * subject, and checks no results.
 *
 *     begin_report("gemm", figures);
 *     for (each shape) sweep(shape, run_shape, &setup);
 *     return finish_report();
 */
#ifndef BENCH_SWEEP_H
#define BENCH_SWEEP_H

#include "options.h"
#include "report.h"

/* Runs one row, from begin_row to finish_row. It passes over a shape that `kind` rules out. Its calls nest,
 * so it must keep its contenders' data out of static storage. */
typedef void shape_runner(const char *shape, const void *kind);

/* Writes a row for each dimension. */
void sweep(const char *shape, shape_runner *run_shape, const void *kind);

/* That under --mode sweep, and otherwise the shape's own row. */
static inline void run_or_sweep(const char *shape, shape_runner *run_shape, const void *kind) {
    if (options.sweep)
        sweep(shape, run_shape, kind);
    else
        run_shape(shape, kind);
}

#endif
