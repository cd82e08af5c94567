/* The contracts of the elementwise kernels. Each works on one block of rows and columns. Strides count
 * elements. */
#ifndef HALFK_ELEMENTWISE_CONTRACT_H
#define HALFK_ELEMENTWISE_CONTRACT_H

#include "selection.h"

/* A halfk_operation, or one of these, which only the MLAS calls ask for. */
enum { OPERATION_EXP = HALFK_MAXIMUM + 1 /* of a */, OPERATION_SOFTCAP /* b * tanh(a / b) */ };

INLINE bool reads_b(int operation) { return operation != HALFK_COPY && operation != OPERATION_EXP; }

struct plane {
    void *data;
    halfk_type type;
    ptrdiff_t row_stride, column_stride;
};

INLINE void *plane_at(const struct plane *plane, size_t row, size_t column) {
    ptrdiff_t index = (ptrdiff_t)row * plane->row_stride + (ptrdiff_t)column * plane->column_stride;
    return (char *)plane->data + index * (ptrdiff_t)size_of(plane->type);
}

struct formula {
    int operation;
    halfk_activation activation;
};

enum { MOST_SPREAD_COLUMNS = 64 };

struct arithmetic_kernels {
    /* The column strides of a and b are 0 or 1, and the output's is 1. The output may be a or b. */
    void (*compute)(const struct formula *formula, const struct plane *a, const struct plane *b,
                    const struct plane *output, size_t rows, size_t columns);
    /* Repeats each of `rows` contiguous values `columns` times. `repeated` has room for the rows, rounded up
     * to SPREAD_STEP. */
    void (*spread)(const void *values, halfk_type type, size_t rows, size_t columns, float *repeated);
};

enum { SPREAD_STEP = 16 };

enum { TRANSPOSED_BYTES = 8192 }; /* the best size for a block that is transposed */

struct move_kernels {
    /* Copies bits between planes of one type, with any strides. They are the same, or do not overlap. */
    void (*move)(const struct plane *source, const struct plane *destination, size_t rows, size_t columns);
};

extern const struct arithmetic_kernels BASE_KERNELS(arithmetic);
extern const struct move_kernels BASE_KERNELS(moves);
extern const struct kernel_choice halfk_arithmetic_choices[], halfk_move_choices[];

#endif
