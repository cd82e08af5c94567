/* Operators whose results are their input with other strides. They move data only if no strides will do. */
#include <inttypes.h>

#include "operators/operators.h"

struct tensor integer_list(const struct run *run, const struct node *node, const char *attribute, size_t i) {
    const struct attribute *list = find_attribute(node, attribute);
    return list ? contiguous((void *)list->integers, TYPE_I64, SHAPE(list->count)) : *input(run, node, i);
}

static size_t length_of(const struct tensor *list) { return exists(list) ? count_of(&list->shape) : 0; }

static bool give(struct run *run, const struct node *node, struct tensor view) {
    set_value(run, node->outputs[0], &view);
    return true;
}

static bool give_reshaped(struct run *run, const struct node *node, struct shape shape) {
    return give(run, node, reshaped(run, input(run, node, 0), shape));
}

static bool run_identity(struct run *run, const struct node *node) {
    return give(run, node, *input(run, node, 0));
}

/* ---- Reshape and its kin ---- */

struct shape reshape_target(const struct run *run, const struct node *reshape, const struct shape *from) {
    const struct tensor *sizes = input(run, reshape, 1);
    bool zero_copies = !int_attribute(reshape, "allowzero", 0);
    struct shape shape = {0};
    size_t *inferred = NULL, count = count_of(from);
    for (size_t axis = 0, rank = length_of(sizes); axis < rank; axis++) {
        int64_t size = integer_at(sizes, axis);
        if (size < -1 || (size == -1 && inferred) || (size == 0 && zero_copies && axis >= from->rank))
            fail("dimension %zu cannot be %" PRId64, axis, size);
        append_dim(&shape, size == 0 && zero_copies ? from->dims[axis] : (size_t)(size < 0 ? 1 : size));
        if (size == -1) inferred = &shape.dims[axis];
    }
    size_t known = count_of(&shape);
    if (inferred && known) *inferred = count / known;
    if (inferred && !known) { /* among empty tensors, ONNX Runtime matches the dimensions that are not 0 */
        size_t before = 1, after = 1;
        for (size_t axis = 0; axis < from->rank; axis++) before *= from->dims[axis] ? from->dims[axis] : 1;
        for (size_t axis = 0; axis < shape.rank; axis++) after *= shape.dims[axis] ? shape.dims[axis] : 1;
        *inferred = after ? before / after : 0;
    }
    if (count_of(&shape) != count) fail("%zu elements do not fit the new shape", count);
    return shape;
}

static bool run_reshape(struct run *run, const struct node *node) {
    return give_reshaped(run, node, reshape_target(run, node, &input(run, node, 0)->shape));
}

static bool run_flatten(struct run *run, const struct node *node) {
    const struct shape *shape = &input(run, node, 0)->shape;
    int64_t given = int_attribute(node, "axis", 1);
    size_t axis = given == (int64_t)shape->rank ? shape->rank : resolve_axis(given, shape->rank);
    return give_reshaped(run, node,
                         SHAPE(count_between(shape, 0, axis), count_between(shape, axis, shape->rank)));
}

unsigned axis_bits(const struct tensor *axes, size_t rank) {
    if (rank > MAX_RANK) fail("a tensor has more than %d dimensions", MAX_RANK);
    unsigned bits = 0;
    for (size_t i = 0, count = length_of(axes); i < count; i++)
        bits |= 1U << resolve_axis(integer_at(axes, i), rank);
    return bits;
}

static bool run_squeeze(struct run *run, const struct node *node) {
    const struct shape *from = &input(run, node, 0)->shape;
    struct tensor axes = integer_list(run, node, "axes", 1);
    unsigned named = axis_bits(&axes, from->rank);
    struct shape shape = {0};
    for (size_t axis = 0; axis < from->rank; axis++) {
        if (named >> axis & 1 && from->dims[axis] != 1)
            fail("axis %zu has size %zu, not 1", axis, from->dims[axis]);
        if (named ? !(named >> axis & 1) : from->dims[axis] != 1) append_dim(&shape, from->dims[axis]);
    }
    return give_reshaped(run, node, shape);
}

static bool run_unsqueeze(struct run *run, const struct node *node) {
    const struct shape *from = &input(run, node, 0)->shape;
    struct tensor axes = integer_list(run, node, "axes", 1);
    struct shape shape = {.rank = from->rank + length_of(&axes)};
    unsigned added = axis_bits(&axes, shape.rank);
    if ((size_t)__builtin_popcount(added) != length_of(&axes)) fail("an axis is repeated");
    for (size_t axis = 0, old = 0; axis < shape.rank; axis++)
        shape.dims[axis] = added >> axis & 1 ? 1 : from->dims[old++];
    return give_reshaped(run, node, shape);
}

/* ---- Other strides ---- */

