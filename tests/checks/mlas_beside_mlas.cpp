// This is compiled twice into one program: as a file of MLAS's own, whose struct has the same name and other
// members, and as one that uses halfk. Unoptimised, both emit the struct's constructor.
#if defined(AS_MLAS)

struct MLAS_HALF_GEMM_DATA_PARAMS {
    int member = 7;
};

bool mlas_has_its_defaults() {
    MLAS_HALF_GEMM_DATA_PARAMS params[16];
    return params[0].member == 7;
}

#else

#include <halfk/mlas.h>

bool mlas_has_its_defaults();

// The library may be built for another machine, so this stands in for its call.
MLAS_HALF_GEMM_ACTIVATION_PROCESSOR halfk_mlas::MlasHalfGemmActivationProcessor(MLAS_ACTIVATION,
                                                                                const MLAS_FP16 *SumBuf) {
    MLAS_HALF_GEMM_ACTIVATION_PROCESSOR processor{};
    processor.SumBuf = SumBuf;
    return processor;
}

// As MLAS's own tests write it.
static bool processor_refers_to_its_activation() {
    MLAS_ACTIVATION activation{};
    const MLAS_FP16 sums[1] = {};
    MLAS_HALF_GEMM_ACTIVATION_PROCESSOR processor(activation, sums);
    return processor.Reference == &activation && processor.SumBuf == sums;
}

int main() {
    if (!processor_refers_to_its_activation()) return 1;
    MLAS_HALF_GEMM_DATA_PARAMS params[1];
    return mlas_has_its_defaults() && !params[0].A && params[0].Precision == HALFK_ACCURATE ? 0 : 1;
}

#endif
