/* MaxPool and AveragePool. */
#include "operators/window.h"

/* ONNX Runtime rounds a negative quotient up, so a window that overhangs by less than a stride still counts.
 */
static size_t count_windows(size_t padded, size_t extent, size_t stride) {
    ptrdiff_t count = ((ptrdiff_t)padded - (ptrdiff_t)extent) / (ptrdiff_t)stride + 1;
    if (count < 0) fail("its window is larger than the image");
    return (size_t)count;
}

/* How many windows fit along an axis. It may add padding, or turn ceil mode on, for halfk to give at least
 * those. */
static size_t fit_axis(const struct window_parameters *p, size_t size, size_t extent, size_t stride,
                       size_t before, size_t *after, bool *ceil_mode) {
    size_t padded = before + size + *after;
    if (padded >= extent && p->window.ceil_mode) {
        size_t count = count_windows(padded + stride - 1, extent, stride);
        return count - ((count - 1) * stride >= before + size);
    }
    if (padded < extent && p->counts_overhang)
        *after += extent - padded;
    else if (padded < extent)
        *ceil_mode = true;
    return count_windows(padded, extent, stride);
}

void run_pool(struct run *run) {
    const struct window_parameters *p = &run->node->parameters.window;
    size_t rank = input(run, 0)->shape.rank;
    if (rank != p->axes + 2) fail("the input's rank is %zu, but the window's is %zu", rank, p->axes);
    struct tensor pixels = pixels_of(run, input(run, 0));
    pixels = dense(run, &pixels, pixels.type);
    halfk_shape in = halfk_shape_of(&pixels), wanted = in, out;
    halfk_window w = window_on(p, in);
    wanted.height = fit_axis(p, in.height, (w.height - 1) * w.dilation_h + 1, w.stride_h, w.pad_top,
                             &w.pad_bottom, &w.ceil_mode);
    wanted.width = fit_axis(p, in.width, (w.width - 1) * w.dilation_w + 1, w.stride_w, w.pad_left,
                            &w.pad_right, &w.ceil_mode);
    if (wanted.height == 0 || wanted.width == 0) {
        new_result(run, 0, image_shape(wanted, p->axes), NULL);
        return;
    }
    check_halfk(halfk_output_shape(in, &w, &out));

    struct tensor y = new_pixels(run, out);
    halfk_pool_args args = {pixels.data,     in, w, p->counts_padding, y.data, to_halfk(pixels.type),
                            to_halfk(y.type)};
    check_halfk((p->is_max ? halfk_max_pool : halfk_avg_pool)(&args, run->pool));
    y = sliced(&y, 1, 0, wanted.height);
    y = sliced(&y, 2, 0, wanted.width);
    give(run, 0, image_of(run, &y, image_shape(wanted, p->axes)));
}
