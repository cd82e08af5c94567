#include "operands.h"

#include "flaw.h"

const char *const a_field_names[4] = {"a.data", "a.ld", "a.type", "a.layout"};
const char *const b_field_names[4] = {"b.data", "b.ld", "b.type", "b.layout"};

static const struct tensor *add_stored(struct problem *problem, struct tensor matrix, halfk_layout layout,
                                       enum data data) {
    if (layout == HALFK_TRANSPOSED) matrix = matrix_of(matrix.name, matrix.type, matrix.columns, matrix.rows);
    return add_input(problem, strided(problem, matrix), data);
}

static halfk_matrix as_argument(const struct tensor *stored, halfk_layout layout) {
    return (halfk_matrix){stored->data, stride_argument(stored), stored->type, layout};
}

static void describe_product(struct problem *problem, const struct gemm_case *spec) {
    problem_describe(
        problem, "; m %zu, n %zu, k %zu, precision %d, A type %d layout %d, B type %d layout %d%s", spec->m,
        spec->n, spec->k, spec->precision, spec->a_type, spec->a_layout, spec->b_type, spec->b_layout,
        !spec->packed            ? ""
        : spec->packed_as_halves ? " packed as halves"
                                 : " packed");
}

struct operands add_operands(struct problem *problem, struct gemm_case spec) {
    describe_product(problem, &spec);
    if (spec.exact) problem->exact = true;
    struct operands operands = {.spec = spec};
    operands.stored_a = add_stored(problem, matrix_of("A", spec.a_type, spec.m, spec.k), spec.a_layout,
                                   problem->setting.data);
    operands.stored_b = add_stored(problem, matrix_of("B", spec.b_type, spec.k, spec.n), spec.b_layout,
                                   problem->setting.weights);
    if (spec.edit_operands) spec.edit_operands(operands.stored_a, operands.stored_b);
    if (spec.packed && !keeps_range_of_b(&spec)) limit_to_halves(operands.stored_b);
    operands.a = as_argument(operands.stored_a, spec.a_layout);
    operands.b = as_argument(operands.stored_b, spec.b_layout);
    if (spec.packed) {
        size_t bytes = halfk_packed_b_size_for(packing_precision(&spec), spec.n, spec.k);
        void *packed = add_blank(problem, raw_array_of("packed B", 1, bytes))->data;
        expect_ok(halfk_pack_b_for(packing_precision(&spec), spec.n, spec.k, operands.b, packed));
        operands.b = (halfk_matrix){.data = packed, .layout = HALFK_PACKED};
    }
    return operands;
}

/* `count` rows of k values each, as the library takes them. */
static const struct tensor *add_runs_of_k(struct problem *problem, const struct tensor *stored,
                                          bool transpose, bool keeps_range, size_t count, size_t k) {
    const struct tensor *runs = add_blank(problem, matrix_of("reference operand", HALFK_F32, count, k));
    for (size_t row = 0; row < stored->rows; row++) {
        for (size_t column = 0; column < stored->columns; column++) {
            double value = tensor_get(stored, row, column);
            if (!keeps_range) value = half_value(nearest_half(value));
            ((float *)runs->data)[transpose ? column * k + row : row * k + column] = (float)value;
        }
    }
    return runs;
}

struct sum product_at(struct problem *problem, struct operands *operands, size_t row, size_t column) {
    const struct gemm_case *spec = &operands->spec;
    struct sum sum = {0};
    if (spec->k == 0) return sum;
    if (!operands->a_rows) {
        operands->a_rows = add_runs_of_k(problem, operands->stored_a, spec->a_layout == HALFK_TRANSPOSED,
                                         spec->precision == HALFK_NORMWISE, spec->m, spec->k);
        operands->b_columns = add_runs_of_k(problem, operands->stored_b, spec->b_layout == HALFK_ROW_MAJOR,
                                            keeps_range_of_b(spec), spec->n, spec->k);
    }
    const float *a = tensor_row(operands->a_rows, row), *b = tensor_row(operands->b_columns, column);
    double a_squares = 0, b_squares = 0;
    for (size_t i = 0; i < spec->k; i++) add_term(&sum, (double)a[i] * b[i]);
    for (size_t i = 0; spec->precision == HALFK_NORMWISE && i < spec->k; i++) {
        a_squares += (double)a[i] * a[i];
        b_squares += (double)b[i] * b[i];
    }
    sum.norms = sqrt(a_squares * b_squares);
    return sum;
}

void offer_wrong_matrices(struct problem *problem, const char *const names[4], halfk_matrix *matrix,
                          const struct tensor *stored) {
    if (!stored->data) return;
    offer_null(problem, names[0], &matrix->data);
    offer_unknown_enum(problem, names[3], &matrix->layout, HALFK_PACKED);
    if (matrix->layout == HALFK_PACKED) return;
    offer_wrong_strides(problem, names[1], &matrix->ld, stored);
    (names == a_field_names ? offer_non_float_type : offer_non_weight_type)(problem, names[2], &matrix->type);
}
