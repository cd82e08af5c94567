/* What the object libraries export. A generic source names its export KERNEL(name), after the instruction set
 * that it is being compiled for. */
#ifndef HALFK_EXPORTS_H
#define HALFK_EXPORTS_H

#include "kernels.h"

#define KERNEL(name) KERNEL_OF(HALFK_SET, name)
#define KERNEL_OF(set, name) KERNEL_NAME(set, name)
#define KERNEL_NAME(set, name) halfk_##set##_##name

/* Those of a set that has every generic source. */
#define DECLARE_GENERIC_KERNELS(set)                                                                         \
    extern const struct vector_kernels halfk_##set##_vectors;                                                \
    finish_kernel halfk_##set##_finish;                                                                      \
    extern const struct packing_kernels halfk_##set##_packing;                                               \
    extern const struct gemm_method halfk_##set##_gemm, halfk_##set##_dot_gemm;                              \
    window_row_kernel halfk_##set##_depthwise;                                                               \
    depthwise_table_kernel halfk_##set##_depthwise_table;                                                    \
    extern const struct window_kernels halfk_##set##_max_pool, halfk_##set##_avg_pool;                       \
    extern const struct float_sparse_kernels halfk_##set##_float_sparse;                                     \
    extern const struct fixed_sparse_kernels halfk_##set##_fixed_sparse

DECLARE_GENERIC_KERNELS(scalar);
DECLARE_GENERIC_KERNELS(avx2);
DECLARE_GENERIC_KERNELS(avx512);
DECLARE_GENERIC_KERNELS(neon);

extern const struct fixed_sparse_kernels halfk_avx_vnni_fixed_sparse, halfk_avx512_vnni_fixed_sparse;
extern const struct gemm_method halfk_avx512fp16_gemm, halfk_amx_gemm, halfk_neon_fp16_gemm;
window_row_kernel halfk_avx512fp16_depthwise, halfk_neon_fp16_depthwise;
extern const struct window_kernels halfk_neon_fp16_max_pool;

#endif
