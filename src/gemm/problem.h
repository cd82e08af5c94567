/* A product that has been checked, as the planner and the tiles see it: every default filled in. */
#ifndef HALFK_GEMM_PROBLEM_H
#define HALFK_GEMM_PROBLEM_H

#include "arguments.h"
#include "operands.h"

/* A matrix but for its address. One that is still HALFK_PACKED is panels. */
struct operand {
    size_t ld;
    halfk_type type;
    halfk_layout layout;
};

struct gemm_problem {
    size_t m, n, k;
    struct operand a, b;
    const struct packed_form *form; /* of B, if it is still HALFK_PACKED */
    size_t scales, lifts;           /* as in its header */
    bool rounds;                    /* both operands, to fp16 */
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
    p->form = NULL;
    p->scales = p->lifts = 0;
    p->rounds = args->precision != HALFK_NORMWISE;
    p->is_swapped = false;
    describe_operand(&p->a, &args->a, p->m, p->k, p->k, HALFK_ROW_MAJOR);
    if (args->b.layout != HALFK_PACKED || p->k == 0) {
        describe_operand(&p->b, &args->b, p->k, p->n, p->k, HALFK_TRANSPOSED);
        return;
    }
    const struct packed_form *form = form_of(args->b.data);
    ASSUME(form);
    if (form->b_form == B_COLUMNS) {
        p->b = (struct operand){p->k, form->type, HALFK_TRANSPOSED};
        return;
    }
    const struct packed_header header = header_of(args->b.data);
    p->b = (struct operand){PANEL, form->type, HALFK_PACKED};
    p->form = form;
    p->scales = (size_t)header.scales;
    p->lifts = (size_t)header.lifts;
}

/* How B lies. */
INLINE enum b_form b_form_of(const struct gemm_problem *p) {
    if (p->form) return p->form->b_form;
    return p->b.layout == HALFK_TRANSPOSED ? B_COLUMNS : p->b.type == HALFK_F16 ? B_HALVES : B_ROWS;
}

/* Whether B's elements are the weights themselves. */
INLINE bool has_plain_b(const struct gemm_problem *p) { return !holds_integers(b_form_of(p)) && !p->scales; }

/* The traits that would break a promise. */
INLINE unsigned unwanted_traits(const struct gemm_problem *p) {
    if (p->rounds) return 0;
    return (p->a.type != HALFK_F16 || p->lifts ? ROUNDS_A : 0) | (p->b.type != HALFK_F16 ? ROUNDS_B : 0) |
           (p->form ? p->form->unwanted : 0);
}

/* For a narrow product whose B is plain. If packed, that is one panel of halves, and so a row-major matrix.
 */
INLINE void swap_problem(struct gemm_problem *p) {
    struct operand a = {p->b.ld, p->b.type, other_layout(p->b.layout)},
                   b = {p->a.ld, p->a.type, other_layout(p->a.layout)};
    *p = (struct gemm_problem){p->n, p->m, p->k, a, b, .rounds = p->rounds, .is_swapped = true};
}

INLINE const void *values_of_b(const halfk_gemm_args *args) {
    return (const char *)args->b.data + (args->b.layout == HALFK_PACKED ? PACKED_HEADER_BYTES : 0);
}

/* The scales or the lifts that are at this offset in a packed B, or NULL. */
INLINE const void *floats_of_b(const halfk_gemm_args *args, size_t offset) {
    return offset ? (const char *)args->b.data + offset : NULL;
}

/* Without B's scales. */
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
                             .activation = args->activation,
                             .gate = args->gate,
                             .ldg = or_default(args->ldg, args->n),
                             .gate_type = args->gate_type};
}

#endif
