/* The public depthwise and pooling calls: their checks, and their choice of kernel. */
#include "base/checks.h"
#include "depthwise.h"
#include "rows.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"

static bool is_empty(halfk_shape shape) { return shape.batch == 0 || shape.channels == 0; }

/* Works out the call's geometry, and checks what depthwise and pooling share. */
static halfk_status check_images(const char *call, halfk_shape shape, const halfk_window *window,
                                 struct window_call *layer) {
    TRY(halfk_check_geometry(call, shape, window, &layer->geometry));
    if (shape.height > 0 && shape.width > 0) TRY(check_pointer(call, "input", layer->input));
    return check_pointer(call, "output", layer->output.c);
}

halfk_status halfk_depthwise(const halfk_depthwise_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (is_empty(args->shape)) return HALFK_OK;

    size_t multiplier = or_default(args->multiplier, 1);
    struct window_call window = {.input = args->input,
                                 .filter = args->filter,
                                 .multiplier = multiplier,
                                 .output = {.c = args->output,
                                            .ldc = args->shape.channels * multiplier,
                                            .alpha = 1,
                                            .bias = args->bias,
                                            .bias_type = args->bias_type,
                                            .activation = args->activation}};
    TRY(check_images(call, args->shape, &args->window, &window));
    halfk_shape filter = {1, args->window.height, args->window.width, args->shape.channels};
    TRY(halfk_check_tensor_size(call, "the output", window.geometry.output, multiplier));
    TRY(halfk_check_tensor_size(call, "the filter", filter, multiplier));
    TRY(check_pointer(call, "filter", args->filter));
    if (args->bias) TRY(check_float_type(call, "bias_type", args->bias_type));
    TRY(halfk_check_activation(call, args->activation));
    TRY(check_enum(call, "precision", (int)args->precision, HALFK_NORMWISE));

    return halfk_run_depthwise(call,
                               &(struct depthwise_problem){halfk_target(), args->precision, window.geometry,
                                                           multiplier, args->input, args->shape.channels,
                                                           args->filter, window.output},
                               threads);
}

halfk_status halfk_run_depthwise(const char *call, const struct depthwise_problem *p,
                                 const halfk_threadpool *threads) {
    const struct geometry *g = &p->geometry;
    bool is_plain = p->multiplier == 1 && p->input_ld == g->input.channels &&
                    p->output.ldc == g->input.channels && !p->output.residual;
    const struct window_kernels *kernels = NULL;
    if (p->precision == HALFK_FAST && is_plain && g->down.taps * g->across.taps <= HALF_RUN)
        kernels = select_kernel(p->target, halfk_half_depthwise_choices);
    if (!kernels) kernels = select_kernel(p->target, halfk_depthwise_choices);
    struct window_call window = {kernels->row,  *g,    p->input,  p->filter,
                                 p->multiplier, false, p->output, p->input_ld};
    return halfk_run_window_rows(call, &window, threads);
}

static halfk_status pool(const char *call, const struct window_kernels *kernels, const halfk_pool_args *args,
                         const halfk_threadpool *threads) {
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (is_empty(args->shape)) return HALFK_OK;
    struct window_call window = {.kernel = kernels->row,
                                 .input = args->input,
                                 .multiplier = 1,
                                 .input_ld = args->shape.channels,
                                 .count_include_pad = args->count_include_pad,
                                 .output = {.c = args->output, .ldc = args->shape.channels}};
    TRY(check_images(call, args->shape, &args->window, &window));
    return halfk_run_window_rows(call, &window, threads);
}

halfk_status halfk_max_pool(const halfk_pool_args *args, const halfk_threadpool *threads) {
    return pool(__func__, select_kernel(halfk_target(), halfk_max_pool_choices), args, threads);
}

halfk_status halfk_avg_pool(const halfk_pool_args *args, const halfk_threadpool *threads) {
    return pool(__func__, select_kernel(halfk_target(), halfk_avg_pool_choices), args, threads);
}
