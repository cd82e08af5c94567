/* Operators whose results are their input with other strides. They move data only if no strides will do. */
#include "operators/operators.h"

void run_identity(struct run *run) { give(run, 0, *input(run, 0)); }

/* ---- Reshape and its kin ---- */

static void give_reshaped(struct run *run, struct shape shape) {
    if (run->node->gives_only_shape)
        new_result(run, 0, shape, NULL);
    else
        give(run, 0, reshaped(run, input(run, 0), shape));
}

void run_reshape(struct run *run) {
    give_reshaped(
        run, reshape_target(input(run, 1), run->node->parameters.reshape.allows_zero, &input(run, 0)->shape));
}

void run_flatten(struct run *run) {
    const struct shape *shape = &input(run, 0)->shape;
    int64_t given = run->node->parameters.axis;
    size_t axis = given == (int64_t)shape->rank ? shape->rank : resolve_axis(given, shape->rank);
    give_reshaped(run, SHAPE(count_between(shape, 0, axis), count_between(shape, axis, shape->rank)));
}

void run_squeeze(struct run *run) {
    const struct shape *from = &input(run, 0)->shape;
    unsigned named = axis_bits(input(run, 1), from->rank);
    struct shape shape = {0};
    for (size_t axis = 0; axis < from->rank; axis++) {
        if (named >> axis & 1 && from->dims[axis] != 1)
            fail("axis %zu has size %zu, not 1", axis, from->dims[axis]);
        if (named ? !(named >> axis & 1) : from->dims[axis] != 1) append_dim(&shape, from->dims[axis]);
    }
    give_reshaped(run, shape);
}

void run_unsqueeze(struct run *run) {
    const struct shape *from = &input(run, 0)->shape;
    const struct tensor *axes = input(run, 1);
    struct shape shape = {.rank = from->rank + length_of(axes)};
    unsigned added = axis_bits(axes, shape.rank);
    if ((size_t)__builtin_popcount(added) != length_of(axes)) fail("an axis is repeated");
    for (size_t axis = 0, old = 0; axis < shape.rank; axis++)
        shape.dims[axis] = added >> axis & 1 ? 1 : from->dims[old++];
    give_reshaped(run, shape);
}

/* ---- Other strides ---- */

void run_transpose(struct run *run) {
    const struct tensor *x = input(run, 0), *given = input(run, 1);
    size_t rank = x->shape.rank, order[MAX_RANK] = {0};
    if (exists(given) && (length_of(given) != rank || axis_bits(given, rank) + 1 != 1U << rank))
        fail("perm is not an order of %zu axes", rank);
    for (size_t axis = 0; axis < rank; axis++)
        order[axis] = exists(given) ? resolve_axis(integer_at(given, axis), rank) : rank - 1 - axis;
    give(run, 0, permuted(x, order));
}

void run_expand(struct run *run) {
    const struct tensor *x = input(run, 0), *sizes = input(run, 1);
    struct shape asked = {0};
    for (size_t axis = 0, rank = length_of(sizes); axis < rank; axis++) {
        if (integer_at(sizes, axis) < 0) fail("dimension %zu is negative", axis);
        append_dim(&asked, (size_t)integer_at(sizes, axis));
    }
    struct shape shape = common_shape(&x->shape, &asked);
    give(run, 0, broadcast(x, &shape));
}

/* ---- Parts ---- */

/* An index that counts from the end if it is negative, and is then brought within [low, high]. */
static int64_t clamp_index(int64_t index, size_t size, int64_t low, int64_t high) {
    if (index < 0) index += (int64_t)size;
    if (index < low) index = low;
    return index > high ? high : index;
}

static struct tensor slice_axis(const struct tensor *t, size_t axis, int64_t start, int64_t end,
                                int64_t step) {
    if (step == 0) fail("a step is 0");
    size_t size = t->shape.dims[axis];
    int64_t backward = step < 0, high = (int64_t)size - backward;
    /* ONNX Runtime reads the largest integers as "to the end", in either direction. */
    if (end == INT64_MAX || end == INT32_MAX) end = backward ? INT64_MIN : INT64_MAX;
    start = clamp_index(start, size, 0, high);
    end = clamp_index(end, size, -backward, high);
    int64_t span = backward ? start - end : end - start, extra = span > 0 ? (span - 1) / step : 0;
    struct tensor view =
        sliced(t, axis, (size_t)start, span > 0 ? (size_t)(backward ? -extra : extra) + 1 : 0);
    if (extra) view.strides[axis] *= step;
    return view;
}

void run_slice(struct run *run) {
    struct tensor view = *input(run, 0);
    const struct tensor *starts = input(run, 1), *ends = input(run, 2), *axes = input(run, 3),
                        *steps = input(run, 4);
    size_t count = length_of(starts);
    if (length_of(ends) != count || (exists(axes) && length_of(axes) != count) ||
        (exists(steps) && length_of(steps) != count))
        fail("starts, ends, axes and steps differ in length");
    for (size_t i = 0; i < count; i++) {
        size_t axis = resolve_axis(exists(axes) ? integer_at(axes, i) : (int64_t)i, view.shape.rank);
        view = slice_axis(&view, axis, integer_at(starts, i), integer_at(ends, i),
                          exists(steps) ? integer_at(steps, i) : 1);
    }
    give(run, 0, view);
}

void run_split(struct run *run) {
    const struct tensor *x = input(run, 0), *sizes = input(run, 1);
    size_t parts = run->node->output_count, axis = resolve_axis(run->node->parameters.axis, x->shape.rank);
    size_t total = x->shape.dims[axis], even = (total + parts - 1) / parts, start = 0;
    if (length_of(sizes) && length_of(sizes) != parts) fail("it needs one size for each output");
    for (size_t i = 0; i < parts; i++) {
        size_t left = total - start, size = even < left ? even : left;
        if (length_of(sizes)) size = (size_t)integer_at(sizes, i);
        if (size > left || (i + 1 == parts && size < left)) fail("the sizes do not add up to %zu", total);
        give(run, i, sliced(x, axis, start, size));
        start += size;
    }
}

void run_shape(struct run *run) {
    const struct shape *shape = &input(run, 0)->shape;
    const struct shape_parameters *p = &run->node->parameters.shape;
    int64_t rank = (int64_t)shape->rank, start = clamp_index(p->start, shape->rank, 0, rank);
    int64_t end = clamp_index(p->end, shape->rank, start, rank);
    int64_t *sizes = new_result(run, 0, SHAPE((size_t)(end - start)), NULL).data;
    for (int64_t axis = start; axis < end; axis++) sizes[axis - start] = (int64_t)shape->dims[axis];
}
