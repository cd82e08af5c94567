/* Convolution and pooling. Their results have the channels innermost in memory, which later steps keep. */
#include "operators/window.h"

/* ---- Images ---- */

struct tensor pixels_of(struct run *run, const struct tensor *image) {
    struct tensor pixels = with_axis_moved(image, 1, image->shape.rank - 1);
    const size_t *dims = pixels.shape.dims;
    return pixels.shape.rank == 3 ? reshaped(run, &pixels, SHAPE(dims[0], 1, dims[1], dims[2])) : pixels;
}

halfk_shape halfk_shape_of(const struct tensor *pixels) {
    return (halfk_shape){pixels->shape.dims[0], pixels->shape.dims[1], pixels->shape.dims[2],
                         pixels->shape.dims[3]};
}

static struct shape image_shape(halfk_shape shape, size_t rank) {
    return rank == 3 ? SHAPE(shape.batch, shape.channels, shape.width)
                     : SHAPE(shape.batch, shape.channels, shape.height, shape.width);
}

void set_image(struct run *run, const struct value *value, const struct tensor *pixels, size_t rank) {
    struct tensor image = with_axis_moved(pixels, 3, 1);
    image = reshaped(run, &image, image_shape(halfk_shape_of(pixels), rank));
    set_value(run, value, &image);
}

static halfk_f16 *new_image(struct run *run, const struct value *value, halfk_shape shape, size_t rank) {
    struct tensor pixels =
        temporary(run, TYPE_F16, SHAPE(shape.batch, shape.height, shape.width, shape.channels));
    set_image(run, value, &pixels, rank);
    return pixels.data;
}

/* ---- Windows ---- */

size_t along(const struct node *node, const char *name, size_t axes, size_t axis, size_t half,
             size_t otherwise) {
    const struct attribute *list = find_attribute(node, name);
    return list && list->count && axis + axes >= 2 ? (size_t)list->integers[half * axes + axis + axes - 2]
                                                   : otherwise;
}

bool pads_to_same(const struct node *node) {
    return text_attribute_is(node, "auto_pad", "SAME_UPPER") ||
           text_attribute_is(node, "auto_pad", "SAME_LOWER");
}

static void pad_to_same(const struct node *node, size_t size, size_t stride, size_t extent, size_t *before,
                        size_t *after) {
    size_t last_stride = size % stride ? size % stride : stride,
           total = extent > last_stride ? extent - last_stride : 0;
    *before = text_attribute_is(node, "auto_pad", "SAME_LOWER") ? total - total / 2 : total / 2;
    *after = total - *before;
}

static halfk_window window_of(const struct node *node, size_t axes, size_t height, size_t width,
                              halfk_shape image) {
    halfk_window w = {
        .height = height,
        .width = width,
        .stride_h = along(node, "strides", axes, 0, 0, 1),
        .stride_w = along(node, "strides", axes, 1, 0, 1),
        .dilation_h = along(node, "dilations", axes, 0, 0, 1),
        .dilation_w = along(node, "dilations", axes, 1, 0, 1),
        .ceil_mode = int_attribute(node, "ceil_mode", 0),
    };
    if (pads_to_same(node)) {
        pad_to_same(node, image.height, w.stride_h, (height - 1) * w.dilation_h + 1, &w.pad_top,
                    &w.pad_bottom);
        pad_to_same(node, image.width, w.stride_w, (width - 1) * w.dilation_w + 1, &w.pad_left, &w.pad_right);
    } else if (!text_attribute_is(node, "auto_pad", "VALID")) {
        w.pad_top = along(node, "pads", axes, 0, 0, 0);
        w.pad_left = along(node, "pads", axes, 1, 0, 0);
        w.pad_bottom = along(node, "pads", axes, 0, 1, 0);
        w.pad_right = along(node, "pads", axes, 1, 1, 0);
    }
    return w;
}

