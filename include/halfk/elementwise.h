/* Arithmetic on tensors, with broadcasting. */
#ifndef HALFK_API_ELEMENTWISE_H
#define HALFK_API_ELEMENTWISE_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HALFK_MAX_RANK 8

typedef enum {
    HALFK_COPY, /* does not read b. With permuted strides it is a transpose, and with another type a cast. */
    HALFK_ADD,
    HALFK_SUBTRACT,
    HALFK_MULTIPLY,
    HALFK_DIVIDE,
    HALFK_MINIMUM, /* this and the next keep NaN */
    HALFK_MAXIMUM
} halfk_operation;

/* output = activation(a OPERATION b), in fp32, rounded once. */
typedef struct {
    halfk_operation operation;
    size_t rank; /* 0: one element */
    const size_t *shape;
    halfk_view a, b;
    halfk_activation activation;
    void *output; /* it may be a or b, with the same type and strides */
    halfk_type output_type;
    const ptrdiff_t *output_strides; /* NULL: contiguous. 0 on a dimension longer than 1 is an error. */
} halfk_elementwise_args;

HALFK_API halfk_status halfk_elementwise(const halfk_elementwise_args *args, const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
