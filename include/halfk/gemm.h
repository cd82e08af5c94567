/* Matrix products. */
#ifndef HALFK_API_GEMM_H
#define HALFK_API_GEMM_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    HALFK_ROW_MAJOR,
    HALFK_TRANSPOSED, /* stored rows are the matrix's columns, like a PyTorch Linear weight used as B */
    HALFK_PACKED      /* B only: made by halfk_pack_b or halfk_pack_b_for; ld and type are ignored */
} halfk_layout;

typedef struct {
    const void *data;
    size_t ld; /* elements between stored rows; 0: contiguous */
    /* F16 or F32, and for B also BF16. HALFK_NORMWISE takes it as it is; the others round it to fp16 first.
     */
    halfk_type type;
    halfk_layout layout;
} halfk_matrix;

/* A rectangle of C. */
typedef struct {
    size_t row, column, rows, columns;
} halfk_tile;

/* C = activation(alpha * A * B + beta * C + bias + residual) * gate, rounded once. A is m x k, B is k x n. */
typedef struct {
    size_t m, n, k; /* m or n of 0 does nothing; k of 0 makes A * B zero */
    halfk_matrix a, b;
    void *c;
    size_t ldc;               /* 0: n */
    halfk_type c_type;        /* F16 or F32 */
    const float *alpha;       /* NULL: 1. An alpha of 0 still multiplies. */
    float beta;               /* 0: C is not read */
    const void *bias;         /* n values, or NULL */
    halfk_type bias_type;     /* F16, F32 or BF16, used as it is */
    const void *residual;     /* m x n, or NULL. It may be c, with the same type and stride. */
    size_t ldr;               /* 0: n */
    halfk_type residual_type; /* F16 or F32, used as it is */
    halfk_activation activation;
    halfk_precision precision;
    /* If set, told of each finished tile, on any thread. The tiles cover C once. It may call halfk. */
    void (*on_tile)(void *context, halfk_tile tile);
    void *on_tile_context;
    const void *gate;     /* m x n, or NULL. It may be c, with the same type and stride. */
    size_t ldg;           /* 0: n */
    halfk_type gate_type; /* F16 or F32, used as it is */
} halfk_gemm_args;

HALFK_API halfk_status halfk_gemm(const halfk_gemm_args *args, const halfk_threadpool *threads);

/* Runs `count` products, which may differ in shape, in any order. All are checked before any is run. */
HALFK_API halfk_status halfk_gemm_batch(const halfk_gemm_args *args, size_t count,
                                        const halfk_threadpool *threads);

/* The bytes that a packed k x n B takes, the same under every cap; 0 only on overflow. */
HALFK_API size_t halfk_packed_b_size(size_t n, size_t k);

/* Writes all halfk_packed_b_size(n, k) bytes of `packed`. The result serves every m and precision, holds no
 * pointer, and can be copied to any address; 64-byte alignment is fastest. It works under every cap, and is
 * refused with another n or k, or by a build of halfk that lacks its layout. It is a cache, not a file
 * format. A finite weight that would round to infinity in fp16 is an error. */
HALFK_API halfk_status halfk_pack_b(size_t n, size_t k, halfk_matrix b, void *packed);

/* The same two calls, for a B that will be used in one precision. Only HALFK_NORMWISE differs: its form is
 * scaled ahead of time, keeps an F32 or BF16 weight's range, serves every m, and is refused with any other
 * precision. From a k of 256 on, it is at most 3% larger, plus four bytes for each of k. The size is 0 on
 * overflow, and for an unknown precision. */
HALFK_API size_t halfk_packed_b_size_for(halfk_precision precision, size_t n, size_t k);
HALFK_API halfk_status halfk_pack_b_for(halfk_precision precision, size_t n, size_t k, halfk_matrix b,
                                        void *packed);

/* The name of the kernel that halfk_gemm would run now, for people to read; NULL if it would refuse. */
HALFK_API const char *halfk_gemm_kernel(const halfk_gemm_args *args);

#ifdef __cplusplus
}
#endif
#endif
