/* Problems for softmax, the norms and rotary embedding. */
#ifndef HALFK_TESTS_ROWS_H
#define HALFK_TESTS_ROWS_H

#include "problem.h"

/* Rows that defeat a careless method. */
enum hostility {
    FRIENDLY,
    FAR_FROM_ZERO, /* neighbouring halves near 60,000 */
    ONE_OUTLIER,   /* in the first column */
    CONSTANT,
    WIDELY_SPREAD,   /* 20 times the data */
    PARTLY_MASKED,   /* about half are -infinity, and all of every third row */
    MANY_DEVIATIONS, /* in F32, a mean of a million times the deviation */
    NEAR_THE_LIMIT,  /* in F32, 2^60 or 2^120 times the data */
    HOSTILITIES
};

struct rows_case {
    size_t rows, columns;
    enum hostility hostility;
    bool in_place; /* if so, the output has input_type */
    struct setting setting;
    halfk_type input_type, output_type;
};

struct softmax_case {
    struct rows_case shape;
    bool log;
};

struct norm_case {
    struct rows_case shape;
    bool rms, gain, bias, residual;
    enum { NO_SUM, SUM_APART, SUM_OVER_RESIDUAL } sum;
    halfk_type weight_type;
    float epsilon;
};

struct rope_case {
    size_t tokens, heads, head_size, rotary_size;
    bool interleaved, positions, in_place;
    halfk_type table_type;
    struct setting setting;
    halfk_type input_type, output_type;
};

struct problem *softmax_problem(struct softmax_case spec);
struct problem *norm_problem(struct norm_case spec);
struct problem *rope_problem(struct rope_case spec);

/* ---- For those three ---- */

/* `values` keeps the input for the reference, since `input` may be the output. */
struct row_buffers {
    const struct tensor *values, *input, *output;
};

struct row_buffers add_row_buffers(struct problem *problem, struct rows_case shape);

/* An output that starts as a copy of `values`. */
const struct tensor *add_overwritten(struct problem *problem, const char *name, const struct tensor *values);

/* A NULL matrix, and a wrong ld. */
void offer_wrong_matrix(struct problem *problem, const char *name, void *pointer, const char *ld_name,
                        size_t *ld, const struct tensor *tensor);

/* A type that is no float, and in place, types that differ. */
void offer_wrong_types(struct problem *problem, struct row_buffers buffers, halfk_type *input_type,
                       halfk_type *output_type);

static inline struct interval around(double value, double error) {
    return isfinite(value) ? (struct interval){value - error, value + error} : exactly(value);
}

/* What softmax or log-softmax may give, where the second is exactly `logarithm`. */
static inline struct interval softmax_bound(double logarithm, bool is_log, halfk_type output_type) {
    if (output_type == HALFK_F32)
        return is_log ? around(logarithm, 0x1p-15 + 0x1p-22 * fabs(logarithm))
                      : around(exp(logarithm), 0x1p-14 * exp(logarithm) + 0x1p-148);
    if (is_log) return around(logarithm, 0x1p-13 * (1 + fabs(logarithm)));
    return around(exp(logarithm), 0x1p-13 * exp(logarithm) + 0x1p-26);
}

#endif
