/* Strided tensors, and the views of them that move no data. */
#ifndef PROVIDER_TENSOR_H
#define PROVIDER_TENSOR_H

#include "base/failure.h"

enum { MAX_RANK = HALFK_MAX_RANK };

/* TYPE_NONE is a type that the provider does not handle, or that of a tensor that is absent. */
enum type { TYPE_NONE, TYPE_F16, TYPE_F32, TYPE_I32, TYPE_I64, TYPE_U8, TYPE_BOOL };

struct shape {
    size_t rank, dims[MAX_RANK];
};

#define SHAPE(...) ((struct shape){LENGTH(((size_t[]){__VA_ARGS__})), {__VA_ARGS__}})

struct tensor {
    void *data;
    enum type type; /* how it is stored, which for floats need not be what the model declares */
    struct shape shape;
    ptrdiff_t strides[MAX_RANK]; /* in elements */
    struct buffer *buffer;       /* the workspace's buffer that holds the data, if one does */
};

static inline bool exists(const struct tensor *t) { return t->type != TYPE_NONE; }
static inline bool is_float(enum type type) { return type == TYPE_F16 || type == TYPE_F32; }
static inline size_t last_dim(const struct shape *s) { return s->rank ? s->dims[s->rank - 1] : 1; }

size_t element_size(enum type type);
halfk_type to_halfk(enum type type);
static inline halfk_view view_of(const struct tensor *t) {
    return (halfk_view){t->data, to_halfk(t->type), t->strides};
}

/* ---- Shapes ---- */

size_t count_between(const struct shape *shape, size_t first_axis, size_t end_axis);
static inline size_t count_of(const struct shape *shape) { return count_between(shape, 0, shape->rank); }
bool same_shape(const struct shape *a, const struct shape *b);
void append_dim(struct shape *shape, size_t size);
/* An ONNX axis, which counts from the end if it is negative. */
size_t resolve_axis(int64_t axis, size_t rank);
bool broadcasts_to(const struct shape *from, const struct shape *to);
struct shape common_shape(const struct shape *a, const struct shape *b);

/* Such as "[1,3,224,224]". */
struct shape_text {
    char text[MAX_RANK * sizeof "18446744073709551615" + sizeof "[]"];
};
struct shape_text text_of(const struct shape *shape);

/* ---- Views ---- */

struct tensor contiguous(void *data, enum type type, struct shape shape);
static inline struct tensor scalar(const float *number) {
    return (struct tensor){.data = (void *)number, .type = TYPE_F32};
}
static inline size_t bytes_of(const struct tensor *t) { return count_of(&t->shape) * element_size(t->type); }
/* Of a list of integers, which need not exist. */
static inline size_t length_of(const struct tensor *list) {
    return exists(list) ? count_of(&list->shape) : 0;
}

bool is_contiguous(const struct tensor *t);
/* Whether it would be contiguous with its axes in some order. */
bool has_no_gaps(const struct tensor *t);
/* Gives t strides without gaps, which order its axes in memory as `model`'s are. */
void lay_out_like(struct tensor *t, const struct tensor *model);

struct tensor permuted(const struct tensor *t, const size_t *order);
struct tensor with_axis_moved(const struct tensor *t, size_t from, size_t to);
struct tensor sliced(const struct tensor *t, size_t axis, size_t start, size_t count);
struct tensor broadcast(const struct tensor *t, const struct shape *shape);
/* False if no strides can give t that shape, which must have as many elements. */
bool view_as(const struct tensor *t, const struct shape *shape, struct tensor *view);

/* ---- Elements, counted in row-major order ---- */

void *element_at(const struct tensor *t, size_t index);
int64_t integer_at(const struct tensor *t, size_t index);
float float_at(const struct tensor *t, size_t index);
/* A bit for each axis in a list. */
unsigned axis_bits(const struct tensor *axes, size_t rank);

/* Of a contiguous tensor of floats. NaN if it has one. */
float largest_magnitude(const struct tensor *t);
/* Whether rounding such a tensor to fp16 neither overflows nor leaves only subnormals. */
bool is_in_f16_range(const struct tensor *t);

#endif
