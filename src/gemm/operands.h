/* Brings pieces of a caller's matrices, of any type and layout, into the forms that the methods take. Every
 * matrix here has its ld set, and is not HALFK_PACKED. */
#ifndef HALFK_GEMM_OPERANDS_H
#define HALFK_GEMM_OPERANDS_H

#include "gemm/contract.h"

/* Writes `part` of the matrix as rows of `type`, F16 or F32, that are `ld` apart. */
void halfk_copy_as_rows(struct target target, halfk_matrix matrix, halfk_tile part, halfk_type type,
                        void *rows, size_t ld);

/* A B, and floats that multiply its rows and its columns as it is packed. */
struct b_source {
    halfk_matrix matrix;
    const void *row_factors, *column_factors; /* at any address; or NULL */
};

/* `part` is a range of k by columns. Each panel takes gemm_panel_bytes, and is in the method's form, or
 * halves if `method` is NULL. Returns false if the method has INTEGERS, and the panels do not suit those. */
bool halfk_pack_b_part(struct target target, const struct gemm_method *method, struct b_source b,
                       halfk_tile part, char *panels, size_t panel_stride);

/* The layout that makes the same memory the transpose. */
INLINE halfk_layout other_layout(halfk_layout layout) {
    return layout == HALFK_TRANSPOSED ? HALFK_ROW_MAJOR : HALFK_TRANSPOSED;
}

INLINE halfk_tile transposed_tile(halfk_tile tile) {
    return (halfk_tile){tile.column, tile.row, tile.columns, tile.rows};
}

#endif
