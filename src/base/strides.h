/* Checks of tensors that have a stride for each dimension. */
#ifndef HALFK_STRIDES_H
#define HALFK_STRIDES_H

#include "checks.h"

/* A shape with no 0 in it. */
struct extents {
    size_t rank;
    const size_t *sizes;
};

INLINE size_t distance_of(ptrdiff_t stride) { return stride < 0 ? -(size_t)stride : (size_t)stride; }

/* Refuses a tensor whose elements could not all lie in one object. `resolved` gets the given strides, or
 * contiguous ones for NULL, and 0 on each dimension of length 1. `name` is the strides', for the message. */
halfk_status halfk_resolve_strides(const char *call, const char *name, struct extents shape,
                                   const ptrdiff_t *given, halfk_type type, ptrdiff_t *resolved);

/* The same for an output, which is also refused if it plainly overlaps itself. */
halfk_status halfk_resolve_output_strides(const char *call, const char *name, struct extents shape,
                                          const ptrdiff_t *given, halfk_type type, ptrdiff_t *resolved);

#endif
