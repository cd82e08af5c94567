/* Groups of one input channel go to the depthwise kernels, whose filter is HWIO already. */
#include "window/depthwise.h"
#include "conv.h"

#include <string.h>

/* A single channel in all is a stem, and a matrix product. */
static bool plan(halfk_conv *conv) { return conv->inputs == 1 && conv->groups > 1; }

static halfk_status pack(const char *call, halfk_conv *conv, const halfk_f16 *filter) {
    size_t count = conv_taps(conv) * conv->groups * conv->outputs;
    conv->weights = halfk_conv_allocate(call, count, sizeof *filter);
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    memcpy(conv->weights, filter, count * sizeof *filter);
    return HALFK_OK;
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const halfk_conv *conv = call->conv;
    const struct depthwise_problem problem = {.target = conv->target,
                                              .precision = conv->precision,
                                              .geometry = call->geometry,
                                              .multiplier = conv->outputs,
                                              .input = call->input,
                                              .input_ld = call->input_ld,
                                              .filter = conv->weights,
                                              .output = call->output};
    return halfk_run_depthwise(call->name, &problem, threads);
}

const struct conv_algorithm halfk_conv_depthwise = {plan, pack, run};
