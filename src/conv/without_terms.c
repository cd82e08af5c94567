/* A convolution of no channels, whose outputs are the epilogue of zero. */
#include "conv.h"
#include "runtime/scheduler.h"

static bool plan(halfk_conv *conv) { return conv->inputs == 0 || conv->outputs == 0; }

static void finish_zeros(const void *context, struct claims *claims, void *scratch) {
    static const float zeros[SUMS_STEP];
    const struct conv_call *call = context;
    size_t channels = call->conv->groups * call->conv->outputs;
    (void)scratch;
    for (size_t strip; claim_tile(claims, &strip);) {
        size_t first = strip * SUMS_STEP;
        halfk_tile tile = {0, first, output_pixels(call), smaller(SUMS_STEP, channels - first)};
        select_finish(call->conv->target)(&call->output, zeros, 0, tile);
    }
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    size_t strips = divide_up(call->conv->groups * call->conv->outputs, SUMS_STEP);
    return halfk_run_job(call->name, &(struct job){strips, 1, 0, finish_zeros, call}, threads);
}

const struct conv_algorithm halfk_conv_without_terms = {.plan = plan, .run = run};
