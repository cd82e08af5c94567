/* The dispatch table. Kernels do arithmetic only: they never check, allocate or schedule. They touch no
 * memory outside what their contract describes, and no output's bits depend on how the work was cut. */
#ifndef HALFK_KERNELS_H
#define HALFK_KERNELS_H

#include "gemm_kernels.h"
#include "sparse_kernels.h"
#include "window_kernels.h"

struct vector_kernels {
    void (*narrow)(const float *source, halfk_f16 *destination, size_t count);
    void (*widen)(const halfk_f16 *source, float *destination, size_t count);
    float (*dot_f16)(const halfk_f16 *a, const halfk_f16 *b, size_t count);
    float (*dot_f32)(const float *a, const float *b, size_t count);
};

struct kernels {
    const struct vector_kernels *vectors;
    finish_kernel *finish;

    const struct packing_kernels *packing;
    const struct gemm_method *gemm;       /* exact products, fp32 sums */
    const struct gemm_method *dot_gemm;   /* likewise, for a few rows against a transposed B */
    const struct gemm_method *half_gemm;  /* fp16 FMA, or NULL */
    const struct gemm_method *split_gemm; /* the bf16 split, or NULL */

    const struct window_kernels *max_pool, *avg_pool;
    depthwise_table_kernel *depthwise_table;
    window_row_kernel *depthwise;
    window_row_kernel *half_depthwise; /* fp16 FMA, for a multiplier of 1 and up to HALF_RUN taps; or NULL */

    const struct float_sparse_kernels *float_sparse;
    const struct fixed_sparse_kernels *fixed_sparse;

    size_t l2_bytes; /* of one core, for the block sizes */
};

/* From lowest to highest within each architecture. */
enum level {
    LEVEL_SCALAR,
    LEVEL_AVX2,
    LEVEL_AVX512,
    LEVEL_AVX512FP16,
    LEVEL_AMX,
    LEVEL_NEON,
    LEVEL_NEON_FP16,
    LEVELS
};

/* What differs among the CPUs of one level. */
struct cpu_traits {
    bool avx_vnni, avx512_vnni;
    size_t l2_bytes;
};

/* Overwrites the entries that `level` improves, in a table that holds the level below it. Returns false, and
 * changes nothing, if this build lacks the level. */
bool halfk_add_level(struct kernels *table, enum level level, struct cpu_traits traits);

#endif
