/* MLAS's softmax and rotary embedding. */
#include "rows/rows.h"
#include "runtime/scheduler.h"

#include <halfk/mlas.h>
#include <math.h>

halfk_status MlasComputeSoftmax(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t N, size_t D,
                                bool LogSoftmax, bool SmoothSoftmax, float Sink,
                                const MLAS_THREADPOOL *ThreadPool) {
    TRY(halfk_check_pool(__func__, ThreadPool));
    if (N == 0 || D == 0) return HALFK_OK;
    TRY(check_pointer(__func__, "Input", Input));
    TRY(check_pointer(__func__, "Output", Output));
    if (!fits_in_memory(N, D, sizeof *Input))
        return INVALID(__func__, "the size overflows: N is %zu, and D is %zu", N, D);
    (void)Sink;
    struct softmax_problem problem = {{N, D, Input, D, LogSoftmax, Output, D, HALFK_F16, HALFK_F16, false},
                                      SmoothSoftmax ? 0 : -INFINITY};
    return halfk_run_softmax(__func__, &problem, ThreadPool);
}

halfk_status MlasRotaryEmbedOneRow(const MLAS_FP16 *input, const MLAS_FP16 *sin_data,
                                   const MLAS_FP16 *cos_data, size_t dim, bool interleaved,
                                   MLAS_FP16 *output) {
    if (dim == 0) return HALFK_OK;
    TRY(check_pointer(__func__, "input", input));
    TRY(check_pointer(__func__, "sin_data", sin_data));
    TRY(check_pointer(__func__, "cos_data", cos_data));
    TRY(check_pointer(__func__, "output", output));
    if (dim % 2 != 0) return INVALID(__func__, "dim (%zu) is odd", dim);
    if (!fits_in_memory(dim, sizeof *input, 1)) return INVALID(__func__, "dim (%zu) overflows", dim);
    halfk_rope_args args = {.tokens = 1,
                            .heads = 1,
                            .head_size = dim,
                            .rotary_size = dim,
                            .interleaved = interleaved,
                            .input = input,
                            .input_ld = dim,
                            .cosines = cos_data,
                            .sines = sin_data,
                            .table_rows = 1,
                            .output = output,
                            .output_ld = dim};
    return halfk_run_rope(__func__, &args, NULL);
}
