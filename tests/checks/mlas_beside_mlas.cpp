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

int main() {
    MLAS_HALF_GEMM_DATA_PARAMS params[1];
    return mlas_has_its_defaults() && !params[0].A && params[0].Precision == HALFK_ACCURATE ? 0 : 1;
}

#endif