static bool list_fits(const struct node *node, const char *name, size_t length, int64_t least) {
    enum { LARGEST = 1 << 13 }; /* so that a window's taps and extent are within halfk's limit */
    const struct attribute *list = find_attribute(node, name);
    for (size_t i = 0; list && i < list->count; i++)
        if (list->count != length || list->integers[i] < least || list->integers[i] > LARGEST) return false;
    return true;
}

const char *accept_window(const struct node *node, int axes) {
    if (axes != 1 && axes != 2) return "it is not known to be 1-D or 2-D";
    size_t length = (size_t)axes;
    if (!list_fits(node, "kernel_shape", length, 1) || !list_fits(node, "strides", length, 1) ||
        !list_fits(node, "dilations", length, 1) || !list_fits(node, "pads", 2 * length, 0) ||
        !list_fits(node, "output_padding", length, 0))
        return "its window is outside halfk's limits";
    return NULL;
}

/* ---- Convolution ---- */

halfk_window filter_window(const struct node *node, const struct shape *filter, halfk_shape image) {
    return window_of(node, filter->rank - 2, filter->rank == 4 ? filter->dims[2] : 1, last_dim(filter),
                     image);
}

bool has_constant_weights(const struct node *node) {
    return is_constant(node->inputs[1]) && (!input_of(node, 2) || is_constant(node->inputs[2]));
}

