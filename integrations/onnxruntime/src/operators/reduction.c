/* Reductions and softmax. */
#include <stdlib.h>

#include <string.h>

#include "operators/operators.h"

/* The axes from the outermost in memory to the innermost. */
static void order_by_stride(const struct tensor *x, size_t *order) {
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        size_t i = axis;
        for (; i > 0 && llabs(x->strides[order[i - 1]]) < llabs(x->strides[axis]); i--)
            order[i] = order[i - 1];
        order[i] = axis;
    }
}

static void order_reduced_last(size_t rank, unsigned axes, size_t *order) {
    for (unsigned is_reduced = 0; is_reduced < 2; is_reduced++)
        for (size_t axis = 0; axis < rank; axis++)
            if ((axes >> axis & 1) == is_reduced) *order++ = axis;
}

/* False if, in that order, an axis that stays lies between two that are reduced. */
static bool measure(const struct shape *shape, const size_t *order, unsigned axes, halfk_reduce_args *args) {
    args->outer = args->length = args->inner = 1;
    for (size_t i = 0; i < shape->rank; i++) {
        size_t size = shape->dims[order[i]];
        bool is_reduced = axes >> order[i] & 1;
        if (is_reduced && size != 1 && args->inner != 1) return false;
        *(is_reduced ? &args->length : args->length == 1 ? &args->outer : &args->inner) *= size;
    }
    return true;
}

struct tensor reduced(struct run *run, const struct tensor *x, unsigned axes,
                      const struct reduce_parameters *parameters) {
    halfk_reduce_args args = {parameters->reduction, .last_index = parameters->takes_last_index};
    size_t rank = x->shape.rank, order[MAX_RANK] = {0}, back[MAX_RANK] = {0};
    order_by_stride(x, order);
    if (!measure(&x->shape, order, axes, &args)) {
        order_reduced_last(rank, axes, order);
        measure(&x->shape, order, axes, &args);
    }
    struct tensor ordered = permuted(x, order);
    struct shape shape = ordered.shape;
    for (size_t i = 0; i < rank; i++) {
        back[order[i]] = i;
        if (axes >> order[i] & 1) shape.dims[i] = 1;
    }
    struct tensor y =
        temporary(run, args.reduction >= HALFK_REDUCE_ARGMAX ? TYPE_I64 : TYPE_F32, shape, NULL);
    if (args.length == 0 && args.reduction == HALFK_REDUCE_MEAN)
        args.reduction = HALFK_REDUCE_SUM; /* as ONNX Runtime */
    args.input = dense(run, &ordered, x->type).data;
    args.input_type = to_halfk(x->type);
    args.output = y.data;
    args.output_type = to_halfk(y.type);
    if (count_of(&shape)) check_halfk(halfk_reduce(&args, run->pool));
    return permuted(&y, back);
}

void run_reduce(struct run *run) {
    const struct reduce_parameters *p = &run->node->parameters.reduce;
    const struct tensor *x = input(run, 0);
    unsigned axes = axis_bits(input(run, 1), x->shape.rank), all = (1U << x->shape.rank) - 1;
    if (!axes && p->unlisted != NO_AXES) axes = p->unlisted == SPATIAL_AXES ? all & ~3U : all;
    struct shape shape = {0};
    for (size_t axis = 0; axis < x->shape.rank; axis++)
        if (p->keeps_axes || !(axes >> axis & 1))
            append_dim(&shape, axes >> axis & 1 ? 1 : x->shape.dims[axis]);
    if (run->node->gives_only_shape) {
        new_result(run, 0, shape, NULL);
        return;
    }
    struct tensor y = reduced(run, x, axes, p);
    give(run, 0, reshaped(run, &y, shape));
}

/* ---- Softmax ---- */

/* y is contiguous, and the axes of x from `first_axis` on make a row. */
static void apply_softmax(struct run *run, const struct tensor *x, size_t first_axis,
                          const struct softmax_parameters *parameters, const struct tensor *y) {
    struct tensor rows = as_rows(run, x, first_axis, x->type);
    halfk_softmax_args args = {.rows = rows.shape.dims[0],
                               .columns = rows.shape.dims[1],
                               .input = rows.data,
                               .input_ld = (size_t)rows.strides[0],
                               .input_type = to_halfk(rows.type),
                               .log = parameters->is_log,
                               .masked_rows_are_nan = !parameters->zeroes_masked_rows,
                               .output = y->data,
                               .output_type = to_halfk(y->type)};
    check_halfk(halfk_softmax(&args, run->pool));
}

struct tensor softmax_of(struct run *run, const struct tensor *x,
                         const struct softmax_parameters *parameters) {
    size_t axis = resolve_axis(parameters->axis, x->shape.rank);
    size_t first = parameters->spans_later_axes ? axis : x->shape.rank - 1;
    struct tensor moved = with_axis_moved(x, axis, first), y = temporary(run, TYPE_F32, moved.shape, NULL);
    apply_softmax(run, &moved, first, parameters, &y);
    return with_axis_moved(&y, first, axis);
}

void run_softmax(struct run *run) {
    const struct softmax_parameters *p = &run->node->parameters.softmax;
    const struct tensor *x = input(run, 0);
    size_t axis = resolve_axis(p->axis, x->shape.rank);
    if (!p->spans_later_axes && axis + 1 < x->shape.rank && !run->node->gives_only_shape) {
        give(run, 0, softmax_of(run, x, p));
        return;
    }
    struct tensor y = is_contiguous(x) ? result_over(run, 0) : new_result(run, 0, x->shape, NULL);
    if (needs_computing(run, &y)) apply_softmax(run, x, axis, p, &y);
}

/* ---- Cumulative sums ---- */

/* Adds a slice of x to one of y, which gives y's next. The indices are of their first elements. */
static void add_slice(const struct tensor *y, size_t next, size_t previous, const struct tensor *x,
                      size_t term, size_t length) {
    if (y->type == TYPE_F32) {
        float *sums = y->data;
        for (size_t i = 0; i < length; i++)
            sums[next + i] = sums[previous + i] + ((const float *)x->data)[term + i];
    } else {
        uint64_t *sums = y->data;
        for (size_t i = 0; i < length; i++)
            sums[next + i] = sums[previous + i] + ((const uint64_t *)x->data)[term + i];
    }
}

void run_cumulative_sum(struct run *run) {
    const struct cumulative_sum_parameters *p = &run->node->parameters.cumulative_sum;
    if (length_of(input(run, 1)) != 1) fail("its axis must be one number");
    struct tensor x = dense(run, input(run, 0), is_float(input(run, 0)->type) ? TYPE_F32 : TYPE_I64);
    struct tensor y = temporary(run, x.type, x.shape, NULL);
    size_t axis = resolve_axis(integer_at(input(run, 1), 0), x.shape.rank), size = x.shape.dims[axis],
           slice = (size_t)x.strides[axis], step = p->is_reversed ? -slice : slice;
    for (size_t start = 0, count = count_of(&x.shape); start < count; start += size * slice) {
        size_t at = start + (p->is_reversed ? (size - 1) * slice : 0);
        memset(element_at(&y, at), 0, slice * element_size(y.type));
        if (!p->is_exclusive) add_slice(&y, at, at, &x, at, slice);
        for (size_t i = 1; i < size; i++, at += step)
            add_slice(&y, at + step, at, &x, p->is_exclusive ? at : at + step, slice);
    }
    give(run, 0, y.type == TYPE_F32 ? y : with_type(run, &y, run->node->outputs[0]->type));
}
