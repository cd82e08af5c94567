/* Block-sparse matrix-vector products. */
#ifndef HALFK_API_SPARSE_H
#define HALFK_API_SPARSE_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most rows or columns of a sparse matrix, and the most rows or columns of one block. Past either,
 * halfk_sparse_create returns HALFK_UNSUPPORTED. Stored blocks are limited to INT32_MAX, as in BSR. */
#define HALFK_MAX_SPARSE_EXTENT ((size_t)1 << 26)
#define HALFK_MAX_SPARSE_BLOCK_EXTENT ((size_t)1 << 12)

typedef struct {
    /* Any block shape works, and need not divide the matrix. Multiples of 4x4, 16x1 and 1x16 are the fastest.
     */
    size_t rows, columns, block_height, block_width;
    halfk_type type; /* of `values`: F16, F32, I16, or BF16, which is stored as F32 */
    /* Where row_starts is NULL, the dense row-major matrix, whose all-zero blocks are dropped. Else the
     * blocks, each full-size and row-major; entries outside the matrix are ignored. */
    const void *values;
    /* BSR, as SciPy's indptr (which starts at 0) and indices. Indices may be unsorted, and duplicates add. */
    const int32_t *row_starts, *block_columns;
} halfk_sparse_source;

/* An immutable, checked copy of a source. Threads may share it, and it outlives any change of the cap. */
typedef struct halfk_sparse halfk_sparse;

/* Sets *matrix only on success. */
HALFK_API halfk_status halfk_sparse_create(const halfk_sparse_source *source, halfk_sparse **matrix);

/* NULL is allowed. */
HALFK_API void halfk_sparse_destroy(halfk_sparse *matrix);

typedef struct {
    size_t blocks; /* stored blocks of the source's shape; duplicates count each time */
    size_t bytes;  /* all the memory that the matrix holds */
} halfk_sparse_size;

/* All zero for a NULL matrix. */
HALFK_API halfk_sparse_size halfk_sparse_stored_size(const halfk_sparse *matrix);

/* y = activation(W * x + bias). Floating sums are fp32, and F32 values and x stay fp32. Integer sums wrap in
 * 32 bits. An absent block's x has no effect, even if it is NaN. */
typedef struct {
    const halfk_sparse *matrix;
    const void *x;     /* may be NULL if the matrix stores no block */
    halfk_type x_type; /* F16 or F32; I16 with an I16 matrix */
    void *y;
    halfk_type y_type;           /* F16 or F32; I16 or I32 with an I16 matrix */
    const void *bias;            /* a float for each row, or an int32_t with an I16 matrix; or NULL */
    halfk_activation activation; /* an I16 matrix takes IDENTITY and RELU */
    unsigned shift;              /* I16 matrix, 0 to 31: y = sum >> shift, rounded half up, saturated */
    size_t replicas;             /* copies of y; 0: 1 */
    size_t replica_stride;       /* elements between copies; at least the rows, if there are several */
} halfk_sparse_matvec_args;

HALFK_API halfk_status halfk_sparse_matvec(const halfk_sparse_matvec_args *args,
                                           const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
