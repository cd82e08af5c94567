/* Groups of one input channel go to the depthwise kernels, whose filter is HWIO already. */
#include "window/depthwise.h"
#include "conv.h"
#include "gemm/operands.h"

/* A single channel in all is a stem, and a matrix product. */
static bool plan(halfk_conv *conv) { return conv->inputs == 1 && conv->groups > 1 && conv_is_planar(conv); }

static halfk_status pack(const char *call, halfk_conv *conv, struct filter filter) {
    size_t count = conv_taps(conv) * conv->groups * conv->outputs;
    conv->depthwise_type = conv_rounds(conv) || filter.source_type == HALFK_F16 ? HALFK_F16 : HALFK_F32;
    conv->weights = halfk_conv_allocate(call, count, size_of(conv->depthwise_type));
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    halfk_copy_as_rows(conv->target, (halfk_matrix){filter.weights, 0, HALFK_F32, HALFK_ROW_MAJOR},
                       (halfk_tile){0, 0, 1, count}, conv->depthwise_type, conv->weights, 0);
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
                                              .input_type = call->input_type,
                                              .filter_type = conv->depthwise_type,
                                              .rounds_input =
                                                  conv_rounds(conv) && call->input_type == HALFK_F32,
                                              .output = call->output};
    return halfk_run_depthwise(call->name, &problem, threads);
}

const struct conv_algorithm halfk_conv_depthwise = {plan, NULL, pack, run};
