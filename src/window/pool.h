/* Max and average pooling after their checks. */
#ifndef HALFK_WINDOW_POOL_H
#define HALFK_WINDOW_POOL_H

#include "regions.h"

struct pool_problem {
    const struct pool_passes *kernels;
    struct geometry geometry; /* not empty */
    const void *input;
    void *output;
    halfk_type input_type, output_type;
    bool count_include_pad;
    bool costly_conversions; /* the tuning's */
};

const struct pool_passes *halfk_pool_kernels_for(struct target target, const struct kernel_choice *choices,
                                                 const struct pool_problem *problem);

/* These fail only for want of memory, and then write nothing. */
halfk_status halfk_run_pooling(const char *call, const struct pool_problem *problem,
                               const halfk_threadpool *threads);
halfk_status halfk_run_global_pooling(const char *call, const struct pool_problem *problem,
                                      const halfk_threadpool *threads);

/* Whether the window is the whole image, and a kernel alone would leave lanes or threads idle. */
bool halfk_suits_global_pooling(const struct pool_problem *problem);

#define CYCLES_TO_POOL_A_TAP (1.0 / 16)

enum { POOL_SLACK = 64 }; /* zeros after the partial results, so that a second pass can read whole vectors */

#endif
