/* A window's checked travel over an image. */
#ifndef HALFK_GEOMETRY_H
#define HALFK_GEOMETRY_H

#include "base/checks.h"
#include "window/contract.h"

/* Along the image's height or width. HALFK_MAX_WINDOW_EXTENT keeps every position in range. */
struct axis {
    ptrdiff_t size, taps, stride, dilation, pad_before, pad_after;
};

/* The position of an output's first tap, which is negative in the padding. */
INLINE ptrdiff_t window_start(const struct axis *axis, size_t output) {
    return (ptrdiff_t)output * axis->stride - axis->pad_before;
}

/* The positions from the first tap of `outputs` neighbouring windows to the last, padding included. */
INLINE size_t span_of(const struct axis *axis, size_t outputs) {
    return (outputs - 1) * (size_t)axis->stride + (size_t)((axis->taps - 1) * axis->dilation) + 1;
}

/* The most outputs whose span is at most `span`, which holds one at least. */
INLINE size_t outputs_within(const struct axis *axis, size_t span) {
    return (span - span_of(axis, 1)) / (size_t)axis->stride + 1;
}

/* Of the positions under these outputs, those that are not padding. */
INLINE struct range positions_under(const struct axis *axis, struct range outputs) {
    ptrdiff_t start = window_start(axis, outputs.first),
              end = start + (ptrdiff_t)span_of(axis, outputs.count);
    if (start < 0) start = 0;
    if (end > axis->size) end = axis->size;
    return start < end ? (struct range){(size_t)start, (size_t)(end - start)} : (struct range){0, 0};
}

struct geometry {
    halfk_shape input, output; /* the output has the input's channels */
    struct axis down, across;
};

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
