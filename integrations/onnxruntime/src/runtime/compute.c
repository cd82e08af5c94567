#include "runtime/compute.h"

#include <string.h>

void combine(struct run *run, const struct tensor *output, const struct tensor *a, halfk_operation operation,
             const struct tensor *b, halfk_activation activation) {
    struct tensor left = broadcast(a, &output->shape), right = b ? broadcast(b, &output->shape) : left;
    halfk_elementwise_args args = {
        .operation = operation,
        .rank = output->shape.rank,
        .shape = output->shape.dims,
        .a = view_of(&left),
        .b = view_of(&right),
        .activation = activation,
        .output = output->data,
        .output_type = to_halfk(output->type),
        .output_strides = output->strides,
    };
    if (count_of(&output->shape)) check_halfk(halfk_elementwise(&args, &run->pool));
}

void copy(struct run *run, const struct tensor *destination, const struct tensor *source) {
    if (is_float(source->type)) {
        combine(run, destination, source, HALFK_COPY, NULL, NO_ACTIVATION);
        return;
    }
    struct tensor from = broadcast(source, &destination->shape);
    for (size_t i = 0, count = count_of(&from.shape); i < count; i++)
        set_integer(destination, i, integer_at(&from, i));
}

void fill(struct run *run, const struct tensor *destination, float number) {
    struct tensor source = scalar(&number);
    copy(run, destination, &source);
}

struct tensor with_type(struct run *run, const struct tensor *t, enum type type) {
    if (t->type == type) return *t;
    struct tensor converted = new_result(run, NULL, type, t->shape, t);
    copy(run, &converted, t);
    return converted;
}

struct tensor dense(struct run *run, const struct tensor *t, enum type type) {
    if (t->type == type && is_contiguous(t)) return *t;
    struct tensor copied = temporary(run, type, t->shape);
    copied.fits_f16 = t->fits_f16;
    copy(run, &copied, t);
    return copied;
}

struct tensor reshaped(struct run *run, const struct tensor *t, struct shape shape) {
    struct tensor view;
    if (view_as(t, &shape, &view)) return view;
    struct tensor copied = dense(run, t, t->type);
    view_as(&copied, &shape, &view);
    return view;
}

struct tensor as_rows(struct run *run, const struct tensor *t, size_t first_column_axis) {
    size_t rows = count_between(&t->shape, 0, first_column_axis);
    size_t columns = count_between(&t->shape, first_column_axis, t->shape.rank);
    struct tensor view;
    if (t->type == TYPE_F16 && view_as(t, &SHAPE(rows, columns), &view) && view.strides[1] == 1 &&
        view.strides[0] >= (ptrdiff_t)columns)
        return view;
    struct tensor copied = dense(run, t, TYPE_F16);
    view = contiguous(copied.data, TYPE_F16, SHAPE(rows, columns));
    view.buffer = copied.buffer;
    return view;
}

static inline void pick_slices(char *to, const char *from, const size_t *indices, size_t count,
                               size_t bytes) {
    for (size_t i = 0; i < count; i++) memcpy(to + i * bytes, from + indices[i] * bytes, bytes);
}

static bool has_strides_of(const struct tensor *t, const struct tensor *other) {
    for (size_t axis = 0; axis < t->shape.rank; axis++)
        if (t->shape.dims[axis] > 1 && t->strides[axis] != other->strides[axis]) return false;
    return true;
}

struct tensor gathered(struct run *run, const struct tensor *t, size_t axis, const size_t *indices,
                       size_t count) {
    struct shape shape = t->shape;
    shape.dims[axis] = count;
    struct tensor result = temporary(run, t->type, shape), source = contiguous(t->data, t->type, t->shape);
    if (count_of(&shape) == 0) return result;
    lay_out_like(&result, t);
    lay_out_like(&source, t);
    if (!has_strides_of(t, &source)) {
        source.data = scratch(run, count_of(&t->shape), element_size(t->type));
        copy(run, &source, t);
    }
    size_t slice = (size_t)result.strides[axis], bytes = slice * element_size(t->type);
    for (size_t outer = 0, end = count_of(&shape) / (count * slice); outer < end; outer++) {
        char *to = (char *)result.data + outer * count * bytes;
        const char *from = (char *)source.data + outer * t->shape.dims[axis] * bytes;
        /* A constant size makes each copy one move. */
        if (bytes == 2)
            pick_slices(to, from, indices, count, 2);
        else if (bytes == 4)
            pick_slices(to, from, indices, count, 4);
        else
            pick_slices(to, from, indices, count, bytes);
    }
    return result;
}

enum type storage_for(const struct run *run, const struct node *node, const struct value *value) {
    if (value->type != TYPE_F32 || value->is_output || !run->plan->options.fp32_as_fp16) return value->type;
    enum type type = TYPE_F32;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct tensor *operand = input(run, node, i);
        if (operand->type == TYPE_F32 && !operand->fits_f16) return TYPE_F32;
        if (operand->type == TYPE_F16) type = TYPE_F16;
    }
    return type;
}
