#if defined(CBLAS_BEFORE)
#include "cblas_like.h"
#endif

#include <assert.h>
#include <halfk/mlas.h>

#if defined(CBLAS_AFTER)
#include "cblas_like.h"
#endif

static_assert(CblasNoTrans == 111 && CblasTrans == 112 && CblasConjTrans == 113, "CBLAS fixes these values");

bool takes_cblas_transposes(CBLAS_TRANSPOSE a) { return MlasHGemmSupported(a, CblasTrans); }

#ifdef __cplusplus
halfk_status takes_a_template_argument(MLAS_FP16 *x) {
    MlasComputeSoftmax<MLAS_FP16>(x, x, 1, 4, false, false, 0.0f, nullptr);
    return MlasEltwiseAdd<MLAS_FP16>(x, x, x, 4);
}
#endif
