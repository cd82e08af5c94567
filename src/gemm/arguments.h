/* The checks of a product's arguments, and their defaults. */
#ifndef HALFK_GEMM_ARGUMENTS_H
#define HALFK_GEMM_ARGUMENTS_H

#include "gemm.h"

/* The stride of a matrix that is not packed. */
INLINE size_t stride_of(halfk_matrix matrix, size_t rows, size_t columns) {
    return or_default(matrix.ld, matrix.layout == HALFK_TRANSPOSED ? rows : columns);
}

/* For a matrix that is not empty, and must not be packed. */
halfk_status halfk_check_matrix(const char *call, const struct matrix_names *names, halfk_matrix matrix,
                                struct named_size rows, struct named_size columns);

/* For a product whose C is not empty. */
halfk_status halfk_check_gemm(const char *call, const struct gemm_names *names, const halfk_gemm_args *args);

#endif
