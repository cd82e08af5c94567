/* One operation and one activation, on rows that are contiguous or constant. */
#include "contract.h"
#include "epilogue/activations.h"
#include "simd/spans.h"

/* One row of an operand. */
struct operand {
    const void *row; /* NULL: every element is `constant` */
    halfk_type type;
    vfloat constant;
};

INLINE struct operand operand_at(const struct plane *plane, halfk_type type, size_t row) {
    const void *data = plane_at(plane, row, 0);
    if (plane->column_stride != 0) return (struct operand){data, type, splat(0)};
    return (struct operand){NULL, type, splat(load_as(type, data, 0, 1)[0])};
}

/* Spare lanes hold 1, with which no operation raises a floating-point flag. */
INLINE void load_operand(vfloat *x, const struct operand *operand, const struct span span) {
    if (__builtin_expect(operand->row != NULL, true))
        load_span(x, operand->type, operand->row, span);
    else
        UNROLLED (i, span.vectors) x[i] = operand->constant;
    UNROLLED (i, span.vectors) x[i] = padded(x[i], span.lanes, 1);
}

/* at_least and at_most keep only their second argument's NaN. */
INLINE vfloat or_nan_of(vfloat x, vfloat result) {
    return where((vint)(x != x), x, result); // NOLINT(misc-redundant-expression)
}

INLINE void operate(int operation, vfloat *x, const vfloat *y, const size_t count) {
    /* clang-format off */
    switch (operation) {
    case HALFK_ADD:          UNROLLED (i, count) x[i] += y[i]; break;
    case HALFK_SUBTRACT:     UNROLLED (i, count) x[i] -= y[i]; break;
    case HALFK_MULTIPLY:     UNROLLED (i, count) x[i] *= y[i]; break;
    case HALFK_DIVIDE:       UNROLLED (i, count) x[i] /= y[i]; break;
    case HALFK_MINIMUM:      UNROLLED (i, count) x[i] = or_nan_of(x[i], at_most(x[i], y[i])); break;
    case HALFK_MAXIMUM:      UNROLLED (i, count) x[i] = or_nan_of(x[i], at_least(x[i], y[i])); break;
    case HALFK_RECIPROCAL:   UNROLLED (i, count) x[i] = 1.0f / x[i]; break;
    case HALFK_SQRT:         UNROLLED (i, count) x[i] = square_root(x[i]); break;
    case OPERATION_HALF_EXP: UNROLLED (i, count) x[i] = exponential(at_most(splat(88), x[i])); break;
    case OPERATION_SOFTCAP:  UNROLLED (i, count) x[i] = y[i] * hyperbolic_tangent(x[i] / y[i]); break;
    default: break;
    }
    /* clang-format on */
}

INLINE void compute_span(struct formula formula, const struct operand *a, const struct operand *b,
                         halfk_type output_type, void *output, const struct span span) {
    vfloat x[SPAN_VECTORS], y[SPAN_VECTORS];
    load_operand(x, a, span);
    if (formula.operation != HALFK_COPY) {
        load_operand(y, b, span);
        operate(formula.operation, x, y, span.vectors);
    }
    UNROLLED (i, span.vectors) x[i] = padded(x[i], span.lanes, 0);
    activate(x, span.vectors, formula.activation);
    store_span(x, output_type, output, span);
}

struct block {
    const struct plane *a, *b, *output;
    size_t rows, columns;
};

INLINE void compute_rows(struct block block, struct formula formula, halfk_type a_type, halfk_type b_type,
                         halfk_type output_type) {
    for (size_t r = 0; r < block.rows; r++) {
        struct operand a = operand_at(block.a, a_type, r);
        struct operand b = reads_b(formula.operation) ? operand_at(block.b, b_type, r) : a;
        void *output = plane_at(block.output, r, 0);
        FOR_SPANS(span, 0, block.columns, compute_span(formula, &a, &b, output_type, output, span));
    }
}

/* The commonest formulas have so little arithmetic that testing the options would show, so they get loops of
 * their own. */
static void compute(const struct formula *formula, const struct plane *a, const struct plane *b,
                    const struct plane *output, size_t rows, size_t columns) {
    NOTE_RUN(arithmetic);
    struct block block = {a, b, output, rows, columns};
    bool is_bare = SPAN_VECTORS > 1 && formula->activation.kind == HALFK_IDENTITY;
    bool has_halves = a->type == HALFK_F16 && b->type == HALFK_F16 && output->type == HALFK_F16;
    if (is_bare && has_halves && formula->operation == HALFK_ADD)
        compute_rows(block, (struct formula){.operation = HALFK_ADD}, HALFK_F16, HALFK_F16, HALFK_F16);
    else if (is_bare && has_halves && formula->operation == HALFK_MULTIPLY)
        compute_rows(block, (struct formula){.operation = HALFK_MULTIPLY}, HALFK_F16, HALFK_F16, HALFK_F16);
    else if (is_bare && formula->operation == HALFK_COPY)
        compute_rows(block, (struct formula){.operation = HALFK_COPY}, a->type, HALFK_F16, output->type);
    else
        compute_rows(block, *formula, a->type, b->type, output->type);
}

/* LANES rows fill `columns` vectors, each of which is a permutation of their values. */
static void spread(const void *values, halfk_type type, size_t rows, size_t columns, float *repeated) {
    vint row_of_lane[MOST_SPREAD_COLUMNS];
    for (size_t v = 0; v < columns; v++) {
        vfloat element = __builtin_convertvector(lane_numbers() + (int32_t)(v * LANES), vfloat);
        row_of_lane[v] = __builtin_convertvector((element + 0.5f) * (1 / (float)columns), vint);
    }
    for (size_t r = 0; r < rows; r += LANES) {
        vfloat x = load_as(type, values, r, rows - r);
        for (size_t v = 0; v < columns; v++)
            store_f32(repeated + r * columns + v * LANES, permute(x, row_of_lane[v]));
    }
}

const struct arithmetic_kernels KERNEL(arithmetic) = {compute, spread};
