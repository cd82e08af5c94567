/* An elementwise problem is cut into blocks of rows and columns. The columns are the last dimension, and the
 * rows are whichever other one suits. A tensor that a kernel cannot use where it lies is staged: each block
 * of it goes through a contiguous buffer. One of a type that the kernel does not take is cast, through a
 * second buffer. */
#ifndef HALFK_ELEMENTWISE_PLAN_H
#define HALFK_ELEMENTWISE_PLAN_H

#include "elementwise.h"

enum method { ONLY_MOVES, ONLY_CASTS, ARITHMETIC, FLOAT_FUNCTION, INTEGER_FUNCTION };
enum staging { IN_PLACE, MOVED, SPREAD };

struct plan {
    const struct elementwise_problem *problem;
    enum method method;
    size_t row_dimension;
    size_t rows, columns; /* of a whole block */
    size_t blocks;
    bool prefetches;
    bool joins_rows; /* short rows are computed as one long one */
    bool casts;      /* any tensor */
    enum staging staging[TENSORS];
    size_t buffer_bytes; /* of each buffer */
};

/* For a problem whose dimensions are merged. */
void halfk_plan_elementwise(const struct elementwise_problem *problem, struct plan *plan);

INLINE const struct dimension *columns_of(const struct elementwise_problem *p) {
    return &p->dimensions[p->rank - 1];
}

/* A block's length along a dimension. */
INLINE size_t step_of(const struct plan *plan, size_t dimension) {
    if (dimension == plan->problem->rank - 1) return plan->columns;
    return dimension == plan->row_dimension ? plan->rows : 1;
}

INLINE bool is_plain_copy(struct formula formula) {
    return formula.operation == HALFK_COPY && formula.activation.kind == HALFK_IDENTITY;
}

/* The type in which a method takes a tensor. */
INLINE halfk_type working_type(enum method method, halfk_type type) {
    if (method <= ONLY_CASTS || (method == ARITHMETIC && type == HALFK_F16)) return type;
    return method == INTEGER_FUNCTION ? HALFK_I64 : HALFK_F32;
}

#endif
