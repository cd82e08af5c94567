/* MLAS's elementwise calls, and its transpose. */
#include "base/checks.h"
#include "elementwise/elementwise.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"

#include <halfk/mlas.h>
#include <math.h>

struct named_vector {
    const char *name;
    const MLAS_FP16 *data;
};

#define NAMED(argument) ((struct named_vector){#argument, argument})

/* `b` has no name if the call has no second vector, and is then a scalar or NULL. */
static halfk_status apply(const char *call, struct formula formula, struct named_vector a,
                          struct named_vector b, struct named_vector output, struct named_size count) {
    if (count.value == 0) return HALFK_OK;
    TRY(check_pointer(call, a.name, a.data));
    if (b.name) TRY(check_pointer(call, b.name, b.data));
    TRY(check_pointer(call, output.name, output.data));
    if (!fits_in_memory(count.value, sizeof(MLAS_FP16), 1))
        return INVALID(call, "%s (%zu) overflows", count.name, count.value);
    const struct plane planes[TENSORS] = {{(void *)a.data, HALFK_F16, 0, 1},
                                          {(void *)b.data, HALFK_F16, 0, b.name != NULL},
                                          {(void *)output.data, HALFK_F16, 0, 1}};
    return halfk_run_on_planes(call, halfk_target(), formula, planes, 1, count.value, NULL);
}

halfk_status MlasEltwiseAdd(const MLAS_FP16 *left, const MLAS_FP16 *right, MLAS_FP16 *output, size_t N) {
    return apply(__func__, (struct formula){.operation = HALFK_ADD}, NAMED(left), NAMED(right), NAMED(output),
                 (struct named_size){"N", N});
}

halfk_status MlasEltwiseMul(const MLAS_FP16 *left, const MLAS_FP16 *right, MLAS_FP16 *output, size_t N) {
    return apply(__func__, (struct formula){.operation = HALFK_MULTIPLY}, NAMED(left), NAMED(right),
                 NAMED(output), (struct named_size){"N", N});
}

halfk_status MlasComputeExp(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t N) {
    return apply(__func__, (struct formula){.operation = OPERATION_HALF_EXP}, NAMED(Input),
                 (struct named_vector){0}, NAMED(Output), (struct named_size){"N", N});
}

halfk_status MlasComputeTanh(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t N) {
    return apply(__func__, (struct formula){.activation.kind = HALFK_TANH}, NAMED(Input),
                 (struct named_vector){0}, NAMED(Output), (struct named_size){"N", N});
}

halfk_status MlasComputeSoftcap(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t N, MLAS_FP16 cap) {
    float value = halfk_to_f32(cap);
    if (N > 0 && (value == 0 || !isfinite(value)))
        return INVALID(__func__, "cap (%g) is zero or not finite", value);
    return apply(__func__, (struct formula){.operation = OPERATION_SOFTCAP}, NAMED(Input),
                 (struct named_vector){.data = &cap}, NAMED(Output), (struct named_size){"N", N});
}

halfk_status MlasComputeFP16Gelu(const MLAS_FP16 *input, MLAS_FP16 *output, MLAS_FP16 *temp, size_t count,
                                 MLAS_GELU_ALGORITHM algo) {
    (void)temp;
    TRY(check_enum(__func__, "algo", (int)algo, MlasGeluTanh));
    struct formula formula = {.activation.kind = algo == MlasGeluErf ? HALFK_GELU : HALFK_GELU_TANH};
    return apply(__func__, formula, NAMED(input), (struct named_vector){0}, NAMED(output),
                 (struct named_size){"count", count});
}

halfk_status MlasTranspose(const MLAS_FP16 *Input, MLAS_FP16 *Output, size_t M, size_t N,
                           const MLAS_THREADPOOL *ThreadPool) {
    TRY(halfk_check_pool(__func__, ThreadPool));
    if (M == 0 || N == 0) return HALFK_OK;
    TRY(check_pointer(__func__, "Input", Input));
    TRY(check_pointer(__func__, "Output", Output));
    if (!fits_in_memory(M, N, sizeof *Input))
        return INVALID(__func__, "the size overflows: M is %zu, and N is %zu", M, N);
    if (Input == Output && M > 1 && N > 1) return INVALID(__func__, "Output is Input");
    const struct plane planes[TENSORS] = {
        {(void *)Input, HALFK_F16, (ptrdiff_t)N, 1}, {0}, {Output, HALFK_F16, 1, (ptrdiff_t)M}};
    return halfk_run_on_planes(__func__, halfk_target(), (struct formula){0}, planes, M, N, ThreadPool);
}
