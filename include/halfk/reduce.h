/* Reductions along one axis of a contiguous tensor. */
#ifndef HALFK_API_REDUCE_H
#define HALFK_API_REDUCE_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    HALFK_REDUCE_SUM,
    HALFK_REDUCE_MEAN,
    HALFK_REDUCE_L1, /* the sum of the magnitudes */
    HALFK_REDUCE_SUM_OF_SQUARES,
    HALFK_REDUCE_L2,  /* its square root */
    HALFK_REDUCE_MAX, /* in this and the rest, NaN beats every number */
    HALFK_REDUCE_MIN,
    HALFK_REDUCE_ARGMAX,
    HALFK_REDUCE_ARGMIN
} halfk_reduction;

/* From [outer][length][inner] to [outer][inner]. Neighbouring axes count as one, whose length is their
 * product. */
typedef struct {
    halfk_reduction reduction;
    /* A length of 0 gives 0 for a sum, NaN for a mean, -infinity for a maximum and infinity for a minimum. An
     * index needs a length from 1 to INT32_MAX. */
    size_t outer, length, inner;
    const void *input;
    halfk_type input_type; /* F16 or F32 */
    void *output;
    halfk_type output_type; /* F16 or F32; for an index, I64 */
    bool last_index;        /* of those that tie, in place of the first */
} halfk_reduce_args;

HALFK_API halfk_status halfk_reduce(const halfk_reduce_args *args, const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
