/* A strided array, whoever owns it. */
#ifndef EXTENSION_ARRAY_H
#define EXTENSION_ARRAY_H

#include <halfk/halfk.h>

struct array {
    char *data;
    halfk_type type;
    size_t rank;
    size_t shape[HALFK_MAX_RANK];
    ptrdiff_t strides[HALFK_MAX_RANK]; /* in elements */
};

static inline size_t element_size(halfk_type type) {
    return type == HALFK_F32 ? 4 : type == HALFK_BOOL ? 1 : 2;
}

static inline halfk_view view_of(const struct array *a) { return (halfk_view){a->data, a->type, a->strides}; }

/* The product of the first `axes` sizes. */
size_t count_of(const struct array *a, size_t axes);

bool have_same_shape(const struct array *a, const struct array *b);

void move_axis(struct array *a, size_t from, size_t to);

/* The new axis has a size of 1. */
void insert_axis(struct array *a, size_t axis);
void remove_axis(struct array *a, size_t axis);

/* Gives `a` the shape of `like`, by NumPy's rule, or returns false. */
bool broadcast(struct array *a, const struct array *like);

/* These set strides that leave no gaps: in the order of the axes, or in that of `like`'s strides. */
void lay_out(struct array *a);
void lay_out_like(struct array *a, const struct array *like);

bool is_contiguous(const struct array *a);

/* If one stride leads from each row to the next, through all the axes but the last, that stride. Else 0. */
size_t row_stride(const struct array *a);

#endif