static halfk_conv *create_conv(const struct node *node, const struct tensor *filter,
                               const struct tensor *bias, halfk_precision precision) {
    size_t groups = (size_t)int_attribute(node, "group", 1);
    if (exists(bias) && count_of(&bias->shape) != filter->shape.dims[0])
        fail("it needs one bias for each filter");
    halfk_conv_source source = {
        .in_channels = filter->shape.dims[1] * groups,
        .out_channels = filter->shape.dims[0],
        .groups = groups,
        .window = filter_window(node, &filter->shape, (halfk_shape){0}),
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

static const char *accept_conv(struct node *node) {
    const struct value *filter = node->inputs[1], *bias = input_of(node, 2);
    const char *reason = accept_window(node, filter->rank - 2);
    if (reason || !is_constant(filter)) return reason;
    int64_t groups = int_attribute(node, "group", 1), filters = (int64_t)filter->constant.shape.dims[0];
    if (filter->count == 0 || groups < 1 || filters % groups || (is_constant(bias) && bias->count != filters))
        return "its weights are empty, or do not fit together";
    return refuse_weights_out_of_range(node);
}

static void prepare_conv(struct node *node, struct arena *arena, const struct options *options) {
    (void)arena;
    if (!has_constant_weights(node)) return;
    struct tensor bias = input_of(node, 2) ? node->inputs[2]->constant : (struct tensor){0};
    node->state = create_conv(node, &node->inputs[1]->constant, &bias, options->precision);
    node->packed_inputs = 1 << 1 | 1 << 2;
}

void release_conv(void *state) { halfk_conv_destroy(state); }

/* A convolution is made once, with auto_pad's least padding. This adds what an image's size needs beyond it.
 */
static struct tensor with_extra_padding(struct run *run, const struct tensor *pixels,
                                        const halfk_window *needed, const halfk_window *least) {
    size_t top = needed->pad_top - least->pad_top, left = needed->pad_left - least->pad_left;
    struct shape shape = pixels->shape;
    shape.dims[1] += top + needed->pad_bottom - least->pad_bottom;
    shape.dims[2] += left + needed->pad_right - least->pad_right;
    if (same_shape(&shape, &pixels->shape)) return *pixels;
    struct tensor padded = temporary(run, TYPE_F16, shape),
                  inside = sliced(&padded, 1, top, pixels->shape.dims[1]);
    inside = sliced(&inside, 2, left, pixels->shape.dims[2]);
    fill(run, &padded, 0);
    copy(run, &inside, pixels);
    return padded;
}

static void convolve_once(struct run *run, const struct node *node, halfk_conv_args *args) {
    const struct tensor *filter = input(run, node, 1), *bias = input(run, node, 2);
    struct tensor weights = dense(run, filter, filter->type),
                  offsets = exists(bias) ? dense(run, bias, bias->type) : *bias;
    halfk_conv *conv = create_conv(node, &weights, &offsets, run->plan->options.precision);
    args->conv = conv;
    halfk_status status = halfk_convolve(args, &run->pool);
    halfk_conv_destroy(conv);
    check_halfk(status);
}

static bool run_conv(struct run *run, const struct node *group) {
    const struct node *node = leader_of(group);
    const struct shape *filter = &input(run, node, 1)->shape;
    size_t rank = filter->rank;
    if ((rank != 3 && rank != 4) || input(run, node, 0)->shape.rank != rank) fail("X and W differ in rank");
    struct tensor pixels = pixels_of(run, input(run, node, 0));
    halfk_window window = filter_window(node, filter, halfk_shape_of(&pixels));
    halfk_window least = filter_window(node, filter, (halfk_shape){0});
    halfk_shape output;
    check_halfk(halfk_output_shape(halfk_shape_of(&pixels), &window, &output));
    output.channels = filter->dims[0];
    struct epilogue epilogue = {.shape = image_shape(output, rank)};
    if (!add_followers(run, group, &epilogue)) return false;

    pixels = with_extra_padding(run, &pixels, &window, &least);
    struct tensor rows = as_rows(run, &pixels, 3), residual = {0};
    if (exists(&epilogue.residual)) {
        residual = pixels_of(run, &epilogue.residual);
        residual = as_rows(run, &residual, 3);
    }
    halfk_conv_args args = {
        .conv = node->state,
        .input = rows.data,
        .input_ld = (size_t)rows.strides[0],
        .shape = halfk_shape_of(&pixels),
        .residual = residual.data,
        .residual_ld = (size_t)residual.strides[0],
        .activation = epilogue.activation,
        .output = new_image(run, group->outputs[0], output, rank),
    };
    if (args.conv)
        check_halfk(halfk_convolve(&args, &run->pool));
    else
        convolve_once(run, node, &args);
    return true;
}

/* ---- Pooling ---- */

static const char *accept_pool(struct node *node) {
    const struct attribute *kernel = find_attribute(node, "kernel_shape");
    if (int_attribute(node, "ceil_mode", 0) &&
        (pads_to_same(node) || text_attribute_is(node, "auto_pad", "VALID")))
        return "it has both ceil_mode and auto_pad";
    const char *reason = accept_window(node, kernel ? (int)kernel->count : 0);
    return reason ? reason : refuse_extra_outputs(node);
}

static bool run_pool(struct run *run, const struct node *node) {
    size_t rank = input(run, node, 0)->shape.rank, axes = find_attribute(node, "kernel_shape")->count;
    if (rank != axes + 2) fail("the input's rank is %zu, but the window's is %zu", rank, axes);
    struct tensor pixels = pixels_of(run, input(run, node, 0));
    pixels = dense(run, &pixels, TYPE_F16);
    halfk_pool_args args = {
        .input = pixels.data,
        .shape = halfk_shape_of(&pixels),
        .window = window_of(node, axes, along(node, "kernel_shape", axes, 0, 0, 1),
                            along(node, "kernel_shape", axes, 1, 0, 1), halfk_shape_of(&pixels)),
        .count_include_pad = int_attribute(node, "count_include_pad", 0),
    };
    halfk_shape output;
    check_halfk(halfk_output_shape(args.shape, &args.window, &output));
    args.output = new_image(run, node->outputs[0], output, rank);
    check_halfk((is(node, "MaxPool") ? halfk_max_pool : halfk_avg_pool)(&args, &run->pool));
    return true;
}

const struct op window_ops[] = {
    {"Conv", run_conv, .takes = TAKES_RESIDUAL | TAKES_ACTIVATION, .accept = accept_conv,
     .prepare = prepare_conv, .release = release_conv},
    {"MaxPool", run_pool, .accept = accept_pool},
    {"AveragePool", run_pool, .accept = accept_pool},
    {0},
};
