#include "plan.h"

#include "base/strides.h"

enum {
    CAST_ELEMENTS = 2048,       /* in a block with casts, so that its buffers stay in L1 */
    STAGED_ELEMENTS = 4096,     /* in one that is only staged */
    DIRECT_ELEMENTS = 16384,    /* in one with no buffer */
    SQUARE_SIDE = 64,           /* of a block that is transposed */
    FEW_ELEMENTS = 256,         /* a block's overhead shows below this */
    UNCACHED_ELEMENTS = 3 << 20 /* a transpose of more is likely to come from DRAM */
};

static enum method method_for(const struct elementwise_problem *p) {
    halfk_type from = p->types[TENSOR_A], to = p->types[TENSOR_OUTPUT];
    bool has_integers = computes_integers(p);
    if (is_plain_copy(p->formula) && columns_of(p)->strides[TENSOR_A] != 0) {
        halfk_type widest = has_integers ? HALFK_I64 : HALFK_F32;
        if (from == to) return ONLY_MOVES;
        if ((from == widest || to == widest) && from != HALFK_F16 && to != HALFK_F16) return ONLY_CASTS;
    }
    return has_integers                          ? INTEGER_FUNCTION
           : is_arithmetic(p->formula.operation) ? ARITHMETIC
                                                 : FLOAT_FUNCTION;
}

/* A dimension along which an input is contiguous, while its columns are scattered; or else the rank. */
static size_t transposed_dimension(const struct elementwise_problem *p) {
    for (size_t t = TENSOR_A; t <= TENSOR_B; t++)
        for (size_t d = 0; d + 1 < p->rank; d++)
            if (distance_of(columns_of(p)->strides[t]) > 1 && p->dimensions[d].strides[t] == 1) return d;
    return p->rank;
}

/* The next to last dimension, unless a longer one is needed to fill a block. */
static size_t plain_row_dimension(const struct elementwise_problem *p) {
    size_t best = p->rank - 2;
    for (size_t d = best; d-- > 0 && p->dimensions[best].length * columns_of(p)->length < FEW_ELEMENTS;)
        if (p->dimensions[d].length > p->dimensions[best].length) best = d;
    return best;
}

/* Chooses how to stage each tensor. Short rows are joined if no tensor has gaps between its rows, at the
 * price of staging the inputs that broadcast a row or a column. */
static void plan_staging(struct plan *plan) {
    const struct dimension *down = &plan->problem->dimensions[plan->row_dimension];
    const struct dimension *across = columns_of(plan->problem);
    enum staging if_joined[TENSORS];
    plan->joins_rows = across->length < MOST_SPREAD_COLUMNS && down->length > 1;
    for (size_t t = 0; t < TENSORS; t++) {
        ptrdiff_t row = down->strides[t], column = across->strides[t];
        if_joined[t] = plan->staging[t] = column == 0 || column == 1 ? IN_PLACE : MOVED;
        if (plan->staging[t] == MOVED || row == column * (ptrdiff_t)across->length) continue;
        if (row == 0 || (row == 1 && column == 0))
            if_joined[t] =
                row != 0 && plan->method != INTEGER_FUNCTION && is_activation_type(plan->problem->types[t])
                    ? SPREAD
                    : MOVED;
        else
            plan->joins_rows = false;
    }
    for (size_t t = 0; plan->joins_rows && t < TENSORS; t++) plan->staging[t] = if_joined[t];
}

void halfk_plan_elementwise(const struct elementwise_problem *p, struct plan *plan) {
    plan->problem = p;
    plan->method = method_for(p);
    plan->casts = false;
    plan->buffer_bytes = 0;
    size_t transposed = transposed_dimension(p);
    plan->row_dimension = transposed < p->rank ? transposed : plain_row_dimension(p);
    plan_staging(plan);
    bool stages = false, transposes = transposed < p->rank;
    size_t widest_element = plan->method == INTEGER_FUNCTION ? sizeof(int64_t) : sizeof(float);
    for (size_t t = 0; t < TENSORS; t++) {
        stages |= plan->staging[t] != IN_PLACE;
        plan->casts |= p->data[t] && working_type(plan->method, p->types[t]) != p->types[t];
        if (p->types[t] == HALFK_I64) widest_element = sizeof(int64_t);
    }

    size_t area = plan->casts ? CAST_ELEMENTS : stages ? STAGED_ELEMENTS : DIRECT_ELEMENTS;
    if (transposes)
        area = TRANSPOSED_BYTES / larger(size_of(p->types[TENSOR_A]), size_of(p->types[TENSOR_B]));
    size_t rows = p->dimensions[plan->row_dimension].length, columns = columns_of(p)->length;
    plan->rows = rows;
    plan->columns = columns;
    if (rows * columns > area) {
        size_t widest =
            transposes ? area / smaller(rows, area / SQUARE_SIDE) / SQUARE_SIDE * SQUARE_SIDE : area;
        plan->columns = smaller(columns, widest);
        size_t tallest = area / plan->columns;
        plan->rows = smaller(rows, tallest < SQUARE_SIDE ? tallest : tallest / SQUARE_SIDE * SQUARE_SIDE);
    }
    if ((stages || plan->casts) && plan->method != ONLY_MOVES) {
        size_t spare = plan->joins_rows ? SPREAD_STEP : 0;
        plan->buffer_bytes =
            round_up_to_power((plan->rows + spare) * plan->columns * widest_element, CACHE_LINE);
    }

    plan->blocks = 1;
    for (size_t d = 0; d < p->rank; d++) plan->blocks *= divide_up(p->dimensions[d].length, step_of(plan, d));
    plan->prefetches = transposes && smaller(plan->rows, plan->columns) >= SQUARE_SIDE / 2 &&
                       plan->blocks > UNCACHED_ELEMENTS / area;
}
