/* Random contents for tensors. */
#ifndef HALFK_TESTS_DATA_H
#define HALFK_TESTS_DATA_H

#include "draw.h"
#include "tensor.h"

enum data {
    ORDINARY,       /* magnitudes from 1/8 to 2; for integer types, a few thousand */
    SMALL_INTEGERS, /* -4 to 4: every precision sums these exactly, so one lost term shows at any length */
    GAUSSIAN,
    SUBNORMAL,    /* as fp16 */
    BETWEEN_BF16, /* halfway between two bf16s and all positive, so that the errors of a split add up */
    FULL_RANGE,   /* any finite fp16; for integer types, any value and often an extreme */
    NOT_FINITE,   /* ordinary, with a few infinities and NaNs */
    ZEROS,
    ABOVE_HALVES, /* in F32 and BF16, ordinary times 2^45; in F16, ordinary */
    BELOW_HALVES  /* the same, with 2^-45 */
};

const char *data_name(enum data data);

/* fp32 values get more bits than fp16 holds, unless the data's kind forbids it. */
void tensor_fill(const struct tensor *tensor, enum data data, struct source *random);

/* Brings each finite value within fp16's range, as packing in most precisions demands. */
void limit_to_halves(const struct tensor *tensor);

#endif
