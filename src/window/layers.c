/* The public depthwise and pooling calls: their checks, and their choice of kernel. */
#include "rows.h"
#include "runtime/checks.h"
#include "runtime/dispatch.h"
#include "runtime/scheduler.h"

static bool is_empty(halfk_shape shape) { return shape.batch == 0 || shape.channels == 0; }

/* Fills in what depthwise and pooling share. */
static halfk_status check_images(const char *call, const halfk_pool_args *args, size_t multiplier,
                                 struct window_call *window) {
    *window = (struct window_call){
        .input = args->input,
        .multiplier = multiplier,
        .count_include_pad = args->count_include_pad,
        .output = {.c = args->output, .ldc = args->shape.channels * multiplier, .alpha = 1}};
    TRY(halfk_check_geometry(call, args->shape, &args->window, &window->geometry));
    if (args->shape.height > 0 && args->shape.width > 0) TRY(check_pointer(call, "input", args->input));
    return check_pointer(call, "output", args->output);
}

halfk_status halfk_depthwise(const halfk_depthwise_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (is_empty(args->shape)) return HALFK_OK;

    struct window_call window;
    size_t multiplier = or_default(args->multiplier, 1);
    halfk_pool_args images = {args->input, args->shape, args->window, .output = args->output};
    TRY(check_images(call, &images, multiplier, &window));
    halfk_shape filter = {1, args->window.height, args->window.width, args->shape.channels};
    TRY(halfk_check_tensor_size(call, "the output", window.geometry.output, multiplier));
    TRY(halfk_check_tensor_size(call, "the filter", filter, multiplier));
    TRY(check_pointer(call, "filter", args->filter));
    if (args->bias) TRY(check_float_type(call, "bias_type", args->bias_type));
    TRY(halfk_check_activation(call, args->activation));
    TRY(check_enum(call, "precision", (int)args->precision, HALFK_FAST));

    const struct kernels *kernels = halfk_kernels();
    bool sums_in_fp16 = args->precision == HALFK_FAST && kernels->half_depthwise && multiplier == 1 &&
                        filter.height * filter.width <= HALF_RUN;
    window.kernel = sums_in_fp16 ? kernels->half_depthwise : kernels->depthwise;
    window.filter = args->filter;
    window.output.bias = args->bias;
    window.output.bias_type = args->bias_type;
    window.output.activation = args->activation;
    return halfk_run_window_rows(call, &window, threads);
}

static halfk_status pool(const char *call, const struct window_kernels *kernels, const halfk_pool_args *args,
                         const halfk_threadpool *threads) {
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (is_empty(args->shape)) return HALFK_OK;
    struct window_call window;
    TRY(check_images(call, args, 1, &window));
    window.kernel = kernels->row;
    return halfk_run_window_rows(call, &window, threads);
}

halfk_status halfk_max_pool(const halfk_pool_args *args, const halfk_threadpool *threads) {
    return pool(__func__, halfk_kernels()->max_pool, args, threads);
}

halfk_status halfk_avg_pool(const halfk_pool_args *args, const halfk_threadpool *threads) {
    return pool(__func__, halfk_kernels()->avg_pool, args, threads);
}
