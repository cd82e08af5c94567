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

static struct geometry geometry_of(const struct node *node, const struct shape *filter) {
    struct window_parameters p = with_filter(node, filter);
    if (count_of(filter) == 0 || filter->dims[0] % p.groups)
        fail("its filters are empty, or do not split into groups");
    return (struct geometry){p.window,        p.groups,     filter->dims[0] / p.groups,
                             filter->dims[1], p.extra_rows, p.extra_columns};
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

/* From [group][input][output][row][column] to [group][row phase][column phase][output][input][row][column].
 */
static void split_into_phases(const struct geometry *g, const float *filter, float *phases) {
    const halfk_window *w = &g->given, taps = phase_window(g);
    size_t size = taps.height * taps.width, given_size = w->height * w->width;
    for (size_t tap = 0; tap < given_size; tap++) {
        size_t row = tap / w->width, column = tap % w->width;
        size_t reversed = size - 1 - (row / w->stride_h * taps.width + column / w->stride_w);
        for (size_t in = 0; in < g->groups * g->inputs; in++) {
            size_t phase =
                (in / g->inputs * w->stride_h + row % w->stride_h) * w->stride_w + column % w->stride_w;
            float *to = phases + (phase * g->outputs * g->inputs + in % g->inputs) * size + reversed;
            for (size_t out = 0; out < g->outputs; out++)
                to[out * g->inputs * size] = filter[(in * g->outputs + out) * given_size + tap];
        }
    }
}

static halfk_conv *make_phases(const struct node *node, const struct tensor *filter,
                               const struct tensor *bias, halfk_precision precision) {
    struct geometry g = geometry_of(node, &filter->shape);
    if (exists(bias) && length_of(bias) != g.groups * g.outputs)
        fail("it needs one bias for each output channel");
    size_t per_group = g.given.stride_h * g.given.stride_w * g.outputs;
    halfk_conv_source source = {.in_channels = g.groups * g.inputs,
                                .out_channels = g.groups * per_group,
                                .groups = g.groups,
                                .window = phase_window(&g),
                                .filter_type = HALFK_F32,
                                .bias_type = HALFK_F32,
                                .precision = precision};
    struct arena memory = {0};
    size_t phase_count = source.out_channels * g.inputs * source.window.height * source.window.width;
    float *phases = NEW(&memory, float, phase_count + source.out_channels + length_of(filter));
    float *biases = phases + phase_count, *widened = biases + source.out_channels;
    for (size_t i = 0; exists(bias) && i < source.out_channels; i++)
        biases[i] = float_at(bias, i / per_group * g.outputs + i % g.outputs);
    if (filter->type == TYPE_F16) halfk_convert_f16_to_f32(filter->data, widened, length_of(filter));
    split_into_phases(&g, filter->type == TYPE_F16 ? widened : filter->data, phases);
    source.filter = phases;
    source.bias = biases;
    halfk_conv *conv = NULL;
    halfk_status status = halfk_conv_create(&source, &conv);
    free_arena(&memory);
    check_halfk(status);
    return conv;
}

static void pack_phases(struct packed *packed, halfk_precision precision) {
    packed->conv = make_from_weights(make_phases, packed, precision);
}

unsigned prepare_conv_transpose(struct node *node, struct weights *weights) {
    return request_conv(node, weights, pack_phases);
}

static struct tensor without_padding(const struct tensor *pixels, size_t axis, size_t size, size_t before,
                                     size_t after) {
    if (size <= before + after) fail("its padding leaves no output");
    return sliced(pixels, axis, before, size - before - after);
}

void run_conv_transpose(struct run *run) {
    const struct node *node = run->node;
    size_t axes = node->parameters.window.axes;
    if (input(run, CONV_X)->shape.rank != axes + 2) fail("X and W differ in rank");
    struct geometry g = geometry_of(node, &input(run, CONV_FILTER)->shape);
    const halfk_window *w = &g.given, window = phase_window(&g);
    struct tensor pixels = pixels_of(run, input(run, CONV_X));
    halfk_shape in = halfk_shape_of(&pixels), out;
    check_halfk(halfk_output_shape(in, &window, &out));
    out.channels = g.groups * w->stride_h * w->stride_w * g.outputs;
    struct tensor y = new_pixels(run, out);
    convolve(run, make_phases, &pixels, &(struct tensor){0}, node->activation, &y);

    y = reshaped(run, &y,
                 SHAPE(out.batch, out.height, out.width, g.groups, w->stride_h, w->stride_w, g.outputs));
    y = permuted(&y, (size_t[]){0, 1, 4, 2, 5, 3, 6});
    halfk_shape uncut = {out.batch, out.height * w->stride_h, out.width * w->stride_w, g.groups * g.outputs};
    size_t height = in.height * w->stride_h + w->height - w->stride_h + g.extra_rows,
           width = in.width * w->stride_w + w->width - w->stride_w + g.extra_columns;
    bool is_cut = height != uncut.height || width != uncut.width || w->pad_top || w->pad_bottom ||
                  w->pad_left || w->pad_right;
    struct tensor place = is_cut ? (struct tensor){0} : place_in_whole(run, y.type, image_shape(uncut, axes));
    if (exists(&place)) {
        struct tensor phases = pixels_of(run, &place);
        phases = reshaped(run, &phases, y.shape);
        copy(run, &phases, &y);
        give(run, 0, place);
        return;
    }
    y = reshaped(run, &y, SHAPE(uncut.batch, uncut.height, uncut.width, uncut.channels));
    y = without_padding(&y, 1, height, w->pad_top, w->pad_bottom);
    y = without_padding(&y, 2, width, w->pad_left, w->pad_right);
    give(run, 0, image_of(run, &y, image_shape(halfk_shape_of(&y), axes)));
}
