/* The kernel sets: the features that each needs. CMake writes built_sets.h, where IF_BUILT_set(...) keeps
 * its arguments if this build has the set, and drops them if not. BUILT_FEATURES has all that those sets
 * need. */
#ifndef HALFK_SETS_H
#define HALFK_SETS_H

#include "target.h"

enum {
    NEEDS_scalar = 0,
    NEEDS_avx2 = FEATURE_AVX2,
    NEEDS_avx_vnni = NEEDS_avx2 | FEATURE_AVX_VNNI,
    NEEDS_avx512 = NEEDS_avx2 | FEATURE_AVX512,
    NEEDS_avx512_vnni = NEEDS_avx512 | FEATURE_AVX512_VNNI,
    NEEDS_avx512fp16 = NEEDS_avx512 | FEATURE_AVX512FP16,
    NEEDS_amx = NEEDS_avx512fp16 | FEATURE_AMX,
    NEEDS_amx_int8 = NEEDS_amx | NEEDS_avx512_vnni | FEATURE_AMX_INT8,
    NEEDS_amx_fp16 = NEEDS_amx | FEATURE_AMX_FP16,
    NEEDS_neon = FEATURE_NEON,
    NEEDS_neon_fp16 = NEEDS_neon | FEATURE_NEON_FP16,
    NEEDS_fmlal = NEEDS_neon_fp16 | FEATURE_FMLAL,
    NEEDS_i8mm = NEEDS_neon_fp16 | FEATURE_I8MM,
    NEEDS_sme = NEEDS_neon_fp16 | FEATURE_SME
};

#include "built_sets.h"

#endif
