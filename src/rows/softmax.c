#include "rows.h"
#include "runtime/scheduler.h"

#include <math.h>

halfk_status halfk_run_softmax(const char *call, const struct softmax_problem *problem,
                               const halfk_threadpool *threads) {
    const halfk_softmax_args *args = &problem->args;
    struct row_job job = {halfk_softmax_choices, problem, args->rows, 30 + 0.7 * (double)args->columns,
                          softmax_scratch_floats(args)};
    return halfk_run_rows(call, &job, threads);
}

halfk_status halfk_softmax(const halfk_softmax_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (args->rows == 0 || args->columns == 0) return HALFK_OK;

    struct softmax_problem problem = {*args, .sink = -INFINITY};
    struct named_size rows = {"rows", args->rows}, columns = {"columns", args->columns};
    struct named_matrix input = {
        "input", "input_ld", "input_type", args->input, &problem.args.input_ld, args->input_type};
    struct named_matrix output = {
        "output", "output_ld", "output_type", args->output, &problem.args.output_ld, args->output_type};
    TRY(halfk_check_matrix_of_rows(call, rows, columns, input));
    TRY(halfk_check_matrix_of_rows(call, rows, columns, output));
    TRY(halfk_check_shared_rows(call, args->rows, output, input));
    return halfk_run_softmax(call, &problem, threads);
}
