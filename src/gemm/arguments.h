/* The checks of a product's arguments, and their defaults. */
#ifndef HALFK_GEMM_ARGUMENTS_H
#define HALFK_GEMM_ARGUMENTS_H

#include "gemm.h"
#include "packed_forms.h"

/* The stride of a matrix that is not packed. */
INLINE size_t stride_of(halfk_matrix matrix, size_t rows, size_t columns) {
    return or_default(matrix.ld, matrix.layout == HALFK_TRANSPOSED ? rows : columns);
}

/* For a matrix that is not empty, and must not be packed. */
halfk_status halfk_check_matrix(const char *call, const struct matrix_names *names, halfk_matrix matrix,
                                struct named_size rows, struct named_size columns);

/* For a product whose C is not empty. */
halfk_status halfk_check_gemm(const char *call, const struct gemm_names *names, const halfk_gemm_args *args);

INLINE bool is_like_matrix(halfk_matrix x, halfk_matrix model) {
    return (x.ld == model.ld) & (x.type == model.type) & (x.layout == model.layout) &
           (!x.data == !model.data);
}

/* Whether the two differ in nothing that a check or a plan depends on. `model` has passed its check. */
INLINE bool is_like(const halfk_gemm_args *x, const halfk_gemm_args *model) {
    bool has_same_operands =
        ((x->m == model->m) & (x->n == model->n) & (x->k == model->k) & (x->precision == model->precision)) &&
        is_like_matrix(x->a, model->a) && is_like_matrix(x->b, model->b);
    bool has_same_epilogue =
        (x->c != NULL) & (x->ldc == model->ldc) & (x->c_type == model->c_type) & (!x->bias == !model->bias) &
        (x->bias_type == model->bias_type) & (!x->residual == !model->residual) & (!x->gate == !model->gate) &
        (memcmp((const char *)&x->activation, (const char *)&model->activation, sizeof x->activation) == 0);
    if (!has_same_operands || !has_same_epilogue) return false;
    if (x->residual && (x->ldr != model->ldr || x->residual_type != model->residual_type ||
                        (x->residual == x->c) != (model->residual == model->c)))
        return false;
    if (x->gate && (x->ldg != model->ldg || x->gate_type != model->gate_type ||
                    (x->gate == x->c) != (model->gate == model->c)))
        return false;
    return x->b.layout != HALFK_PACKED || x->b.data == model->b.data ||
           memcmp((const char *)x->b.data, model->b.data, sizeof(struct packed_header)) == 0;
}

#endif
