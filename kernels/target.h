/* What a call may assume about the CPU: its features, and the tuning that suits it. */
#ifndef HALFK_TARGET_H
#define HALFK_TARGET_H

#include "common.h"

typedef uint32_t feature_set;

enum {
    FEATURE_AVX2 = 1 << 0, /* with FMA and F16C */
    FEATURE_AVX_VNNI = 1 << 1,
    FEATURE_AVX512 = 1 << 2, /* F, BW, DQ and VL */
    FEATURE_AVX512_VNNI = 1 << 3,
    FEATURE_AVX512FP16 = 1 << 4,
    FEATURE_AMX = 1 << 5, /* the tiles, and their bf16 product */
    FEATURE_AMX_INT8 = 1 << 6,
    FEATURE_AMX_FP16 = 1 << 7,
    FEATURE_NEON = 1 << 8,
    FEATURE_NEON_FP16 = 1 << 9,
    FEATURE_FMLAL = 1 << 10,
    FEATURE_I8MM = 1 << 11,
    FEATURE_SME = 1 << 12
};

/* What GEMM's methods spend beside their products, as the vector FMAs that would take as long. */
struct gemm_costs {
    float adding_lanes; /* of one vector, to end a dot product */
    float transposing;  /* as many of B's values as an FMA has lanes */
    float scaling;      /* as many, to int16 */
};

/* The choices that differ between CPUs with the same features. src/platform/tuning.c has the table. */
struct tuning {
    size_t l2_bytes;      /* one thread's share */
    size_t gemm_depth;    /* the longest range of k for the FMA kernels */
    float shuffle_cycles; /* that a shuffle or a conversion adds to a loop, where an FMA takes 0.5 */
    struct gemm_costs gemm_costs;
    bool int16_beats_fma;    /* with vpmaddwd alone; VNNI always does */
    bool spare_adders;       /* vector additions have pipes that int16 products do not use */
    bool free_conversions;   /* and so do conversions from fp16, beside FMAs */
    bool costly_conversions; /* they take the FMAs' own pipes, and saving them is worth a pass through L1 */
    bool narrow_conversions; /* two 256-bit conversions from fp16 are faster than one of 512 bits */
    bool half_rate_i8mm;     /* smmla starts half as often as an FMA, so digits would barely gain */
    bool streams_unaided;    /* several streams from memory arrive soonest if nothing prefetches them */
};

struct target {
    feature_set features;
    const struct tuning *tuning;
    const struct kernel_choice *forced; /* by halfk_force_kernel, or NULL */
};

INLINE bool has_features(feature_set features, feature_set wanted) { return (features & wanted) == wanted; }

/* AVX2 in place of AVX-512. */
INLINE struct target with_narrow_vectors(struct target target) {
    target.features &= ~(feature_set)FEATURE_AVX512;
    return target;
}

#endif
