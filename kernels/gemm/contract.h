/* The contracts of the GEMM kernels. */
#ifndef HALFK_GEMM_KERNELS_H
#define HALFK_GEMM_KERNELS_H

#include "epilogue/contract.h"
#include "vector/contract.h"

/* Packed, B is a series of panels, each [k][PANEL] halves. The last is padded with zeros. */
enum { PANEL = 16, PANEL_ROW_BYTES = PANEL * sizeof(halfk_f16) };

/* These move halves as bytes, so either side may be at an odd address. Strides count bytes. */
struct packing_kernels {
    /* Copies a row-major matrix into panels. */
    void (*to_panels)(const char *source, size_t source_stride, size_t depth, size_t columns, char *panels,
                      size_t panel_stride);
    /* Turns `rows` rows of `columns` halves into `columns` rows of `rows` halves. */
    void (*transpose)(const char *source, size_t source_stride, size_t rows, size_t columns,
                      char *destination, size_t destination_stride);
};

/* Where a block of B's halves lies, in bytes. Element (k, n) is at
 *     data + k * k_stride + n / PANEL * panel_stride + n % PANEL * 2,
 * which describes row-major B as well as packed, and whole panels are readable. A method that takes a
 * transposed B finds it at data + n * panel_stride + k * 2. */
struct b_block {
    const char *data;
    size_t k_stride, panel_stride;
};

/* One tile of C, over one range of k. */
struct gemm_block {
    const void *a; /* from pack_a */
    struct b_block b;
    const char *next_b; /* where the block after this one starts, with the same strides; only prefetched */
    bool b_is_far;      /* packed, and too large to be still in a cache */
    halfk_tile tile;
    size_t depth;
    /* The tile's sums between ranges of k. The stride, in floats, is a multiple of SUMS_STEP. */
    float *sums;
    size_t sums_stride;
    bool resumes;                    /* starts from `sums`, not from zero */
    const struct epilogue *epilogue; /* writes C through this; NULL: writes `sums` */
    void *workspace;
};

/* A way to multiply. The driver cuts A into groups of rows, by group_rows, and packs each group after the one
 * before. A group takes 4 bytes for each element, once its sizes are rounded up to the paddings. */
struct gemm_method {
    size_t row_step, column_step; /* of the register tile; the column step is a multiple of PANEL */
    size_t row_padding, depth_padding;
    size_t depth;             /* the longest range of k that suits a large product */
    size_t workspace_per_k;   /* bytes; not needed by a block of one group, unless rows are padded */
    size_t products_in_cycle; /* roughly, to weigh the work */
    void (*pack_a)(const halfk_f16 *a, size_t lda, size_t rows, size_t depth, void *group);
    void (*multiply)(const struct gemm_block *block);
};

/* The rows in the next group. The last two groups are evened out, since a short one would leave the FMA
 * units waiting for B. */
INLINE size_t group_rows(size_t rows_left, size_t row_step, size_t row_padding) {
    if (rows_left <= row_step) return rows_left;
    return rows_left >= 2 * row_step || row_padding > 1 ? row_step : (rows_left + 1) / 2;
}

extern const struct gemm_method BASE_KERNELS(gemm),
    BASE_KERNELS(dot_gemm), halfk_avx512fp16_gemm, halfk_neon_fp16_gemm, halfk_amx_gemm;
extern const struct packing_kernels BASE_KERNELS(packing);
extern const struct kernel_choice halfk_gemm_choices[], halfk_dot_gemm_choices[], halfk_half_gemm_choices[],
    halfk_split_gemm_choices[], halfk_packing_choices[];

struct kernels {
    const struct vector_kernels *vectors;
    finish_kernel *finish;
    const struct packing_kernels *packing;
    const struct gemm_method *gemm, *dot_gemm, *half_gemm, *split_gemm;
    size_t l2_bytes;
};

INLINE struct kernels select_gemm(struct target t) {
    return (struct kernels){select_vectors(t),
                            select_finish(t),
                            select_kernel(t, halfk_packing_choices),
                            select_kernel(t, halfk_gemm_choices),
                            select_kernel(t, halfk_dot_gemm_choices),
                            select_kernel(t, halfk_half_gemm_choices),
                            select_kernel(t, halfk_split_gemm_choices),
                            t.tuning->l2_bytes};
}

#endif
