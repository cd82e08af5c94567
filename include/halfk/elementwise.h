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
    HALFK_MAXIMUM,
    HALFK_POWER, /* as C's pow */
    HALFK_PRELU, /* a, or a * b where a is negative */
    HALFK_ELU,   /* a, or b * (e^a - 1) where a is negative */

    /* Comparisons give 1 or 0. */
    HALFK_EQUAL,
    HALFK_NOT_EQUAL,
    HALFK_LESS,
    HALFK_LESS_OR_EQUAL,
    HALFK_SELECT, /* a where `condition` is true, and else b */

    /* Functions of a, which do not read b. */
    HALFK_NEGATE,
    HALFK_ABSOLUTE,
    HALFK_SIGN, /* -1, 1, or a if that is 0 or NaN */
    HALFK_FLOOR,
    HALFK_CEILING,
    HALFK_ROUND, /* ties go to even */
    HALFK_RECIPROCAL,
    HALFK_SQRT,
    HALFK_EXP,
    HALFK_LOG,
    HALFK_SOFTPLUS, /* log(1 + e^a) */
    HALFK_MISH,     /* a * tanh(softplus(a)) */
    HALFK_ERF,
    HALFK_SIN,
    HALFK_COS,
    HALFK_ATAN
} halfk_operation;

/* output = activation(a OPERATION b), in fp32, rounded once. Each tensor may have any type. A float becomes
 * an integer by truncating and saturating, with 0 for NaN, and becomes a BOOL by comparing with 0.
 *
 * If a, b and the output are all integers or BOOL, the arithmetic is int64's instead, and wraps, as does the
 * output. That takes no activation, no function past HALFK_SIGN, and no HALFK_POWER, HALFK_PRELU or
 * HALFK_ELU. A quotient is truncated, and is 0 for a divisor of 0. */
typedef struct {
    halfk_operation operation;
    size_t rank; /* 0: one element */
    const size_t *shape;
    halfk_view a, b;
    halfk_activation activation;
    void *output; /* it may be a or b, with the same type and strides */
    halfk_type output_type;
    const ptrdiff_t *output_strides; /* NULL: contiguous. 0 on a dimension longer than 1 is an error. */
    halfk_view condition;            /* of HALFK_SELECT: BOOL */
} halfk_elementwise_args;

HALFK_API halfk_status halfk_elementwise(const halfk_elementwise_args *args, const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
