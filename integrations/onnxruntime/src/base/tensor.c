#include "base/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

halfk_type to_halfk(enum type type) {
    static const halfk_type types[] = {
        [TYPE_F16] = HALFK_F16, [TYPE_F32] = HALFK_F32, [TYPE_I32] = HALFK_I32,
        [TYPE_I64] = HALFK_I64, [TYPE_U8] = HALFK_U8,   [TYPE_BOOL] = HALFK_BOOL};
    return types[type];
}

size_t element_size(enum type type) {
    static const size_t sizes[] = {
        [TYPE_F16] = 2, [TYPE_F32] = 4, [TYPE_I32] = 4, [TYPE_I64] = 8, [TYPE_U8] = 1, [TYPE_BOOL] = 1};
    return sizes[type];
}

/* ---- Shapes ---- */

size_t count_between(const struct shape *shape, size_t first_axis, size_t end_axis) {
    size_t count = 1;
    for (size_t axis = first_axis; axis < end_axis; axis++)
        if (__builtin_mul_overflow(count, shape->dims[axis], &count) || count > PTRDIFF_MAX / sizeof(int64_t))
            fail("a tensor has too many elements");
    return count;
}

bool same_shape(const struct shape *a, const struct shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

void append_dim(struct shape *shape, size_t size) {
    if (shape->rank == MAX_RANK) fail("a tensor has more than %d dimensions", MAX_RANK);
    shape->dims[shape->rank++] = size;
}

size_t resolve_axis(int64_t axis, size_t rank) {
    if (axis < -(int64_t)rank || axis >= (int64_t)rank)
        fail("axis %" PRId64 " is outside rank %zu", axis, rank);
    return (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
}

bool broadcasts_to(const struct shape *from, const struct shape *to) {
    if (from->rank > to->rank) return false;
    for (size_t axis = 0; axis < from->rank; axis++)
        if (from->dims[axis] != 1 && from->dims[axis] != to->dims[axis + to->rank - from->rank]) return false;
    return true;
}

struct shape common_shape(const struct shape *a, const struct shape *b) {
    const struct shape *shorter = a->rank < b->rank ? a : b;
    struct shape common = a->rank < b->rank ? *b : *a;
    for (size_t axis = 0; axis < shorter->rank; axis++) {
        size_t size = shorter->dims[axis], *other = &common.dims[axis + common.rank - shorter->rank];
        if (*other == 1) *other = size;
        if (size != 1 && size != *other) fail("dimensions of %zu and %zu do not broadcast", size, *other);
    }
    return common;
}

struct shape_text text_of(const struct shape *shape) {
    struct shape_text s = {"["};
    size_t used = 1;
    for (size_t axis = 0; axis < shape->rank; axis++)
        used +=
            (size_t)snprintf(s.text + used, sizeof s.text - used, axis ? ",%zu" : "%zu", shape->dims[axis]);
    s.text[used] = ']';
    return s;
}

/* ---- Views ---- */

struct tensor contiguous(void *data, enum type type, struct shape shape) {
    struct tensor t = {.data = data, .type = type, .shape = shape};
    size_t stride = 1;
    for (size_t axis = shape.rank; axis-- > 0; stride *= shape.dims[axis])
        t.strides[axis] = (ptrdiff_t)stride;
    return t;
}

bool is_contiguous(const struct tensor *t) {
    size_t stride = 1;
    for (size_t axis = t->shape.rank; axis-- > 0; stride *= t->shape.dims[axis])
        if (t->shape.dims[axis] != 1 && t->strides[axis] != (ptrdiff_t)stride) return false;
    return true;
}

void lay_out_like(struct tensor *t, const struct tensor *model) {
    size_t rank = t->shape.rank;
    for (size_t axis = 0; axis < rank; axis++)
        if (model->strides[axis] == 0 && model->shape.dims[axis] > 1) return; /* a broadcast has no order */
    for (size_t axis = 0; axis < rank; axis++) {
        t->strides[axis] = 1;
        for (size_t other = 0; other < rank; other++) {
            long long gap = llabs(model->strides[axis]) - llabs(model->strides[other]);
            if (gap > 0 || (gap == 0 && other > axis)) t->strides[axis] *= (ptrdiff_t)t->shape.dims[other];
        }
    }
}

bool has_no_gaps(const struct tensor *t) {
    if (is_contiguous(t)) return true;
    struct tensor packed = contiguous(t->data, t->type, t->shape);
    lay_out_like(&packed, t);
    for (size_t axis = 0; axis < t->shape.rank; axis++)
        if (t->shape.dims[axis] > 1 && t->strides[axis] != packed.strides[axis]) return false;
    return true;
}

struct tensor permuted(const struct tensor *t, const size_t *order) {
    struct tensor view = *t;
    for (size_t axis = 0; axis < t->shape.rank; axis++) {
        view.shape.dims[axis] = t->shape.dims[order[axis]];
        view.strides[axis] = t->strides[order[axis]];
    }
    return view;
}

struct tensor with_axis_moved(const struct tensor *t, size_t from, size_t to) {
    size_t order[MAX_RANK] = {0};
    for (size_t axis = 0; axis < t->shape.rank; axis++) {
        size_t among_others = axis - (axis > to);
        order[axis] = axis == to ? from : among_others + (among_others >= from);
    }
    return permuted(t, order);
}

struct tensor sliced(const struct tensor *t, size_t axis, size_t start, size_t count) {
    struct tensor view = *t;
    view.shape.dims[axis] = count;
    if (count_of(&view.shape))
        view.data = (char *)t->data + (ptrdiff_t)(start * element_size(t->type)) * t->strides[axis];
    return view;
}

struct tensor broadcast(const struct tensor *t, const struct shape *shape) {
    if (!broadcasts_to(&t->shape, shape)) fail("an input does not broadcast to the shape that is needed");
    struct tensor view = *t;
    view.shape = *shape;
    size_t added = shape->rank - t->shape.rank;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        bool kept = axis >= added && t->shape.dims[axis - added] == shape->dims[axis];
        view.strides[axis] = kept ? t->strides[axis - added] : 0;
    }
    return view;
}

/* From the innermost axis outward, each new axis is cut from a run of old ones that are evenly spaced. */
bool view_as(const struct tensor *t, const struct shape *shape, struct tensor *view) {
    size_t count = count_of(shape);
    if (count != count_of(&t->shape))
        fail("%zu elements cannot be reshaped to %zu", count_of(&t->shape), count);
    struct tensor result = contiguous(t->data, t->type, *shape);
    result.buffer = t->buffer;
    size_t old = t->shape.rank, left = 1;
    ptrdiff_t stride = 1;
    for (size_t axis = shape->rank; count && axis-- > 0;) {
        size_t size = shape->dims[axis];
        while (left % size) {
            if (t->shape.dims[--old] == 1) continue;
            if (left == 1) stride = t->strides[old];
            if (t->strides[old] != stride * (ptrdiff_t)left) return false;
            left *= t->shape.dims[old];
        }
        result.strides[axis] = stride;
        stride *= (ptrdiff_t)size;
        left /= size;
    }
    *view = result;
    return true;
}

/* ---- Elements ---- */

void *element_at(const struct tensor *t, size_t index) {
    ptrdiff_t offset = 0;
    for (size_t axis = t->shape.rank; index && axis-- > 1; index /= t->shape.dims[axis])
        offset += (ptrdiff_t)(index % t->shape.dims[axis]) * t->strides[axis];
    offset += (ptrdiff_t)index * t->strides[0];
    return (char *)t->data + offset * (ptrdiff_t)element_size(t->type);
}

int64_t integer_at(const struct tensor *t, size_t index) {
    const void *element = element_at(t, index);
    if (t->type == TYPE_I64) return *(const int64_t *)element;
    return t->type == TYPE_I32 ? *(const int32_t *)element : *(const uint8_t *)element;
}

float float_at(const struct tensor *t, size_t index) {
    if (!is_float(t->type)) return (float)integer_at(t, index);
    const void *element = element_at(t, index);
    return t->type == TYPE_F16 ? halfk_to_f32(*(const halfk_f16 *)element) : *(const float *)element;
}

unsigned axis_bits(const struct tensor *axes, size_t rank) {
    if (rank > MAX_RANK) fail("a tensor has more than %d dimensions", MAX_RANK);
    unsigned bits = 0;
    for (size_t i = 0, count = length_of(axes); i < count; i++)
        bits |= 1U << resolve_axis(integer_at(axes, i), rank);
    return bits;
}

static float extreme_of(const struct tensor *t, halfk_reduction reduction) {
    float extreme = 0;
    halfk_reduce_args args = {reduction,         1,        count_of(&t->shape),     1, t->data,
                              to_halfk(t->type), &extreme, .output_type = HALFK_F32};
    if (args.length) check_halfk(halfk_reduce(&args, NULL));
    return extreme;
}

float largest_magnitude(const struct tensor *t) {
    float most = extreme_of(t, HALFK_REDUCE_MAX), least = extreme_of(t, HALFK_REDUCE_MIN);
    return most > -least ? most : -least;
}

bool is_in_f16_range(const struct tensor *t) {
    if (t->type == TYPE_F16) return true;
    float largest = largest_magnitude(t);
    return largest == 0 || (largest >= 0x1p-14F && largest <= 65504);
}
