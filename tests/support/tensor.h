/* Matrices between unreadable pages. Every byte around their elements is poison: NaN if read as a float. */
#ifndef HALFK_TESTS_TENSOR_H
#define HALFK_TESTS_TENSOR_H

#include "reference.h"

enum placement {
    BEFORE_GUARD, /* the last element ends where an unreadable page begins */
    AFTER_GUARD,  /* the first element begins where one ends, so it is aligned to anything */
    MISALIGNED,   /* aligned to its element and no more */
    PLACEMENTS
};

struct tensor {
    const char *name;
    halfk_type type;
    size_t element_size;
    size_t rows, columns, stride;
    void *data; /* NULL if there is no element */
    void *mapping;
    size_t mapped_bytes;
};

size_t type_size(halfk_type type);

/* Gives a described tensor its memory, all poison. Whole pages between its rows stay unreadable, so a huge
 * stride costs nothing. */
void tensor_map(struct tensor *tensor, enum placement placement);
void tensor_unmap(struct tensor *tensor);

static inline size_t tensor_row_bytes(const struct tensor *tensor) {
    return tensor->columns * tensor->element_size;
}

static inline void *tensor_row(const struct tensor *tensor, size_t row) {
    return (char *)tensor->data + row * tensor->stride * tensor->element_size;
}

static inline double tensor_get(const struct tensor *tensor, size_t row, size_t column) {
    const void *values = tensor_row(tensor, row);
    switch (tensor->type) {
    case HALFK_F16: return half_value(((const halfk_f16 *)values)[column]);
    case HALFK_BF16: return bf16_value(((const uint16_t *)values)[column]);
    case HALFK_F32: return ((const float *)values)[column];
    case HALFK_I16: return ((const int16_t *)values)[column];
    case HALFK_I64: return (double)((const int64_t *)values)[column];
    case HALFK_I8: return ((const int8_t *)values)[column];
    case HALFK_BOOL:
    case HALFK_U8: return ((const uint8_t *)values)[column];
    default: return ((const int32_t *)values)[column];
    }
}

void tensor_set(const struct tensor *tensor, size_t row, size_t column, double value);

/* The element is one that rounding some value of `allowed` to the tensor's type gives. */
void expect_element(const struct tensor *tensor, size_t row, size_t column, struct interval allowed);

void expect_poison_intact(const struct tensor *tensor);

#endif
