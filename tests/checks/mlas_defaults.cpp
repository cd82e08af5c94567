// MLAS's callers declare this struct without an initialiser, and count on its defaults.
#include <halfk/mlas.h>

constexpr bool has_defaults() {
    MLAS_HALF_GEMM_DATA_PARAMS params;
    return !params.A && !params.B && !params.Bias && !params.C && params.lda == 0 && params.ldb == 0 &&
           params.ldc == 0 && !params.OutputProcessor && !params.AIsfp32 && !params.BIsfp32 &&
           params.Precision == HALFK_ACCURATE;
}

static_assert(has_defaults());
