/* Argument checks that several calls share. `call` and each `name` are for the message. */
#ifndef HALFK_CHECKS_H
#define HALFK_CHECKS_H

#include "error.h"

struct named_size {
    const char *name;
    size_t value;
};

INLINE halfk_status check_pointer(const char *call, const char *name, const void *pointer) {
    return pointer ? HALFK_OK : INVALID(call, "%s is NULL", name);
}

INLINE halfk_status check_enum(const char *call, const char *name, int value, int last) {
    return value >= 0 && value <= last ? HALFK_OK
                                       : INVALID(call, "%s (%d) is not a known value", name, value);
}

INLINE halfk_status check_float_type(const char *call, const char *name, halfk_type type) {
    if (type == HALFK_F16 || type == HALFK_F32) return HALFK_OK;
    return INVALID(call, "%s (%d) is neither HALFK_F16 nor HALFK_F32", name, (int)type);
}

INLINE halfk_status check_weight_type(const char *call, const char *name, halfk_type type) {
    if (type == HALFK_F16 || type == HALFK_F32 || type == HALFK_BF16) return HALFK_OK;
    return INVALID(call, "%s (%d) is not HALFK_F16, HALFK_F32 or HALFK_BF16", name, (int)type);
}

INLINE halfk_status check_limit(const char *call, const char *name, size_t value, size_t limit) {
    return value <= limit ? HALFK_OK
                          : UNSUPPORTED(call, "%s (%zu) is past the limit of %zu", name, value, limit);
}

/* Whether a * b * c bytes could be one object. */
INLINE bool fits_in_memory(size_t a, size_t b, size_t c) {
    size_t bytes;
    if (a == 0 || b == 0 || c == 0) return true;
    return !__builtin_mul_overflow(a, b, &bytes) && !__builtin_mul_overflow(bytes, c, &bytes) &&
           bytes <= PTRDIFF_MAX;
}

/* Rows, of which there is at least one, that are `stride` apart: they must neither overlap nor overflow. */
INLINE halfk_status check_rows(const char *call, struct named_size rows, struct named_size columns,
                               struct named_size stride, size_t element_size) {
    if (stride.value < columns.value)
        return INVALID(call, "%s (%zu) is less than %s (%zu)", stride.name, stride.value, columns.name,
                       columns.value);
    size_t elements;
    if (__builtin_mul_overflow(rows.value - 1, stride.value, &elements) ||
        __builtin_add_overflow(elements, columns.value, &elements) ||
        !fits_in_memory(elements, element_size, 1))
        return INVALID(call, "the size overflows: %s is %zu, %s is %zu, and %s is %zu", rows.name, rows.value,
                       columns.name, columns.value, stride.name, stride.value);
    return HALFK_OK;
}

halfk_status halfk_check_activation(const char *call, halfk_activation activation);

#endif
