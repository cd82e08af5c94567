/* An elementwise call once it is checked. */
#ifndef HALFK_ELEMENTWISE_H
#define HALFK_ELEMENTWISE_H

#include "elementwise/contract.h"

struct dimension {
    size_t length; /* at least 1 */
    ptrdiff_t strides[TENSORS];
};

/* A tensor that the formula does not read is NULL, with type F16 and strides of 0. */
struct elementwise_problem {
    struct target target;
    struct formula formula;
    const void *data[TENSORS];
    halfk_type types[TENSORS];
    size_t rank;
    struct dimension dimensions[HALFK_MAX_RANK];
};

INLINE bool computes_integers(const struct elementwise_problem *p) {
    return is_integer_type(p->types[TENSOR_A]) && is_integer_type(p->types[TENSOR_OUTPUT]) &&
           (!p->data[TENSOR_B] || is_integer_type(p->types[TENSOR_B]));
}

/* Describes the same work in as few dimensions as can be, but at least two, and in the order of the output's
 * addresses. */
void halfk_merge_dimensions(struct elementwise_problem *problem);

/* It merges the problem's dimensions first. */
halfk_status halfk_run_elementwise(const char *call, struct elementwise_problem *problem,
                                   const halfk_threadpool *threads);

/* The same for matrices that are not empty. A plane that the formula does not read is all zero. */
halfk_status halfk_run_on_planes(const char *call, struct target target, struct formula formula,
                                 const struct plane planes[TENSORS], size_t rows, size_t columns,
                                 const halfk_threadpool *threads);

#endif