static bool run_transpose(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    struct tensor given = integer_list(run, node, "perm", 1);
    size_t rank = x->shape.rank, order[MAX_RANK];
    if (exists(&given) && (length_of(&given) != rank || axis_bits(&given, rank) + 1 != 1U << rank))
        fail("perm is not an order of %zu axes", rank);
    for (size_t axis = 0; axis < rank; axis++)
        order[axis] = exists(&given) ? resolve_axis(integer_at(&given, axis), rank) : rank - 1 - axis;
    return give(run, node, permuted(x, order));
}

static bool run_swap(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    return x->shape.rank >= 2 && give(run, node, with_axis_moved(x, x->shape.rank - 1, x->shape.rank - 2));
}

/* Inputs: the tensor whose last two axes change places. */
const struct op fused_swap = {"halfk.SwapAxes", .run = run_swap};

static struct shape shape_from(const struct tensor *sizes) {
    struct shape shape = {0};
    for (size_t axis = 0, rank = length_of(sizes); axis < rank; axis++) {
        if (integer_at(sizes, axis) < 0) fail("dimension %zu is negative", axis);
        append_dim(&shape, (size_t)integer_at(sizes, axis));
    }
    return shape;
}

static bool run_expand(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    struct shape asked = shape_from(input(run, node, 1)), shape = common_shape(&x->shape, &asked);
    return give(run, node, broadcast(x, &shape));
}

static bool run_constant_of_shape(struct run *run, const struct node *node) {
    static const float zero = 0;
    const struct attribute *value = find_attribute(node, "value");
    struct tensor element = value ? value->tensor : scalar(&zero);
    struct shape shape = shape_from(input(run, node, 0));
    element.fits_f16 = is_in_f16_range(&element);
    return give(run, node, broadcast(&element, &shape));
}

static const char *accept_constant_of_shape(struct node *node) {
    const struct attribute *value = find_attribute(node, "value");
    return !value || exists(&value->tensor) ? NULL : "its value is not one number";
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

static bool run_slice(struct run *run, const struct node *node) {
    struct tensor view = *input(run, node, 0), starts = integer_list(run, node, "starts", 1);
    struct tensor ends = integer_list(run, node, "ends", 2), axes = integer_list(run, node, "axes", 3);
    const struct tensor *steps = input(run, node, 4);
    size_t count = length_of(&starts);
    if (length_of(&ends) != count || (exists(&axes) && length_of(&axes) != count) ||
        (exists(steps) && length_of(steps) != count))
        fail("starts, ends, axes and steps differ in length");
    for (size_t i = 0; i < count; i++) {
        size_t axis = resolve_axis(exists(&axes) ? integer_at(&axes, i) : (int64_t)i, view.shape.rank);
        view = slice_axis(&view, axis, integer_at(&starts, i), integer_at(&ends, i),
                          exists(steps) ? integer_at(steps, i) : 1);
    }
    return give(run, node, view);
}

static bool run_split(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    struct tensor sizes = integer_list(run, node, "split", 1);
    size_t axis = resolve_axis(int_attribute(node, "axis", 0), x->shape.rank), total = x->shape.dims[axis];
    size_t even = (total + node->output_count - 1) / node->output_count, start = 0;
    if (length_of(&sizes) && length_of(&sizes) != node->output_count)
        fail("it needs one size for each output");
    for (size_t i = 0; i < node->output_count; i++) {
        size_t left = total - start, size = even < left ? even : left;
        if (length_of(&sizes)) size = (size_t)integer_at(&sizes, i);
        if (size > left || (i + 1 == node->output_count && size < left))
            fail("the sizes do not add up to %zu", total);
        struct tensor part = sliced(x, axis, start, size);
        set_value(run, node->outputs[i], &part);
        start += size;
    }
    return true;
}

static bool run_shape(struct run *run, const struct node *node) {
    const struct shape *shape = &input(run, node, 0)->shape;
    int64_t rank = (int64_t)shape->rank,
            start = clamp_index(int_attribute(node, "start", 0), shape->rank, 0, rank);
    int64_t end = clamp_index(int_attribute(node, "end", rank), shape->rank, start, rank);
    int64_t *sizes = new_result(run, node->outputs[0], TYPE_I64, SHAPE((size_t)(end - start)), NULL).data;
    for (int64_t axis = start; axis < end; axis++) sizes[axis - start] = (int64_t)shape->dims[axis];
    return true;
}

const struct op view_ops[] = {
    {"Identity", run_identity, .any_type = true},
    {"Reshape", run_reshape, .since = 5, .any_type = true},
    {"Flatten", run_flatten, .any_type = true},
    {"Squeeze", run_squeeze, .any_type = true},
    {"Unsqueeze", run_unsqueeze, .any_type = true},
    {"Transpose", run_transpose, .any_type = true},
    {"Expand", run_expand, .any_type = true},
    {"ConstantOfShape", run_constant_of_shape, .any_type = true, .accept = accept_constant_of_shape},
    {"Slice", run_slice, .any_type = true},
    {"Split", run_split, .since = 2, .any_type = true},
    {"Shape", run_shape, .any_type = true},
    {0},
};
