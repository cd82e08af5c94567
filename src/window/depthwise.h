/* Depthwise convolution after its checks, for halfk_depthwise and for convolutions of one channel a group. */
#ifndef HALFK_WINDOW_DEPTHWISE_H
#define HALFK_WINDOW_DEPTHWISE_H

#include "geometry.h"

struct depthwise_problem {
    struct target target; /* with the precision, it decides the kernels */
    halfk_precision precision;
    struct geometry geometry; /* from halfk_check_geometry, and not empty */
    size_t multiplier;        /* at least 1 */
    const halfk_f16 *input;
    size_t input_ld;         /* elements between pixels */
    const halfk_f16 *filter; /* [window height][window width][channels * multiplier] */
    /* A matrix with a row for each pixel. c and the residual are F16, and may be the same; alpha is 1. */
    struct epilogue output;
};

/* Fails only for want of memory, and then writes nothing. */
halfk_status halfk_run_depthwise(const char *call, const struct depthwise_problem *problem,
                                 const halfk_threadpool *threads);

#endif
