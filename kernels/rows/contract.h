/* The contracts of softmax, the norms, rotary embedding and reductions. In each problem's `args` no field has
 * a default: every ld, size and epsilon is set. */
#ifndef HALFK_ROWS_CONTRACT_H
#define HALFK_ROWS_CONTRACT_H

#include "selection.h"

struct softmax_problem {
    halfk_softmax_args args;
    float sink; /* one more element of every row, which has no output; -infinity for none */
};

struct norm_problem {
    halfk_norm_args args;
    bool centres; /* layer norm does, and RMS norm does not */
};

/* The outputs of each outer index are cut into strips, which stand for the job's rows. */
struct reduce_problem {
    halfk_reduce_args args;
    size_t strips;        /* for each outer index */
    size_t strip_columns; /* a multiple of KEPT_ROW_STEP */
};

INLINE bool finds_index(halfk_reduction reduction) { return reduction >= HALFK_REDUCE_ARGMAX; }

/* Computes some rows of a problem of its own kind; rotary embedding's is a halfk_rope_args. */
struct row_kernel {
    void (*run)(const void *problem, struct range rows, float *scratch);
};

enum {
    FP32_TERMS = 2048,  /* the most terms that are summed in fp32, before going into a double */
    KEPT_ROW_STEP = 16, /* floats */
    ROWS_ABREAST = 4,
    MOST_COLUMNS_ABREAST = 256,
    MOST_KEPT_COLUMNS = 1 << 18 /* a longer row's exponentials are computed twice */
};

/* Softmax keeps the exponentials of one long row of halves, or of the short ones that it takes abreast. */
INLINE size_t softmax_scratch_floats(const halfk_softmax_args *args) {
    size_t rows = args->columns <= MOST_COLUMNS_ABREAST ? ROWS_ABREAST : 1;
    if (args->log || (rows == 1 && (args->output_type == HALFK_F32 || args->columns > MOST_KEPT_COLUMNS)))
        return 0;
    return rows * round_up_to_power(args->columns, KEPT_ROW_STEP);
}

/* The floats in a norm's scratch. 16-bit weights are widened there, if they serve enough rows and fit in L1.
 */
INLINE size_t widened_weights(const halfk_norm_args *args) {
    size_t floats = round_up_to_power(args->columns, KEPT_ROW_STEP) * (args->bias ? 2 : 1);
    return args->gain && args->weight_type != HALFK_F32 && args->rows >= 8 && floats <= 4096 ? floats : 0;
}

/* Whether transposing the rows costs less than reducing each across its lanes. */
INLINE bool has_short_rows(const halfk_reduce_args *args) {
    return args->inner == 1 && args->length <= (finds_index(args->reduction) ? 96 : 40);
}

enum { FLOATS_PER_COLUMN = 3 }; /* of a strip: a float, and a double or an index */

INLINE size_t reduce_scratch_floats(const struct reduce_problem *p) {
    return (FLOATS_PER_COLUMN + (has_short_rows(&p->args) ? p->args.length : 0)) * p->strip_columns;
}

extern const struct row_kernel BASE_KERNELS(softmax), BASE_KERNELS(norm), BASE_KERNELS(rope),
    BASE_KERNELS(reduce);
extern const struct kernel_choice halfk_softmax_choices[], halfk_norm_choices[], halfk_rope_choices[],
    halfk_reduce_choices[];

#endif
