/* Depthwise convolution after its checks, for halfk_depthwise and for convolutions of one channel a group. */
#ifndef HALFK_WINDOW_DEPTHWISE_H
#define HALFK_WINDOW_DEPTHWISE_H

#include "geometry.h"

struct depthwise_problem {
    struct target target; /* with the precision, it decides the kernels */
    halfk_precision precision;
    struct geometry geometry; /* from halfk_check_geometry, and not empty */
    size_t multiplier;        /* at least 1 */
    const void *input;
    size_t input_ld;                    /* elements between pixels */
    const void *filter;                 /* [window height][window width][channels * multiplier] */
    halfk_type input_type, filter_type; /* F16 or F32; the filter and the bias may be BF16 too */
    /* A matrix with a row for each pixel. The residual has c's type, and may be c; alpha is 1. */
    struct epilogue output;
};

/* Fails only for want of memory, and then writes nothing. */
halfk_status halfk_run_depthwise(const char *call, const struct depthwise_problem *problem,
                                 const halfk_threadpool *threads);

#endif
