#include "array.h"

#include <string.h>

size_t count_of(const struct array *a, size_t axes) {
    size_t count = 1;
    for (size_t i = 0; i < axes; i++) count *= a->shape[i];
    return count;
}

bool have_same_shape(const struct array *a, const struct array *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

void insert_axis(struct array *a, size_t axis) {
    for (size_t i = a->rank++; i > axis; i--)
        a->shape[i] = a->shape[i - 1], a->strides[i] = a->strides[i - 1];
    a->shape[axis] = 1;
    a->strides[axis] = 0;
}

void remove_axis(struct array *a, size_t axis) {
    a->rank--;
    for (size_t i = axis; i < a->rank; i++) a->shape[i] = a->shape[i + 1], a->strides[i] = a->strides[i + 1];
}

void move_axis(struct array *a, size_t from, size_t to) {
    size_t size = a->shape[from];
    ptrdiff_t stride = a->strides[from];
    remove_axis(a, from);
    insert_axis(a, to);
    a->shape[to] = size;
    a->strides[to] = stride;
}

bool broadcast(struct array *a, const struct array *like) {
    if (a->rank > like->rank) return false;
    while (a->rank < like->rank) insert_axis(a, 0);
    for (size_t i = 0; i < a->rank; i++) {
        if (a->shape[i] == like->shape[i]) continue;
        if (a->shape[i] != 1) return false;
        a->shape[i] = like->shape[i];
        a->strides[i] = 0;
    }
    return true;
}

void lay_out(struct array *a) {
    size_t stride = 1;
    for (size_t i = a->rank; i-- > 0; stride *= a->shape[i]) a->strides[i] = (ptrdiff_t)stride;
}

void lay_out_like(struct array *a, const struct array *like) {
    const ptrdiff_t *order = like->strides;
    bool has_order = true;
    for (size_t i = 0; i < a->rank; i++) {
        has_order &= order[i] > 0 || a->shape[i] == 1;
        a->strides[i] = 1;
        for (size_t j = 0; j < a->rank; j++)
            if (order[j] < order[i] || (order[j] == order[i] && j > i))
                a->strides[i] *= (ptrdiff_t)a->shape[j];
    }
    if (!has_order) lay_out(a);
}

size_t row_stride(const struct array *a) {
    size_t columns = a->shape[a->rank - 1], rows = 1;
    ptrdiff_t stride = (ptrdiff_t)columns;
    if (columns > 1 && a->strides[a->rank - 1] != 1) return 0;
    for (size_t i = a->rank - 1; i-- > 0; rows *= a->shape[i]) {
        if (a->shape[i] == 1) continue;
        if (rows == 1) stride = a->strides[i];
        if (a->strides[i] != stride * (ptrdiff_t)rows) return 0;
    }
    return stride >= (ptrdiff_t)columns ? (size_t)stride : 0;
}

bool is_contiguous(const struct array *a) { return a->rank == 0 || row_stride(a) == a->shape[a->rank - 1]; }
