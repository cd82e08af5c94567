/* Which kernels each level brings. This file has no ISA flag, so it runs on any CPU. */
#include "exports.h"

#define GENERIC_KERNELS(set)                                                                                 \
    (struct kernels) {                                                                                       \
        .vectors = &halfk_##set##_vectors, .finish = halfk_##set##_finish,                                   \
        .packing = &halfk_##set##_packing, .gemm = &halfk_##set##_gemm, .dot_gemm = &halfk_##set##_dot_gemm, \
        .depthwise = halfk_##set##_depthwise, .depthwise_table = halfk_##set##_depthwise_table,              \
        .max_pool = &halfk_##set##_max_pool, .avg_pool = &halfk_##set##_avg_pool,                            \
        .float_sparse = &halfk_##set##_float_sparse, .fixed_sparse = &halfk_##set##_fixed_sparse             \
    }

static void apply_traits(struct kernels *table, enum level level, struct cpu_traits traits) {
    (void)level;
    table->l2_bytes = traits.l2_bytes;
#if defined(HALFK_HAS_avx_vnni)
    if (level == LEVEL_AVX2 && traits.avx_vnni) table->fixed_sparse = &halfk_avx_vnni_fixed_sparse;
#endif
#if defined(HALFK_HAS_avx512_vnni)
    if (level == LEVEL_AVX512 && traits.avx512_vnni) table->fixed_sparse = &halfk_avx512_vnni_fixed_sparse;
#endif
}

bool halfk_add_level(struct kernels *table, enum level level, struct cpu_traits traits) {
    switch (level) {
    case LEVEL_SCALAR: *table = GENERIC_KERNELS(scalar); break;
#if defined(HALFK_HAS_avx2)
    case LEVEL_AVX2: *table = GENERIC_KERNELS(avx2); break;
#endif
#if defined(HALFK_HAS_avx512)
    case LEVEL_AVX512: *table = GENERIC_KERNELS(avx512); break;
#endif
#if defined(HALFK_HAS_avx512fp16)
    case LEVEL_AVX512FP16:
        table->half_gemm = &halfk_avx512fp16_gemm;
        table->half_depthwise = halfk_avx512fp16_depthwise;
        break;
#endif
#if defined(HALFK_HAS_amx)
    case LEVEL_AMX: table->split_gemm = &halfk_amx_gemm; break;
#endif
#if defined(HALFK_HAS_neon)
    case LEVEL_NEON: *table = GENERIC_KERNELS(neon); break;
#endif
#if defined(HALFK_HAS_neon_fp16)
    case LEVEL_NEON_FP16:
        table->half_gemm = &halfk_neon_fp16_gemm;
        table->half_depthwise = halfk_neon_fp16_depthwise;
        table->max_pool = &halfk_neon_fp16_max_pool;
        break;
#endif
    default: return false;
    }
    apply_traits(table, level, traits);
    return true;
}
