/* Depthwise convolution and pooling over a table of pointers. They run on the calling thread, and the table
 * is checked and not empty. */
#ifndef HALFK_WINDOW_TABLES_H
#define HALFK_WINDOW_TABLES_H

#include "platform/float_modes.h"
#include "window/contract.h"

/* It may change `output`. */
INLINE void run_depthwise_table(struct target target, const struct window_table *table,
                                struct epilogue *output) {
    const struct depthwise_table_kernels *kernels = select_kernel(target, halfk_depthwise_table_choices);
    kernels->table(table, output);
}

INLINE void run_pool_table(struct target target, bool averages, const struct window_table *table,
                           halfk_f16 *output, size_t channels) {
    const struct pool_kernels *kernels =
        select_kernel(target, averages ? halfk_avg_pool_choices : halfk_max_pool_choices);
    bool flushed_halves = pause_half_flushing();
    kernels->table(table, output, channels);
    resume_half_flushing(flushed_halves);
}

#endif
