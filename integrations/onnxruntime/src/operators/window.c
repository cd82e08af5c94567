#include "operators/window.h"

#include <stdio.h>

/* ---- Images ---- */

struct tensor pixels_of(struct run *run, const struct tensor *image) {
    size_t rank = image->shape.rank;
    struct tensor pixels = with_axis_moved(image, 1, rank - 1);
    const size_t *dims = pixels.shape.dims;
    if (rank == 4) return pixels;
    return reshaped(run, &pixels,
                    rank == 3 ? SHAPE(dims[0], 1, dims[1], dims[2])
                              : SHAPE(dims[0] * dims[1], dims[2], dims[3], dims[4]));
}

halfk_shape halfk_shape_of(const struct tensor *pixels) {
    const size_t *dims = pixels->shape.dims;
    return (halfk_shape){dims[0], dims[1], dims[2], dims[3]};
}

struct shape image_shape(halfk_shape shape, size_t axes) {
    return axes == 1 ? SHAPE(shape.batch, shape.channels, shape.width)
                     : SHAPE(shape.batch, shape.channels, shape.height, shape.width);
}

struct tensor image_of(struct run *run, const struct tensor *pixels, struct shape shape) {
    struct tensor image = with_axis_moved(&(struct tensor){.shape = shape}, 1, shape.rank - 1);
    image = reshaped(run, pixels, image.shape);
    return with_axis_moved(&image, shape.rank - 1, 1);
}

struct tensor new_pixels(struct run *run, halfk_shape shape) {
    struct shape dims = SHAPE(shape.batch, shape.height, shape.width, shape.channels);
    return temporary(run, result_type(run, 0, &dims), dims, NULL);
}

/* ---- Windows ---- */

static void pad_to_same(bool is_lower, size_t size, size_t stride, size_t extent, size_t *before,
                        size_t *after) {
    size_t last_stride = size % stride ? size % stride : stride,
           total = extent > last_stride ? extent - last_stride : 0;
    *before = is_lower ? total - total / 2 : total / 2;
    *after = total - *before;
}

halfk_window window_on(const struct window_parameters *parameters, halfk_shape image) {
    halfk_window w = parameters->window;
    if (parameters->auto_pad < SAME_UPPER) return w;
    bool is_lower = parameters->auto_pad == SAME_LOWER;
    pad_to_same(is_lower, image.height, w.stride_h, (w.height - 1) * w.dilation_h + 1, &w.pad_top,
                &w.pad_bottom);
    pad_to_same(is_lower, image.width, w.stride_w, (w.width - 1) * w.dilation_w + 1, &w.pad_left,
                &w.pad_right);
    return w;
}

struct window_parameters with_filter(const struct node *node, const struct shape *filter) {
    struct window_parameters p = node->parameters.window;
    if (filter->rank != p.axes + 2) fail("W's rank is %zu, not %zu", filter->rank, p.axes + 2);
    p.depth.taps = p.axes == 3 ? filter->dims[2] : 1;
    p.window.height = p.axes > 1 ? filter->dims[p.axes] : 1;
    p.window.width = last_dim(filter);
    return p;
}

/* ---- halfk's convolutions ---- */

halfk_conv *make_from_weights(conv_maker *make, const struct packed *packed, halfk_precision precision) {
    const struct constant *bias = weights_of(input_of(packed->node, CONV_BIAS));
    return make(packed->node, &packed->source.tensor, bias ? &bias->tensor : &(struct tensor){0}, precision);
}

unsigned request_conv(struct node *node, struct weights *weights, packer *pack) {
    const struct value *filter = node->inputs[CONV_FILTER], *bias = input_of(node, CONV_BIAS);
    if (!weights_of(filter) || (bias && !weights_of(bias))) return 0;
    const struct window_parameters *p = &node->parameters.window;
    const halfk_window *w = &p->window;
    const size_t geometry[] = {node->op,         p->auto_pad,     p->groups,         w->stride_h,
                               w->stride_w,      w->dilation_h,   w->dilation_w,     w->pad_top,
                               w->pad_left,      w->pad_bottom,   w->pad_right,      p->extra_rows,
                               p->extra_columns, p->depth.stride, p->depth.dilation, p->depth.pad_front,
                               p->depth.pad_back};
    char numbers[LENGTH(geometry) * sizeof " 2147483647"];
    for (size_t i = 0, used = 0; i < LENGTH(geometry); i++)
        used += (size_t)snprintf(numbers + used, sizeof numbers - used, " %zu", geometry[i]);
    const char *key = format_string(&weights->arena, "filter%s %s\n%s", numbers, identity_of(weights, filter),
                                    identity_of(weights, bias));
    /* The filter may be packed late, and needs its bias then. Only a constant one is kept whole. */
    struct constant source = *weights_of(filter);
    bool keeps_bias = !bias || bias->constant;
    if (!keeps_bias) source.place = NULL;
    node->packed = request_form(weights, key, 0, pack, node, &source);
    return 1 << CONV_FILTER | (keeps_bias ? 0 : 1 << CONV_BIAS);
}

void convolve(struct run *run, conv_maker *make, const struct tensor *pixels, const struct tensor *residual,
              halfk_activation activation, const struct tensor *output) {
    struct tensor rows = as_rows(run, pixels, 3, pixels->type);
    struct tensor added = exists(residual) ? as_rows(run, residual, 3, output->type) : *residual;
    halfk_conv *own = NULL;
    if (!run->node->packed || !is_as_packed(run, CONV_FILTER) || !is_as_packed(run, CONV_BIAS)) {
        const struct tensor *filter = input(run, CONV_FILTER), *bias = input(run, CONV_BIAS);
        struct tensor taps = dense(run, filter, filter->type), offsets = dense(run, bias, bias->type);
        own = make(run->node, &taps, &offsets, run->precision);
    }
    const struct shape *x = &input(run, CONV_X)->shape;
    halfk_shape shape = halfk_shape_of(pixels);
    shape.batch = x->dims[0];
    halfk_conv_args args = {
        .conv = own ? own : run->node->packed->conv,
        .input = rows.data,
        .input_ld = (size_t)rows.strides[0],
        .input_type = to_halfk(rows.type),
        .shape = shape,
        .depth = x->rank == 5 ? x->dims[2] : 1,
        .residual = added.data,
        .residual_ld = (size_t)added.strides[0],
        .activation = activation,
        .output = output->data,
        .output_ld = (size_t)as_rows(run, output, 3, output->type).strides[0],
        .output_type = to_halfk(output->type),
    };
    halfk_status status = halfk_convolve(&args, run->pool);
    halfk_conv_destroy(own);
    check_halfk(status);
}
