/* A window's checked travel over an image. */
#ifndef HALFK_GEOMETRY_H
#define HALFK_GEOMETRY_H

#include "window/contract.h"

struct geometry {
    halfk_shape input, output; /* the output has the input's channels */
    struct axis down, across;
};

halfk_status halfk_check_geometry(const char *call, halfk_shape input, const halfk_window *window,
                                  struct geometry *geometry);

/* That the shape's halves, `multiplier` times over, could be one object. */
halfk_status halfk_check_tensor_size(const char *call, const char *name, halfk_shape shape,
                                     size_t multiplier);

#endif
