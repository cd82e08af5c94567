/* ConvTranspose, as an ordinary convolution.
 *
 * Along an axis with stride s, output q * s + r is the sum over t of input[q - t] * weight[r + t * s]. Each
 * phase r is therefore a convolution with stride 1 and ceil(taps / s) taps. One convolution computes all the
 * phases as extra channels, which are then interleaved, and the padding is cut off. */
#include "operators/window.h"

static size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

struct geometry {
    halfk_window given;
    size_t groups, inputs, outputs;   /* the channels are those of one group */
    size_t extra_rows, extra_columns; /* output_padding */
};

static struct geometry geometry_of(const struct node *node) {
    const struct shape *filter = &node->inputs[1]->constant.shape;
    size_t groups = (size_t)int_attribute(node, "group", 1), axes = filter->rank - 2;
    return (struct geometry){filter_window(node, filter, (halfk_shape){0}),
                             groups,
                             filter->dims[0] / groups,
                             filter->dims[1],
                             along(node, "output_padding", axes, 0, 0, 0),
                             along(node, "output_padding", axes, 1, 0, 0)};
}

static halfk_window phase_window(const struct geometry *g) {
    const halfk_window *w = &g->given;
    size_t height = divide_up(w->height, w->stride_h), width = divide_up(w->width, w->stride_w);
    return (halfk_window){.height = height,
                          .width = width,
                          .pad_top = height - 1,
                          .pad_left = width - 1,
                          .pad_bottom = divide_up(w->height + g->extra_rows, w->stride_h) - 1,
                          .pad_right = divide_up(w->width + g->extra_columns, w->stride_w) - 1};
}

static const char *accept_conv_transpose(struct node *node) {
    if (!has_constant_weights(node)) return "its weights are not constant";
    const struct value *filter = node->inputs[1], *bias = input_of(node, 2);
    const char *reason = accept_window(node, filter->rank - 2);
    if (reason) return reason;
    int64_t groups = int_attribute(node, "group", 1);
    const size_t *dims = filter->constant.shape.dims;
    if (filter->count == 0 || groups < 1 || dims[0] % (size_t)groups ||
        (bias && bias->count != (int64_t)dims[1] * groups))
        return "its weights are empty, or do not fit together";
    halfk_window w = geometry_of(node).given;
    if (find_attribute(node, "output_shape") || pads_to_same(node) || w.dilation_h > 1 || w.dilation_w > 1)
        return "it has an output_shape, auto_pad or a dilation";
    if (w.stride_h > w.height || w.stride_w > w.width) return "its stride is longer than its window";
    return refuse_weights_out_of_range(node);
}

/* From [group][input][output][row][column] to [group][row phase][column phase][output][input][row][column].
 */
static void split_into_phases(const struct geometry *g, const struct tensor *filter, float *phases) {
    const halfk_window *w = &g->given, taps = phase_window(g);
    size_t size = taps.height * taps.width, index = 0;
    for (size_t in = 0; in < g->groups * g->inputs; in++)
        for (size_t out = 0; out < g->outputs; out++)
            for (size_t tap = 0; tap < w->height * w->width; tap++) {
                size_t row = tap / w->width, column = tap % w->width;
                size_t phase =
                    (in / g->inputs * w->stride_h + row % w->stride_h) * w->stride_w + column % w->stride_w;
                size_t reversed = size - 1 - (row / w->stride_h * taps.width + column / w->stride_w);
                phases[((phase * g->outputs + out) * g->inputs + in % g->inputs) * size + reversed] =
                    float_at(filter, index++);
            }
}

static void prepare_conv_transpose(struct node *node, struct arena *arena, const struct options *options) {
    (void)arena;
    struct geometry g = geometry_of(node);
    size_t per_group = g.given.stride_h * g.given.stride_w * g.outputs;
    halfk_conv_source source = {.in_channels = g.groups * g.inputs,
                                .out_channels = g.groups * per_group,
                                .groups = g.groups,
                                .window = phase_window(&g),
                                .filter_type = HALFK_F32,
                                .bias_type = HALFK_F32,
                                .precision = options->precision};
    struct arena sources = {0};
    size_t per_filter = g.inputs * source.window.height * source.window.width;
    float *bias = NEW(&sources, float, source.out_channels * (1 + per_filter));
    float *filter = bias + source.out_channels;
    for (size_t i = 0; input_of(node, 2) && i < source.out_channels; i++)
        bias[i] = float_at(&node->inputs[2]->constant, i / per_group * g.outputs + i % g.outputs);
    split_into_phases(&g, &node->inputs[1]->constant, filter);
    source.filter = filter;
    source.bias = bias;
    halfk_conv *conv = NULL;
    halfk_status status = halfk_conv_create(&source, &conv);
    free_arena(&sources);
    check_halfk(status);
    node->state = conv;
    node->packed_inputs = 1 << 1 | 1 << 2;
}

static struct tensor without_padding(const struct tensor *pixels, size_t axis, size_t size, size_t before,
                                     size_t after) {
    if (size <= before + after) fail("its padding leaves no output");
    return sliced(pixels, axis, before, size - before - after);
}

static bool run_conv_transpose(struct run *run, const struct node *group) {
    const struct node *node = leader_of(group);
    size_t rank = input(run, node, 1)->shape.rank;
    if (input(run, node, 0)->shape.rank != rank) fail("X and W differ in rank");
    struct geometry g = geometry_of(node);
    const halfk_window *w = &g.given, window = phase_window(&g);
    struct tensor pixels = pixels_of(run, input(run, node, 0)), rows = as_rows(run, &pixels, 3);
    halfk_shape in = halfk_shape_of(&pixels), out;
    check_halfk(halfk_output_shape(in, &window, &out));
    struct epilogue epilogue = {0};
    add_followers(run, group, &epilogue);
    struct tensor y =
        temporary(run, TYPE_F16,
                  SHAPE(out.batch, out.height, out.width, g.groups, w->stride_h, w->stride_w, g.outputs));
    halfk_conv_args args = {.conv = node->state,
                            .input = rows.data,
                            .input_ld = (size_t)rows.strides[0],
                            .shape = in,
                            .activation = epilogue.activation,
                            .output = y.data};
    check_halfk(halfk_convolve(&args, &run->pool));

    y = permuted(&y, (size_t[]){0, 1, 4, 2, 5, 3, 6});
    y = reshaped(run, &y,
                 SHAPE(out.batch, out.height * w->stride_h, out.width * w->stride_w, g.groups * g.outputs));
    size_t height = in.height * w->stride_h + w->height - w->stride_h + g.extra_rows,
           width = in.width * w->stride_w + w->width - w->stride_w + g.extra_columns;
    y = without_padding(&y, 1, height, w->pad_top, w->pad_bottom);
    y = without_padding(&y, 2, width, w->pad_left, w->pad_right);
    set_image(run, group->outputs[0], &y, rank);
    return true;
}

const struct op conv_transpose_ops[] = {
    {"ConvTranspose", run_conv_transpose, .takes = TAKES_ACTIVATION, .accept = accept_conv_transpose,
     .prepare = prepare_conv_transpose, .release = release_conv},
    {0},
};
