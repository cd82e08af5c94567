/* The public depthwise and pooling calls: their checks. */
#include "base/checks.h"
#include "depthwise.h"
#include "pool.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"

static bool is_empty(halfk_shape shape) { return shape.batch == 0 || shape.channels == 0; }

static halfk_status check_images(const char *call, halfk_shape shape, const void *input, const void *output) {
    if (shape.height > 0 && shape.width > 0) TRY(check_pointer(call, "input", input));
    return check_pointer(call, "output", output);
}

halfk_status halfk_depthwise(const halfk_depthwise_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (is_empty(args->shape)) return HALFK_OK;

    size_t multiplier = or_default(args->multiplier, 1);
    struct depthwise_problem problem = {.target = halfk_target(),
                                        .precision = args->precision,
                                        .multiplier = multiplier,
                                        .input = args->input,
                                        .input_ld = args->shape.channels,
                                        .filter = args->filter,
                                        .output = {.c = args->output,
                                                   .ldc = args->shape.channels * multiplier,
                                                   .alpha = 1,
                                                   .bias = args->bias,
                                                   .bias_type = args->bias_type,
                                                   .activation = args->activation}};
    TRY(halfk_check_geometry(call, args->shape, &args->window, &problem.geometry));
    TRY(check_images(call, args->shape, args->input, args->output));
    halfk_shape filter = {1, args->window.height, args->window.width, args->shape.channels};
    TRY(halfk_check_tensor_size(call, "the output", problem.geometry.output, multiplier));
    TRY(halfk_check_tensor_size(call, "the filter", filter, multiplier));
    TRY(check_pointer(call, "filter", args->filter));
    if (args->bias) TRY(check_float_type(call, "bias_type", args->bias_type));
    TRY(halfk_check_activation(call, args->activation));
    TRY(check_enum(call, "precision", (int)args->precision, HALFK_NORMWISE));
    return halfk_run_depthwise(call, &problem, threads);
}

static halfk_status pool(const char *call, const struct kernel_choice *choices, const halfk_pool_args *args,
                         const halfk_threadpool *threads) {
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (is_empty(args->shape)) return HALFK_OK;
    struct pool_problem problem = {
        .input = args->input, .output = args->output, .count_include_pad = args->count_include_pad};
    TRY(halfk_check_geometry(call, args->shape, &args->window, &problem.geometry));
    TRY(check_images(call, args->shape, args->input, args->output));
    const struct target target = halfk_target();
    problem.costly_conversions = target.tuning->costly_conversions;
    problem.kernels = halfk_pool_kernels_for(target, choices, &problem.geometry);
    return halfk_run_pooling(call, &problem, threads);
}

halfk_status halfk_max_pool(const halfk_pool_args *args, const halfk_threadpool *threads) {
    return pool(__func__, halfk_max_pool_choices, args, threads);
}

halfk_status halfk_avg_pool(const halfk_pool_args *args, const halfk_threadpool *threads) {
    return pool(__func__, halfk_avg_pool_choices, args, threads);
}
