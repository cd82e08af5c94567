/* A product that has been checked, as the planner and the tiles see it: every default filled in. */
#ifndef HALFK_GEMM_PROBLEM_H
#define HALFK_GEMM_PROBLEM_H

#include "arguments.h"
#include "operands.h"
#include "packed_b.h"

struct gemm_problem {
    size_t m, n, k;
    halfk_matrix a, b; /* a B that is still HALFK_PACKED is panels, and `data` is the first */
    bool b_is_int16;
    /* It is the caller's product transposed: Cᵀ = Bᵀ Aᵀ. The methods fill their vectors along n or k, so this
     * is how a narrow product fills them along m. */
    bool is_swapped;
};

/* A single row or column without gaps has both layouts, and the one along k is the faster. */
INLINE halfk_matrix resolved(halfk_matrix matrix, size_t rows, size_t columns, size_t k,
                             halfk_layout along_k) {
    matrix.ld = stride_of(matrix, rows, columns);
    if (matrix.ld == 1 && rows * columns == k) return (halfk_matrix){matrix.data, k, matrix.type, along_k};
    return matrix;
}

INLINE struct gemm_problem problem_of(const halfk_gemm_args *args) {
    size_t m = args->m, n = args->n, k = args->k;
    struct gemm_problem problem = {m,       n,     k,    resolved(args->a, m, k, k, HALFK_ROW_MAJOR),
                                   args->b, false, false};
    if (k == 0) return (struct gemm_problem){.m = m, .n = n};
    if (args->b.layout != HALFK_PACKED) {
        problem.b = resolved(args->b, k, n, k, HALFK_TRANSPOSED);
        return problem;
    }
    const char *values = (const char *)args->b.data + PACKED_HEADER_BYTES;
    enum packed_form form = form_of(args->b.data);
    problem.b = form == HALF_COLUMNS ? (halfk_matrix){values, k, HALFK_F16, HALFK_TRANSPOSED}
                                     : (halfk_matrix){values, PANEL, HALFK_F16, HALFK_PACKED};
    problem.b_is_int16 = form == INT16_PANELS;
    return problem;
}

/* For a narrow product. Its B, if packed, is one panel of halves, and so a row-major matrix. */
INLINE struct gemm_problem swapped(struct gemm_problem problem) {
    return (struct gemm_problem){
        problem.n, problem.m, problem.k, transposed(problem.b), transposed(problem.a), false, true};
}

INLINE struct epilogue epilogue_of(const halfk_gemm_args *args) {
    return (struct epilogue){.c = args->c,
                             .bias = args->bias,
                             .residual = args->residual,
                             .ldc = or_default(args->ldc, args->n),
                             .ldr = or_default(args->ldr, args->n),
                             .c_type = args->c_type,
                             .bias_type = args->bias_type,
                             .residual_type = args->residual_type,
                             .alpha = args->alpha ? *args->alpha : 1,
                             .beta = args->beta,
                             .activation = args->activation};
}

#endif
