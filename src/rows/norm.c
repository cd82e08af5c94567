#include "rows.h"
#include "runtime/scheduler.h"

#include <math.h>

static halfk_status check_matrices(const char *call, halfk_norm_args *args) {
    enum { INPUT, RESIDUAL, OUTPUT, SUM };
    const struct named_matrix matrices[] = {
        [INPUT] = {"input", "input_ld", "input_type", args->input, &args->input_ld, args->input_type},
        [RESIDUAL] = {"residual", "residual_ld", "input_type", args->residual, &args->residual_ld,
                      args->input_type},
        [OUTPUT] = {"output", "output_ld", "output_type", args->output, &args->output_ld, args->output_type},
        [SUM] = {"sum", "sum_ld", "input_type", args->sum, &args->sum_ld, args->input_type}};
    struct named_size rows = {"rows", args->rows}, columns = {"columns", args->columns};
    for (size_t i = 0; i < COUNT_OF(matrices); i++) {
        if (!matrices[i].data && (i == RESIDUAL || i == SUM)) continue;
        TRY(halfk_check_matrix_of_rows(call, rows, columns, matrices[i]));
        if (i < OUTPUT) continue;
        TRY(halfk_check_shared_rows(call, args->rows, matrices[i], matrices[INPUT]));
        TRY(halfk_check_shared_rows(call, args->rows, matrices[i], matrices[RESIDUAL]));
    }
    return args->sum == args->output ? INVALID(call, "sum and output are the same buffer") : HALFK_OK;
}

static halfk_status normalise(const char *call, const halfk_norm_args *args, bool centres,
                              const halfk_threadpool *threads) {
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (args->rows == 0 || args->columns == 0) return HALFK_OK;

    struct norm_problem problem = {*args, centres};
    TRY(check_matrices(call, &problem.args));
    if (args->gain || args->bias) TRY(check_weight_type(call, "weight_type", args->weight_type));
    if (!isfinite(args->epsilon) || args->epsilon < 0)
        return INVALID(call, "epsilon (%g) is negative or not finite", args->epsilon);
    if (args->epsilon == 0) problem.args.epsilon = 1e-5f;

    struct row_job job = {halfk_norm_choices, &problem, args->rows, 30 + 0.5 * (double)args->columns,
                          widened_weights(args)};
    return halfk_run_rows(call, &job, threads);
}

halfk_status halfk_layer_norm(const halfk_norm_args *args, const halfk_threadpool *threads) {
    return normalise(__func__, args, true, threads);
}

halfk_status halfk_rms_norm(const halfk_norm_args *args, const halfk_threadpool *threads) {
    return normalise(__func__, args, false, threads);
}
