#include "geometry.h"

enum { SIZE, TAPS, STRIDE, DILATION, PAD_BEFORE, PAD_AFTER, FIELDS };

halfk_status halfk_check_axis(const char *call, const char *const *names, const size_t *fields,
                              bool ceil_mode, struct axis *axis, size_t *outputs) {
    for (size_t i = 0; i < FIELDS; i++) TRY(check_limit(call, names[i], fields[i], HALFK_MAX_WINDOW_EXTENT));
    if (fields[TAPS] == 0) return INVALID(call, "%s (0) is less than 1", names[TAPS]);
    size_t stride = or_default(fields[STRIDE], 1), dilation = or_default(fields[DILATION], 1);
    uint64_t extent = (uint64_t)(fields[TAPS] - 1) * dilation + 1;
    if (extent > HALFK_MAX_WINDOW_EXTENT)
        return UNSUPPORTED(call, "%s (%zu) at %s (%zu) spans more than the limit of %zu", names[TAPS],
                           fields[TAPS], names[DILATION], dilation, HALFK_MAX_WINDOW_EXTENT);

    if (fields[TAPS] == 1) dilation = 1; /* it means nothing, and is slower */

    /* In ceil mode a last window may overhang, but must start before the input's end. */
    size_t room = fields[PAD_BEFORE] + fields[SIZE] + fields[PAD_AFTER] + (ceil_mode ? stride - 1 : 0);
    *outputs = room >= extent ? (uint32_t)(room - extent) / (uint32_t)stride + 1 : 0;
    if (ceil_mode && *outputs > 0 && (*outputs - 1) * stride >= fields[PAD_BEFORE] + fields[SIZE]) --*outputs;
    if (*outputs == 0)
        return INVALID(call, "%s (%zu) at %s (%zu) does not fit %s (%zu) with its padding", names[TAPS],
                       fields[TAPS], names[DILATION], dilation, names[SIZE], fields[SIZE]);
    *axis =
        (struct axis){(ptrdiff_t)fields[SIZE], (ptrdiff_t)fields[TAPS],       (ptrdiff_t)stride,
                      (ptrdiff_t)dilation,     (ptrdiff_t)fields[PAD_BEFORE], (ptrdiff_t)fields[PAD_AFTER]};
    return HALFK_OK;
}

halfk_status halfk_check_geometry(const char *call, halfk_shape input, const halfk_window *w,
                                  struct geometry *geometry) {
    static const char *const down_names[] = {"shape.height",      "window.height",  "window.stride_h",
                                             "window.dilation_h", "window.pad_top", "window.pad_bottom"};
    static const char *const across_names[] = {"shape.width",       "window.width",    "window.stride_w",
                                               "window.dilation_w", "window.pad_left", "window.pad_right"};
    const size_t down[] = {input.height, w->height, w->stride_h, w->dilation_h, w->pad_top, w->pad_bottom};
    const size_t across[] = {input.width, w->width, w->stride_w, w->dilation_w, w->pad_left, w->pad_right};
    geometry->input = geometry->output = input;
    TRY(halfk_check_axis(call, down_names, down, w->ceil_mode, &geometry->down, &geometry->output.height));
    TRY(halfk_check_axis(call, across_names, across, w->ceil_mode, &geometry->across,
                         &geometry->output.width));
    if ((uint64_t)w->height * w->width > HALFK_MAX_WINDOW_EXTENT)
        return UNSUPPORTED(call,
                           "window.height (%zu) by window.width (%zu) is more taps than the limit of %zu",
                           w->height, w->width, HALFK_MAX_WINDOW_EXTENT);
    TRY(check_tensor_size(call, "input", input, 1, HALFK_F16));
    return check_tensor_size(call, "output", geometry->output, 1, HALFK_F16);
}

halfk_status halfk_output_shape(halfk_shape input, const halfk_window *window, halfk_shape *output) {
    struct geometry geometry;
    TRY(check_pointer(__func__, "window", window));
    TRY(check_pointer(__func__, "output", output));
    TRY(halfk_check_geometry(__func__, input, window, &geometry));
    *output = geometry.output;
    return HALFK_OK;
}
