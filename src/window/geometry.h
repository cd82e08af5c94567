/* The checks of a window and its image. */
#ifndef HALFK_GEOMETRY_H
#define HALFK_GEOMETRY_H

#include "base/checks.h"
#include "window/axes.h"

/* The fields, and their names, are those of a struct axis, in its order. */
halfk_status halfk_check_axis(const char *call, const char *const *names, const size_t *fields,
                              bool ceil_mode, struct axis *axis, size_t *outputs);

halfk_status halfk_check_geometry(const char *call, halfk_shape input, const halfk_window *window,
                                  struct geometry *geometry);

/* Whether the shape's elements, `multiplier` times over, could be one object. */
INLINE bool tensor_fits(halfk_shape shape, size_t multiplier, halfk_type type) {
    return fits_in_memory(shape.batch, shape.height, shape.width) &&
           fits_in_memory(shape.channels, multiplier, size_of(type)) &&
           fits_in_memory(shape.batch * shape.height * shape.width, shape.channels * multiplier,
                          size_of(type));
}

INLINE halfk_status check_tensor_size(const char *call, const char *name, halfk_shape shape,
                                      size_t multiplier, halfk_type type) {
    if (shape.batch == 0 || shape.channels == 0 || tensor_fits(shape, multiplier, type)) return HALFK_OK;
    return INVALID(
        call, "the size of the %s overflows: batch %zu, height %zu, width %zu, channels %zu, multiplier %zu",
        name, shape.batch, shape.height, shape.width, shape.channels, multiplier);
}

#endif
