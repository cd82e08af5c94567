/* The contracts of the elementwise kernels. Each works on one block of rows and columns. Strides count
 * elements. */
#ifndef HALFK_ELEMENTWISE_CONTRACT_H
#define HALFK_ELEMENTWISE_CONTRACT_H

#include "selection.h"

/* A halfk_operation, or one of these, which only the MLAS calls ask for. */
enum {
    LAST_OPERATION = HALFK_ATAN,
    OPERATION_HALF_EXP, /* e^a, to fp16's accuracy */
    OPERATION_SOFTCAP   /* b * tanh(a / b) */
};

INLINE bool reads_b(int operation) {
    return (operation > HALFK_COPY && operation <= HALFK_SELECT) || operation == OPERATION_SOFTCAP;
}

INLINE bool is_activation_type(halfk_type type) { return type == HALFK_F16 || type == HALFK_F32; }
INLINE bool is_integer_type(halfk_type type) { return !is_activation_type(type) && type != HALFK_BF16; }

enum { TENSOR_A, TENSOR_B, TENSOR_OUTPUT, TENSOR_CONDITION, TENSORS };

struct plane {
    void *data;
    halfk_type type;
    ptrdiff_t row_stride, column_stride;
};

INLINE void *plane_at(const struct plane *plane, size_t row, size_t column) {
    ptrdiff_t index = (ptrdiff_t)row * plane->row_stride + (ptrdiff_t)column * plane->column_stride;
    return (char *)plane->data + index * (ptrdiff_t)size_of_any(plane->type);
}

struct formula {
    int operation;
    halfk_activation activation;
};

enum { MOST_SPREAD_COLUMNS = 64 };

/* A root or a reciprocal waits for the divider, and leaves time to convert halves meanwhile. */
INLINE bool is_arithmetic(int operation) {
    return operation <= HALFK_MAXIMUM || operation == HALFK_RECIPROCAL || operation == HALFK_SQRT ||
           operation > LAST_OPERATION;
}

/* For those operations, on planes of F16 or F32. */
struct arithmetic_kernels {
    /* The column strides of a and b are 0 or 1, and the output's is 1. The output may be a or b. */
    void (*compute)(const struct formula *formula, const struct plane *a, const struct plane *b,
                    const struct plane *output, size_t rows, size_t columns);
    /* Repeats each of `rows` contiguous values `columns` times. `repeated` has room for the rows, rounded up
     * to SPREAD_STEP. */
    void (*spread)(const void *values, halfk_type type, size_t rows, size_t columns, float *repeated);
};

enum { SPREAD_STEP = 16 };

INLINE bool takes_integers(int operation) {
    return operation <= HALFK_MAXIMUM || (operation >= HALFK_EQUAL && operation <= HALFK_SIGN);
}

/* The strides are as above, and a plane that is not read is NULL. */
struct function_kernels {
    /* Any other operation, on planes of F32. */
    void (*on_floats)(int operation, const struct plane planes[TENSORS], size_t rows, size_t columns);
    /* An operation that takes integers, on planes of I64. */
    void (*on_integers)(int operation, const struct plane planes[TENSORS], size_t rows, size_t columns);
};

struct cast_kernels {
    /* One plane is F32 and the other of any other type, or one is I64 and the other a narrower integer. Their
     * rows are contiguous, and they do not overlap. */
    void (*cast)(const struct plane *source, const struct plane *destination, size_t rows, size_t columns);
};

enum { TRANSPOSED_BYTES = 8192 }; /* the best size for a block that is transposed */

struct move_kernels {
    /* Copies bits between planes of one type, with any strides. They are the same, or do not overlap. */
    void (*move)(const struct plane *source, const struct plane *destination, size_t rows, size_t columns);
};

extern const struct arithmetic_kernels BASE_KERNELS(arithmetic);
extern const struct move_kernels BASE_KERNELS(moves);
extern const struct function_kernels BASE_KERNELS(functions);
extern const struct cast_kernels BASE_KERNELS(casts);
extern const struct kernel_choice halfk_arithmetic_choices[], halfk_function_choices[], halfk_cast_choices[],
    halfk_move_choices[];

#endif
