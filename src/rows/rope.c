#include "rows.h"
#include "runtime/scheduler.h"

halfk_status halfk_run_rope(const char *call, const halfk_rope_args *args, const halfk_threadpool *threads) {
    double cycles = (double)args->heads * (5 + 0.3 * (double)args->head_size);
    return halfk_run_rows(call, &(struct row_job){halfk_rope_choices, args, args->tokens, cycles, 0},
                          threads);
}

static halfk_status check_heads(const char *call, const halfk_rope_args *args) {
    if (!fits_in_memory(args->heads, args->head_size, sizeof(halfk_f16)))
        return INVALID(call, "the size overflows: heads is %zu, and head_size is %zu", args->heads,
                       args->head_size);
    if (args->rotary_size > args->head_size)
        return INVALID(call, "rotary_size (%zu) is above head_size (%zu)", args->rotary_size,
                       args->head_size);
    if (args->rotary_size % 2 != 0) return INVALID(call, "rotary_size (%zu) is odd", args->rotary_size);
    if (args->rotary_size == 0 && args->head_size % 2 != 0)
        return INVALID(call, "head_size (%zu) is odd, and rotary_size (0) takes all of it", args->head_size);
    return HALFK_OK;
}

static halfk_status check_tables(const char *call, const halfk_rope_args *args) {
    TRY(check_pointer(call, "cosines", args->cosines));
    TRY(check_pointer(call, "sines", args->sines));
    TRY(check_weight_type(call, "table_type", args->table_type));
    if (!fits_in_memory(args->table_rows, args->rotary_size / 2, size_of(args->table_type)))
        return INVALID(call, "the size overflows: table_rows is %zu, and rotary_size is %zu",
                       args->table_rows, args->rotary_size);
    if (!args->positions && args->tokens > args->table_rows)
        return INVALID(call, "positions is NULL, and table_rows (%zu) is less than tokens (%zu)",
                       args->table_rows, args->tokens);
    for (size_t token = 0; args->positions && token < args->tokens; token++)
        if ((uint64_t)args->positions[token] >= args->table_rows)
            return INVALID(call, "positions[%zu] (%lld) is not from 0 to below table_rows (%zu)", token,
                           (long long)args->positions[token], args->table_rows);
    return HALFK_OK;
}

halfk_status halfk_rope(const halfk_rope_args *args, const halfk_threadpool *threads) {
    const char *call = __func__;
    TRY(check_pointer(call, "args", args));
    TRY(halfk_check_pool(call, threads));
    if (args->tokens == 0 || args->heads == 0 || args->head_size == 0) return HALFK_OK;
    TRY(check_heads(call, args));

    halfk_rope_args problem = *args;
    problem.rotary_size = or_default(args->rotary_size, args->head_size);
    struct named_size tokens = {"tokens", args->tokens},
                      width = {"heads * head_size", args->heads * args->head_size};
    struct named_matrix input = {"input",     "input_ld",        "input_type",
                                 args->input, &problem.input_ld, args->input_type};
    struct named_matrix output = {"output",     "output_ld",        "output_type",
                                  args->output, &problem.output_ld, args->output_type};
    TRY(halfk_check_matrix_of_rows(call, tokens, width, input));
    TRY(halfk_check_matrix_of_rows(call, tokens, width, output));
    TRY(halfk_check_shared_rows(call, args->tokens, output, input));
    TRY(check_tables(call, &problem));
    return halfk_run_rope(call, &problem, threads);
}
