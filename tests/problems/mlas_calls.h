/* MLAS's calls on rows and elements, and its products with transposes. */
#ifndef HALFK_TESTS_MLAS_CALLS_H
#define HALFK_TESTS_MLAS_CALLS_H

#include "problem.h"

enum mlas_call {
    MLAS_ADD,
    MLAS_MULTIPLY,
    MLAS_EXP,
    MLAS_TANH,
    MLAS_SOFTCAP,
    MLAS_GELU,
    MLAS_ACTIVATE,
    MLAS_TRANSPOSITION,
    MLAS_SOFTMAX,
    MLAS_ROTATE,
    MLAS_GEMM,
    MLAS_GEMM_BATCH,
    MLAS_CALLS
};

struct mlas_case {
    enum mlas_call call;
    size_t rows, columns; /* a call on a vector has one row, and a rotation twice the columns */
    size_t depth;         /* of a product */
    /* The call's choices, in its own order: GELU's tanh form; log and smooth; interleaved; the two
     * transposes. */
    bool first_option, second_option;
    struct setting setting;
};

struct problem *mlas_call_problem(struct mlas_case spec);

#endif
