/* Convolution, with the residual and the activation that follow it. */
#include "operators/window.h"

static halfk_conv *make_conv(const struct node *node, const struct tensor *filter, const struct tensor *bias,
                             halfk_precision precision) {
    struct window_parameters p = with_filter(node, &filter->shape);
    if (exists(bias) && length_of(bias) != filter->shape.dims[0]) fail("it needs one bias for each filter");
    halfk_conv_source source = {
        .in_channels = filter->shape.dims[1] * p.groups,
        .out_channels = filter->shape.dims[0],
        .groups = p.groups,
        .window = window_on(&p, (halfk_shape){0}),
        .depth_window = p.depth,
        .filter = filter->data,
        .filter_type = to_halfk(filter->type),
        .bias = bias->data,
        .bias_type = to_halfk(bias->type),
        .precision = precision,
    };
    halfk_conv *conv = NULL;
    check_halfk(halfk_conv_create(&source, &conv));
    return conv;
}

static void pack_conv(struct packed *packed, halfk_precision precision) {
    packed->conv = make_from_weights(make_conv, packed, precision);
}

unsigned prepare_conv(struct node *node, struct weights *weights) {
    return request_conv(node, weights, pack_conv);
}

/* A convolution is made once, with auto_pad's least padding. This adds what an image's size needs beyond it.
 */
static struct tensor with_extra_padding(struct run *run, const struct tensor *pixels,
                                        const halfk_window *needed, const halfk_window *least) {
    size_t top = needed->pad_top - least->pad_top, left = needed->pad_left - least->pad_left;
    struct shape shape = pixels->shape;
    shape.dims[1] += top + needed->pad_bottom - least->pad_bottom;
    shape.dims[2] += left + needed->pad_right - least->pad_right;
    if (same_shape(&shape, &pixels->shape)) return *pixels;
    struct tensor padded = temporary(run, pixels->type, shape, NULL),
                  inside = sliced(&padded, 1, top, pixels->shape.dims[1]);
    inside = sliced(&inside, 2, left, pixels->shape.dims[2]);
    fill(run, &padded, 0);
    copy(run, &inside, pixels);
    return padded;
}

/* halfk adds a residual of the output's type, and one of fp32 is not rounded unless the result must be. */
static struct tensor result_pixels(struct run *run, const struct tensor *residual, struct shape shape) {
    enum type type = residual->type == TYPE_F32 ? TYPE_F32 : result_type(run, 0, &shape);
    struct tensor place = place_in_whole(run, type, shape);
    if (exists(&place)) return pixels_of(run, &place);
    if (exists(residual) && may_overwrite(run, CONV_RESIDUAL, residual) && is_contiguous(residual))
        return *residual;
    struct tensor image = temporary_image(run, type, shape);
    return pixels_of(run, &image);
}

static size_t output_depth(const halfk_depth_window *d, size_t depth) {
    halfk_window window = {.height = d->taps,
                           .width = 1,
                           .stride_h = d->stride,
                           .dilation_h = d->dilation,
                           .pad_top = d->pad_front,
                           .pad_bottom = d->pad_back};
    halfk_shape output;
    if (depth == 0) fail("X has no depth");
    check_halfk(halfk_output_shape((halfk_shape){1, depth, 1, 1}, &window, &output));
    return output.height;
}

void run_conv(struct run *run) {
    const struct node *node = run->node;
    const struct tensor *x = input(run, CONV_X), *residual = input(run, CONV_RESIDUAL), none = {0};
    struct window_parameters p = with_filter(node, &input(run, CONV_FILTER)->shape);
    if (x->shape.rank != p.axes + 2) fail("X and W differ in rank");
    struct tensor pixels = pixels_of(run, x);
    halfk_window window = window_on(&p, halfk_shape_of(&pixels)), least = window_on(&p, (halfk_shape){0});
    halfk_shape output;
    check_halfk(halfk_output_shape(halfk_shape_of(&pixels), &window, &output));
    output.channels = input(run, CONV_FILTER)->shape.dims[0];
    struct shape shape = image_shape(output, p.axes);
    if (p.axes == 3) {
        shape = SHAPE(x->shape.dims[0], output.channels, output_depth(&p.depth, x->shape.dims[2]),
                      output.height, output.width);
        output.batch = shape.dims[0] * shape.dims[2];
    }
    if (node->gives_only_shape) {
        new_result(run, 0, common_shape(&shape, &residual->shape), NULL);
        return;
    }

    pixels = with_extra_padding(run, &pixels, &window, &least);
    if (!exists(residual) || same_shape(&residual->shape, &shape)) {
        struct tensor added = exists(residual) ? pixels_of(run, residual) : none;
        struct tensor y = result_pixels(run, &added, shape);
        convolve(run, make_conv, &pixels, &added, node->activation, &y);
        give(run, 0, image_of(run, &y, shape));
        return;
    }
    log_unfused(run);
    struct tensor y =
        temporary(run, TYPE_F32, SHAPE(output.batch, output.height, output.width, output.channels), NULL);
    convolve(run, make_conv, &pixels, &none, NO_ACTIVATION, &y);
    y = image_of(run, &y, shape);
    give(run, 0, combined(run, &y, HALFK_ADD, residual, node->activation));
}
