/* Max and average pooling after their checks. */
#ifndef HALFK_WINDOW_POOL_H
#define HALFK_WINDOW_POOL_H

#include "regions.h"

/* These fail only for want of memory, and then write nothing. */
halfk_status halfk_run_pooling(const char *call, const struct pool_problem *problem,
                               const struct pool_kernels *kernels, const halfk_threadpool *threads);
halfk_status halfk_run_global_pooling(const char *call, const struct pool_problem *problem,
                                      const struct pool_passes *kernels, const halfk_threadpool *threads);

/* Whether the window is the whole image, and a kernel alone would leave lanes or threads idle. */
bool halfk_suits_global_pooling(const struct pool_problem *problem, const struct pool_passes *kernels);

enum { POOL_SLACK = 64 }; /* zeros after the partial results, so that a second pass can read whole vectors */

#endif
