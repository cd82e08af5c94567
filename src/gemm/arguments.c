#include "arguments.h"

const struct gemm_names halfk_native_names = {"m",
                                              "n",
                                              "k",
                                              "c",
                                              "ldc",
                                              "precision",
                                              "packed",
                                              .a = {"a.data", "a.ld", "a.type", "a.layout", false},
                                              .b = {"b.data", "b.ld", "b.type", "b.layout", true}};

halfk_status halfk_check_matrix(const char *call, const struct matrix_names *names, halfk_matrix matrix,
                                struct named_size rows, struct named_size columns) {
    if (matrix.layout == HALFK_PACKED)
        return INVALID(call, "%s (%d) is HALFK_PACKED, which only a product's B may be", names->layout,
                       HALFK_PACKED);
    TRY(check_enum(call, names->layout, (int)matrix.layout, HALFK_TRANSPOSED));
    TRY(names->is_weight ? check_weight_type(call, names->type, matrix.type)
                         : check_float_type(call, names->type, matrix.type));
    TRY(check_pointer(call, names->data, matrix.data));
    bool transposed = matrix.layout == HALFK_TRANSPOSED;
    struct named_size stride = {names->ld, stride_of(matrix, rows.value, columns.value)};
    return check_rows(call, transposed ? columns : rows, transposed ? rows : columns, stride,
                      size_of(matrix.type));
}

static halfk_status check_packed_b(const char *call, const struct gemm_names *names,
                                   const halfk_gemm_args *args) {
    const struct packed_header header = header_of(args->b.data);
    if (!form_of(args->b.data))
        return INVALID(call, "%s is given as packed, but was not packed for these kernels", names->b.data);
    if (header.is_normwise && args->precision != HALFK_NORMWISE)
        return INVALID(call, "%s was packed for HALFK_NORMWISE, but %s (%d) is another", names->b.data,
                       names->precision, (int)args->precision);
    if (header.n == args->n && header.k == args->k) return HALFK_OK;
    return INVALID(call, "%s (%zu) and %s (%zu) are not those that %s was packed for: %zu and %zu", names->n,
                   args->n, names->k, args->k, names->b.data, (size_t)header.n, (size_t)header.k);
}

static halfk_status check_operands(const char *call, const struct gemm_names *names,
                                   const halfk_gemm_args *args) {
    struct named_size m = {names->m, args->m}, n = {names->n, args->n}, k = {names->k, args->k};
    if (args->k > 0) TRY(halfk_check_matrix(call, &names->a, args->a, m, k));
    if (args->b.layout == HALFK_PACKED && args->b.data) return check_packed_b(call, names, args);
    if (args->k == 0) return HALFK_OK;
    TRY(check_pointer(call, names->b.data, args->b.data));
    return halfk_check_matrix(call, &names->b, args->b, k, n);
}

static const struct matrix_names residual_names = {.data = "residual", .ld = "ldr", .type = "residual_type"},
                                 gate_names = {.data = "gate", .ld = "ldg", .type = "gate_type"};

/* A matrix of C's shape, which may be C itself. */
static halfk_status check_like_c(const char *call, const struct matrix_names *names, halfk_matrix x,
                                 const halfk_gemm_args *args, struct named_size m, struct named_size n) {
    size_t ld = or_default(x.ld, args->n), ldc = or_default(args->ldc, args->n);
    TRY(check_float_type(call, names->type, x.type));
    TRY(check_rows(call, m, n, (struct named_size){names->ld, ld}, size_of(x.type)));
    if (x.data != args->c || (x.type == args->c_type && (ld == ldc || args->m == 1))) return HALFK_OK;
    return INVALID(call, "%s is c, but %s (%d) and %s (%zu) are not c_type (%d) and ldc (%zu)", names->data,
                   names->type, (int)x.type, names->ld, ld, (int)args->c_type, ldc);
}

halfk_status halfk_check_gemm(const char *call, const struct gemm_names *names, const halfk_gemm_args *args) {
    struct named_size m = {names->m, args->m}, n = {names->n, args->n};
    TRY(check_pointer(call, names->c, args->c));
    TRY(check_float_type(call, "c_type", args->c_type));
    TRY(check_rows(call, m, n, (struct named_size){names->ldc, or_default(args->ldc, args->n)},
                   size_of(args->c_type)));
    TRY(check_operands(call, names, args));
    if (args->bias) TRY(check_weight_type(call, "bias_type", args->bias_type));
    if (args->residual)
        TRY(check_like_c(call, &residual_names,
                         (halfk_matrix){args->residual, args->ldr, args->residual_type, HALFK_ROW_MAJOR},
                         args, m, n));
    if (args->gate)
        TRY(check_like_c(call, &gate_names,
                         (halfk_matrix){args->gate, args->ldg, args->gate_type, HALFK_ROW_MAJOR}, args, m,
                         n));
    TRY(check_enum(call, names->precision, (int)args->precision, HALFK_NORMWISE));
    return halfk_check_activation(call, args->activation);
}
