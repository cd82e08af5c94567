#include "rows.h"

#include "flaw.h"

#include <string.h>

static double made_hostile(enum hostility hostility, halfk_type type, double value, size_t row,
                           size_t column) {
    switch (hostility) {
    case FAR_FROM_ZERO: return (row % 2 ? -60000 : 60000) + (value > 1.9 ? 32 : 0);
    case ONE_OUTLIER: return column == 0 ? 30000 : value;
    case CONSTANT: return 0.7 + (double)(row % 5) * 16001;
    case WIDELY_SPREAD: return 20 * value;
    case PARTLY_MASKED: return row % 3 == 2 || value < 0 ? -INFINITY : value;
    case MANY_DEVIATIONS: return type == HALFK_F32 ? value + 1e6 : value;
    case NEAR_THE_LIMIT:
        return type == HALFK_F32 && fabs(value) < 4 ? ldexp(value + 3.0 * (row % 3 == 1), row % 2 ? 120 : 60)
                                                    : value;
    default: return value;
    }
}

const struct tensor *add_overwritten(struct problem *problem, const char *name, const struct tensor *values) {
    struct tensor *copy =
        add_blank(problem, strided(problem, matrix_of(name, values->type, values->rows, values->columns)));
    for (size_t row = 0; values->data && row < values->rows; row++)
        memcpy(tensor_row(copy, row), tensor_row(values, row), tensor_row_bytes(values));
    return mark_as_output(copy);
}

struct row_buffers add_row_buffers(struct problem *problem, struct rows_case shape) {
    problem->takes_pool = true;
    problem_describe(problem, "; %zu x %zu, hostility %d, in place %d, types %d %d", shape.rows,
                     shape.columns, shape.hostility, shape.in_place, shape.input_type, shape.output_type);
    struct tensor matrix = matrix_of("input", shape.input_type, shape.rows, shape.columns);
    const struct tensor *values = add_input(problem, strided(problem, matrix), shape.setting.data);
    for (size_t row = 0; shape.hostility != FRIENDLY && row < shape.rows; row++)
        for (size_t column = 0; column < shape.columns; column++)
            tensor_set(
                values, row, column,
                made_hostile(shape.hostility, values->type, tensor_get(values, row, column), row, column));
    if (shape.in_place) {
        const struct tensor *output = add_overwritten(problem, "output", values);
        return (struct row_buffers){values, output, output};
    }
    matrix = matrix_of("output", shape.output_type, shape.rows, shape.columns);
    matrix.stride += 2 * shape.setting.gap;
    return (struct row_buffers){values, values, add_output(problem, matrix)};
}

void offer_wrong_matrix(struct problem *problem, const char *name, void *pointer, const char *ld_name,
                        size_t *ld, const struct tensor *tensor) {
    offer_null(problem, name, pointer);
    offer_wrong_strides(problem, ld_name, ld, tensor);
}

void offer_wrong_types(struct problem *problem, struct row_buffers buffers, halfk_type *input_type,
                       halfk_type *output_type) {
    if (!buffers.input->data) return;
    offer_non_float_type(problem, "input_type", input_type);
    offer_non_float_type(problem, "output_type", output_type);
    if (buffers.input == buffers.output)
        offer_int(problem, "output_type", output_type, *input_type == HALFK_F16 ? HALFK_F32 : HALFK_F16);
}
