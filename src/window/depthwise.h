/* Depthwise convolution after its checks, for halfk_depthwise and for convolutions of one channel a group. */
#ifndef HALFK_WINDOW_DEPTHWISE_H
#define HALFK_WINDOW_DEPTHWISE_H

#include "window/contract.h"

/* Fails only for want of memory, and then writes nothing. */
halfk_status halfk_run_depthwise(const char *call, const struct depthwise_problem *problem,
                                 const halfk_threadpool *threads);

#endif
