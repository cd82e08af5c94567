/* A product that has been checked, as the planner and the tiles see it: every default filled in. */
#ifndef HALFK_GEMM_PROBLEM_H
#define HALFK_GEMM_PROBLEM_H

#include "arguments.h"
#include "operands.h"
#include "packed_b.h"

/* A matrix but for its address. One that is still HALFK_PACKED is panels. */
struct operand {
    size_t ld;
    halfk_type type;
    halfk_layout layout;
};

struct gemm_problem {
    size_t m, n, k;
    struct operand a, b;
    bool b_is_int16;
    /* It is the caller's product transposed: Cᵀ = Bᵀ Aᵀ. The methods fill their vectors along n or k, so this
     * is how a narrow product fills them along m. */
    bool is_swapped;
};

/* A single row or column without gaps has both layouts, and the one along k is the faster. */
INLINE void describe_operand(struct operand *operand, const halfk_matrix *matrix, size_t rows, size_t columns,
                             size_t k, halfk_layout along_k) {
    size_t ld = stride_of(*matrix, rows, columns);
    bool has_both = ld == 1 && rows * columns == k;
    operand->ld = has_both ? k : ld;
    operand->type = matrix->type;
    operand->layout = has_both ? along_k : matrix->layout;
}

INLINE void describe_problem(struct gemm_problem *p, const halfk_gemm_args *args) {
    p->m = args->m;
    p->n = args->n;
    p->k = args->k;
    p->b_is_int16 = p->is_swapped = false;
    describe_operand(&p->a, &args->a, p->m, p->k, p->k, HALFK_ROW_MAJOR);
    if (args->b.layout != HALFK_PACKED || p->k == 0) {
        describe_operand(&p->b, &args->b, p->k, p->n, p->k, HALFK_TRANSPOSED);
        return;
    }
    enum packed_form form = form_of(args->b.data);
    p->b = form == HALF_COLUMNS ? (struct operand){p->k, HALFK_F16, HALFK_TRANSPOSED}
                                : (struct operand){PANEL, HALFK_F16, HALFK_PACKED};
    p->b_is_int16 = form == INT16_PANELS;
}

/* For a narrow product. Its B, if packed, is one panel of halves, and so a row-major matrix. */
INLINE void swap_problem(struct gemm_problem *p) {
    struct operand a = {p->b.ld, p->b.type, other_layout(p->b.layout)},
                   b = {p->a.ld, p->a.type, other_layout(p->a.layout)};
    *p = (struct gemm_problem){p->n, p->m, p->k, a, b, .is_swapped = true};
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
