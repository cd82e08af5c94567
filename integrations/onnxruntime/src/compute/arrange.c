#include "compute/arrange.h"

#include <inttypes.h>
#include <string.h>

static void call_elementwise(struct run *run, halfk_elementwise_args args, const struct tensor *output,
                             const struct tensor *a, const struct tensor *b) {
    struct tensor left = broadcast(a, &output->shape), right = b ? broadcast(b, &output->shape) : left;
    args.rank = output->shape.rank;
    args.shape = output->shape.dims;
    args.a = view_of(&left);
    args.b = view_of(&right);
    args.output = output->data;
    args.output_type = to_halfk(output->type);
    args.output_strides = output->strides;
    if (count_of(&output->shape)) check_halfk(halfk_elementwise(&args, run->pool));
}

void combine(struct run *run, const struct tensor *output, const struct tensor *a, halfk_operation operation,
             const struct tensor *b, halfk_activation activation) {
    call_elementwise(run, (halfk_elementwise_args){operation, .activation = activation}, output, a, b);
}

struct tensor combined(struct run *run, const struct tensor *a, halfk_operation operation,
                       const struct tensor *b, halfk_activation activation) {
    if (!exists(b) && activation.kind == HALFK_IDENTITY) return *a;
    struct shape shape = common_shape(&a->shape, &b->shape);
    struct tensor result = temporary(run, TYPE_F32, shape, same_shape(&shape, &a->shape) ? a : NULL);
    combine(run, &result, a, exists(b) ? operation : HALFK_COPY, exists(b) ? b : NULL, activation);
    return result;
}

void select_elements(struct run *run, const struct tensor *output, const struct tensor *condition,
                     const struct tensor *if_true, const struct tensor *if_false) {
    struct tensor spread = broadcast(condition, &output->shape);
    call_elementwise(run, (halfk_elementwise_args){HALFK_SELECT, .condition = view_of(&spread)}, output,
                     if_true, if_false);
}

void copy(struct run *run, const struct tensor *destination, const struct tensor *source) {
    combine(run, destination, source, HALFK_COPY, NULL, NO_ACTIVATION);
}

void fill(struct run *run, const struct tensor *destination, float number) {
    struct tensor source = scalar(&number);
    copy(run, destination, &source);
}

static struct tensor copied(struct run *run, const struct tensor *t, enum type type,
                            const struct tensor *like) {
    struct tensor result = temporary(run, type, t->shape, like);
    copy(run, &result, t);
    return result;
}

struct tensor with_type(struct run *run, const struct tensor *t, enum type type) {
    return t->type == type ? *t : copied(run, t, type, t);
}

struct tensor dense(struct run *run, const struct tensor *t, enum type type) {
    return t->type == type && is_contiguous(t) ? *t : copied(run, t, type, NULL);
}

struct tensor without_gaps(struct run *run, const struct tensor *t, enum type type) {
    return t->type == type && has_no_gaps(t) ? *t : copied(run, t, type, t);
}

struct tensor reshaped(struct run *run, const struct tensor *t, struct shape shape) {
    struct tensor view;
    if (view_as(t, &shape, &view)) return view;
    struct tensor ordered = copied(run, t, t->type, NULL);
    view_as(&ordered, &shape, &view);
    return view;
}

struct tensor as_rows(struct run *run, const struct tensor *t, size_t first_column_axis, enum type type) {
    size_t rows = count_between(&t->shape, 0, first_column_axis);
    size_t columns = count_between(&t->shape, first_column_axis, t->shape.rank);
    struct tensor view;
    if (t->type == type && view_as(t, &SHAPE(rows, columns), &view) && view.strides[1] == 1 &&
        view.strides[0] >= (ptrdiff_t)columns)
        return view;
    struct tensor ordered = dense(run, t, type);
    view = contiguous(ordered.data, type, SHAPE(rows, columns));
    view.buffer = ordered.buffer;
    return view;
}

struct picking {
    char *to;
    const char *from;
    const size_t *indices;
    size_t count, size; /* of the axis, in the result and in the input */
    size_t bytes;       /* of a slice */
};

static inline void pick_slices_of(struct picking p, size_t first, size_t end, size_t bytes) {
    p.to += first * bytes;
    p.from += first / p.count * p.size * bytes;
    for (size_t place = first % p.count; first < end; place = 0, p.from += p.size * bytes)
        for (; place < p.count && first < end; place++, first++, p.to += bytes)
            memcpy(p.to, p.from + p.indices[place] * bytes, bytes);
}

/* A constant size makes each copy one move. */
static void pick_slices(const void *argument, size_t first, size_t end) {
    const struct picking *p = argument;
    if (p->bytes == 2)
        pick_slices_of(*p, first, end, 2);
    else if (p->bytes == 4)
        pick_slices_of(*p, first, end, 4);
    else
        pick_slices_of(*p, first, end, p->bytes);
}

struct tensor gathered(struct run *run, const struct tensor *t, size_t axis, const size_t *indices,
                       size_t count) {
    struct shape shape = t->shape;
    shape.dims[axis] = count;
    if (count_of(&shape) == 0) return temporary(run, t->type, shape, NULL);
    struct tensor source = without_gaps(run, t, t->type), result = temporary(run, t->type, shape, &source);
    size_t slice = (size_t)result.strides[axis];
    struct picking picking = {result.data, source.data,         indices,
                              count,       t->shape.dims[axis], slice * element_size(t->type)};
    share_out(run, count_of(&shape) / slice, bytes_of(&result), pick_slices, &picking);
    return result;
}

void give(struct run *run, size_t i, struct tensor t) {
    const struct value *value = output_of(run->node, i);
    if (value && value->storage == STORE_F16 && t.type == TYPE_F32) {
        struct tensor rounded = new_result(run, i, t.shape, value->is_output ? NULL : &t);
        if (needs_computing(run, &rounded)) copy(run, &rounded, &t);
    } else {
        set_result(run, i, &t);
    }
}

struct shape reshape_target(const struct tensor *sizes, bool allows_zero, const struct shape *from) {
    struct shape shape = {0};
    size_t *inferred = NULL, count = count_of(from);
    for (size_t axis = 0, rank = length_of(sizes); axis < rank; axis++) {
        int64_t size = integer_at(sizes, axis);
        bool is_copied = size == 0 && !allows_zero;
        if (size < -1 || (size == -1 && inferred) || (is_copied && axis >= from->rank))
            fail("dimension %zu cannot be %" PRId64, axis, size);
        append_dim(&shape, is_copied ? from->dims[axis] : (size_t)(size < 0 ? 1 : size));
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
