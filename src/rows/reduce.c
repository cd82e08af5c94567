#include "rows.h"
#include "runtime/scheduler.h"

enum { STRIP_STEP = 64, WIDEST_STRIP = 640 /* whose scratch fits on the stack */ };

static halfk_status check_reduction(const char *call, const halfk_reduce_args *args) {
    TRY(check_enum(call, "reduction", (int)args->reduction, HALFK_REDUCE_ARGMIN));
    TRY(check_float_type(call, "input_type", args->input_type));
    if (finds_index(args->reduction)) {
        if (args->output_type != HALFK_I64)
            return INVALID(call, "output_type (%d) is not HALFK_I64, as an index needs",
                           (int)args->output_type);
        if (args->length == 0) return INVALID(call, "length (0) leaves no index to find");
    } else {
        TRY(check_float_type(call, "output_type", args->output_type));
    }
    if (!fits_in_memory(args->outer, args->inner, size_of_any(args->output_type)) ||
        !fits_in_memory(args->outer * args->inner, args->length, size_of(args->input_type)))
        return INVALID(call, "the size overflows: outer is %zu, length is %zu, and inner is %zu", args->outer,
                       args->length, args->inner);
    if (finds_index(args->reduction)) TRY(check_limit(call, "length", args->length, INT32_MAX));
    if (args->length > 0) TRY(check_pointer(call, "input", args->input));
    TRY(check_pointer(call, "output", args->output));
    return args->output == args->input ? INVALID(call, "output is input") : HALFK_OK;
}

halfk_status halfk_reduce(const halfk_reduce_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (args->outer == 0 || args->inner == 0) return HALFK_OK;
    TRY(check_reduction(call, args));

    double cycles_each = 20 + 0.15 * (double)args->length * (double)args->inner + 0.5 * (double)args->inner;
    size_t tasks = halfk_tasks_for(threads, (double)args->outer * cycles_each);
    size_t strips = larger(divide_up(args->inner, WIDEST_STRIP), divide_up(tasks, args->outer));
    struct reduce_problem problem = {
        *args, .strip_columns = round_up_to_power(divide_up(args->inner, strips), STRIP_STEP)};
    problem.strips = divide_up(args->inner, problem.strip_columns);
    if (args->length == 0) problem.args.input = args->output; /* not read, but NULL takes no offset */
    struct row_job job = {halfk_reduce_choices, &problem, args->outer * problem.strips,
                          cycles_each / (double)problem.strips, reduce_scratch_floats(&problem)};
    return halfk_run_rows(call, &job, threads);
}
