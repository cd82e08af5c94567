/* The public depthwise and pooling calls: their checks. */
#include "base/checks.h"
#include "depthwise.h"
#include "geometry.h"
#include "pool.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"

static bool is_empty(halfk_shape shape) { return shape.batch == 0 || shape.channels == 0; }

static halfk_status check_image(const char *call, const char *name, const void *data, halfk_shape shape,
                                size_t multiplier, halfk_type type) {
    if (shape.height > 0 && shape.width > 0) TRY(check_pointer(call, name, data));
    return check_tensor_size(call, name, shape, multiplier, type);
}

static halfk_status check_types(const char *call, halfk_type input_type, halfk_type output_type) {
    TRY(check_float_type(call, "input_type", input_type));
    return check_float_type(call, "output_type", output_type);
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
                                        .input_type = args->input_type,
                                        .filter_type = args->filter_type,
                                        .output = {.c = args->output,
                                                   .ldc = args->shape.channels * multiplier,
                                                   .c_type = args->output_type,
                                                   .alpha = 1,
                                                   .bias = args->bias,
                                                   .bias_type = args->bias_type,
                                                   .activation = args->activation}};
    TRY(halfk_check_geometry(call, args->shape, &args->window, &problem.geometry));
    TRY(check_types(call, args->input_type, args->output_type));
    TRY(check_weight_type(call, "filter_type", args->filter_type));
    const halfk_shape filter = {1, args->window.height, args->window.width, args->shape.channels};
    TRY(check_image(call, "input", args->input, args->shape, 1, args->input_type));
    TRY(check_image(call, "output", args->output, problem.geometry.output, multiplier, args->output_type));
    TRY(check_image(call, "filter", args->filter, filter, multiplier, args->filter_type));
    if (args->bias) TRY(check_weight_type(call, "bias_type", args->bias_type));
    TRY(halfk_check_activation(call, args->activation));
    TRY(check_enum(call, "precision", (int)args->precision, HALFK_NORMWISE));
    if (!problem.input) problem.input = args->filter; /* it has no pixels, but NULL takes no offset */
    return halfk_run_depthwise(call, &problem, threads);
}

static const struct pool_kernels *pool_kernels_for(struct target target, const struct kernel_choice *choices,
                                                   const struct pool_problem *problem) {
    const struct kernel_choice *choice = choose_kernel(target, choices);
    while (choice != target.forced && !((const struct pool_kernels *)choice->kernel)->suits(problem))
        choice = choose_kernel(target, choice + 1);
    return choice->kernel;
}

static halfk_status pool(const char *call, const struct kernel_choice *choices, const halfk_pool_args *args,
                         const halfk_threadpool *threads) {
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (is_empty(args->shape)) return HALFK_OK;
    const struct target target = halfk_target();
    struct pool_problem problem = {.tuning = target.tuning,
                                   .input = args->input,
                                   .output = args->output,
                                   .input_type = args->input_type,
                                   .output_type = args->output_type,
                                   .count_include_pad = args->count_include_pad};
    TRY(halfk_check_geometry(call, args->shape, &args->window, &problem.geometry));
    TRY(check_types(call, args->input_type, args->output_type));
    TRY(check_image(call, "input", args->input, args->shape, 1, args->input_type));
    TRY(check_image(call, "output", args->output, problem.geometry.output, 1, args->output_type));
    /* An input with no pixels may be NULL. It is never read, so any pointer will do. */
    if (!problem.input) problem.input = problem.output;
    return halfk_run_pooling(call, &problem, pool_kernels_for(target, choices, &problem), threads);
}

halfk_status halfk_max_pool(const halfk_pool_args *args, const halfk_threadpool *threads) {
    return pool(__func__, halfk_max_pool_choices, args, threads);
}

halfk_status halfk_avg_pool(const halfk_pool_args *args, const halfk_threadpool *threads) {
    return pool(__func__, halfk_avg_pool_choices, args, threads);
}
