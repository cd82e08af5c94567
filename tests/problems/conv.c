#include "conv.h"

#include "flaw.h"

#include <stdlib.h>

struct conv_problem {
    struct problem base;
    struct conv_case spec;
    struct axis vertical, horizontal, frames;
    size_t groups, inputs, outputs, taps; /* the channels are one group's */
    const struct tensor *input, *filter, *bias, *output;
    /* What the reference reads: the input and the residual with no gaps, and the filter as OHWI. */
    double *pixels, *weights, *residual;
    halfk_conv_source source;
    halfk_conv *conv; /* unless each call creates its own */
    halfk_conv_args args;
};

struct conv_case draw_conv_options(struct source *source, halfk_shape shape, size_t out_channels,
                                   size_t groups, halfk_window window) {
    struct conv_case spec = {
        .shape = shape, .out_channels = out_channels, .groups = groups, .window = window};
    spec.input_type = draw_float_type(source);
    spec.output_type = draw_float_type(source);
    spec.filter_type = draw_weight_type(source);
    spec.filter_layout = (halfk_filter_layout)draw_below(source, HALFK_HWIO + 1);
    spec.bias = (enum addend)draw_below(source, ADDEND_BF16 + 1);
    spec.residual = (enum conv_residual)draw_below(source, RESIDUAL_IN_OUTPUT + 1);
    spec.activation = draw_activation(source);
    spec.precision = one_in(source, 3) ? HALFK_NORMWISE : draw_precision(source);
    spec.setting = draw_setting(source, spec.precision == HALFK_FAST);
    if (spec.precision == HALFK_NORMWISE && one_in(source, 3)) draw_wide_data(source, &spec.setting);
    return spec;
}

/* ---- The reference ---- */

struct place {
    int64_t image, y, x; /* of an output */
    size_t group;
    int64_t frame_tap;
};

/* A group's channels of one input pixel, or NULL outside the image. */
static const double *channels_at(const struct conv_problem *self, struct place at, int64_t y, int64_t x) {
    int64_t height = self->vertical.input, width = self->horizontal.input;
    int64_t frame = tap_position(&self->frames, at.image % self->frames.output, at.frame_tap);
    if (y < 0 || y >= height || x < 0 || x >= width || frame < 0 || frame >= self->frames.input) return NULL;
    frame += at.image / self->frames.output * self->frames.input;
    return self->pixels +
           ((size_t)((frame * height + y) * width + x) * self->groups + at.group) * self->inputs;
}

static double sum_of_squares(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; values && i < count; i++) sum += values[i] * values[i];
    return sum;
}

/* The norm of the group's input within four pixels of the window. */
static double norm_around(const struct conv_problem *self, struct place at) {
    enum { REACH = 4 };
    const struct axis *down = &self->vertical, *across = &self->horizontal;
    double sum = 0;
    for (int64_t y = 0; y < down->input; y++) {
        if (y < tap_position(down, at.y, 0) - REACH || y > tap_position(down, at.y, down->taps - 1) + REACH)
            continue;
        int64_t first = tap_position(across, at.x, 0) - REACH;
        int64_t last = tap_position(across, at.x, across->taps - 1) + REACH;
        for (int64_t x = first < 0 ? 0 : first; x <= last && x < across->input; x++)
            for (at.frame_tap = 0; at.frame_tap < self->frames.taps; at.frame_tap++)
                sum += sum_of_squares(channels_at(self, at, y, x), self->inputs);
    }
    return sqrt(sum);
}

static struct sum exact_sum(const struct conv_problem *self, struct place at, const double *weights) {
    struct sum sum = {0};
    for (int64_t line = 0; line < self->frames.taps * self->vertical.taps; line++) {
        int64_t row = line % self->vertical.taps;
        at.frame_tap = line / self->vertical.taps;
        for (int64_t column = 0; column < self->horizontal.taps; column++, weights += self->inputs) {
            const double *under = channels_at(self, at, tap_position(&self->vertical, at.y, row),
                                              tap_position(&self->horizontal, at.x, column));
            for (size_t i = 0; under && i < self->inputs; i++) add_term(&sum, under[i] * weights[i]);
        }
    }
    return sum;
}

/* Padding may be multiplied as zero, which gives NaN with an infinite weight. */
static bool touches_padding(const struct conv_problem *self, struct place at) {
    const struct axis *down = &self->vertical, *across = &self->horizontal;
    if (!channels_at(self, at, tap_position(down, at.y, 0), tap_position(across, at.x, 0))) return true;
    at.frame_tap = self->frames.taps - 1;
    return !channels_at(self, at, tap_position(down, at.y, down->taps - 1),
                        tap_position(across, at.x, across->taps - 1));
}

/* The promised factor could hide a lost term. Data of one magnitude is held to a much tighter one. */
static struct interval within_norms(const struct conv_problem *self, struct sum sum, double norms) {
    enum data data = self->spec.setting.data;
    double factor = data == ORDINARY || data == SMALL_INTEGERS || data == GAUSSIAN || data == ABOVE_HALVES ||
                            data == BELOW_HALVES
                        ? 0x1p-11
                        : 0x1p-7;
    struct interval accurate = within_bound(sum, HALFK_ACCURATE);
    double slack = isfinite(norms) ? factor * norms : isfinite(sum.value) ? INFINITY : 0;
    return (struct interval){accurate.low - slack, accurate.high + slack};
}

static void verify(struct problem *problem) {
    const struct conv_problem *self = (struct conv_problem *)problem;
    const struct conv_case *spec = &self->spec;
    size_t channels = spec->out_channels, terms = self->taps * self->inputs;
    size_t count = self->output->rows * channels, located = SIZE_MAX;
    size_t step = spec->most_rms_error > 0 ? 1 : verifying_step(count, terms); /* a sample's RMS is noisy */
    double norm = 0, squared_errors = 0, squares = 0;
    for (size_t i = 0; i < count; i += step) {
        size_t pixel = i / channels, channel = i % channels;
        int64_t line = (int64_t)pixel / self->horizontal.output;
        struct place at = {line / self->vertical.output, line % self->vertical.output,
                           (int64_t)pixel % self->horizontal.output, channel / self->outputs, 0};
        const double *weights = self->weights + channel * terms;
        struct sum sum = exact_sum(self, at, weights);
        if (self->bias->data) add_term(&sum, tensor_get(self->bias, 0, channel));
        if (self->residual) add_term(&sum, self->residual[i]);
        double got = tensor_get(self->output, pixel, channel);
        squared_errors += (got - sum.value) * (got - sum.value);
        squares += sum.value * sum.value;

        if (isnan(got) && (spec->precision == HALFK_NORMWISE || touches_padding(self, at)) &&
            !isfinite(sum_of_squares(weights, terms)))
            continue;
        struct interval allowed = allowed_sum(problem, sum, spec->precision);
        if (spec->precision == HALFK_NORMWISE) {
            if (located != i / self->outputs) norm = norm_around(self, at);
            located = i / self->outputs;
            if (!isfinite(norm) && isnan(got)) continue;
            allowed = within_norms(self, sum, norm * sqrt(sum_of_squares(weights, terms)));
        }
        expect_element(self->output, pixel, channel, activated(allowed, spec->activation));
    }
    double rms_error = sqrt(squared_errors / squares);
    expect(spec->most_rms_error == 0 || rms_error <= spec->most_rms_error, "the RMS error is %g", rms_error);
}

static double as_operand(double value, bool rounds) {
    return rounds ? half_value(nearest_half(value)) : value;
}

static double *copy_of(const struct tensor *tensor, bool rounds) {
    double *values = allocate(tensor->rows * tensor->columns + 1, sizeof *values);
    for (size_t i = 0; i < tensor->rows * tensor->columns; i++)
        values[i] = as_operand(tensor_get(tensor, i / tensor->columns, i % tensor->columns), rounds);
    return values;
}

static double *weights_as_ohwi(const struct conv_problem *self) {
    size_t inputs = self->inputs, taps = self->taps, outputs = self->spec.out_channels;
    double *weights = allocate(outputs * taps * inputs + 1, sizeof *weights);
    for (size_t i = 0; i < outputs * taps * inputs; i++) {
        size_t in = i % inputs, tap = i / inputs % taps, out = i / inputs / taps;
        const size_t places[] = {[HALFK_OIHW] = (out * inputs + in) * taps + tap,
                                 [HALFK_OHWI] = i,
                                 [HALFK_HWIO] = (tap * inputs + in) * outputs + out};
        weights[i] = as_operand(tensor_get(self->filter, 0, places[self->spec.filter_layout]),
                                self->spec.precision != HALFK_NORMWISE);
    }
    return weights;
}

/* ---- The calls ---- */

static halfk_status convolve(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_convolve(&((struct conv_problem *)problem)->args, threads);
}

static halfk_status create_and_convolve(struct problem *problem, const halfk_threadpool *threads) {
    const struct conv_problem *self = (struct conv_problem *)problem;
    halfk_conv_args args = self->args;
    halfk_conv *conv = NULL;
    halfk_status status = halfk_conv_create(&self->source, &conv);
    expect((status == HALFK_OK) == (conv != NULL), "status %d, but conv is %p", status, (void *)conv);
    args.conv = conv;
    if (conv) status = halfk_convolve(&args, threads);
    halfk_conv_destroy(conv);
    return status;
}

static void release(struct problem *problem) {
    struct conv_problem *self = (struct conv_problem *)problem;
    halfk_conv_destroy(self->conv);
    free(self->pixels);
    free(self->weights);
    free(self->residual);
}

static void offer_source_flaws(struct conv_problem *self) {
    struct problem *problem = &self->base;
    halfk_conv_source *source = &self->source;
    halfk_window *window = &source->window;
    offer_past_limit(problem, "window.height", &window->height, HALFK_MAX_WINDOW_EXTENT);
    offer_past_limit(problem, "stride_w", &window->stride_w, HALFK_MAX_WINDOW_EXTENT);
    offer_past_limit(problem, "dilation_h", &window->dilation_h, HALFK_MAX_WINDOW_EXTENT);
    offer_past_limit(problem, "pad_right", &window->pad_right, HALFK_MAX_WINDOW_EXTENT);
    offer_past_limit(problem, "depth_window.taps", &source->depth_window.taps, HALFK_MAX_WINDOW_EXTENT);
    offer_past_limit(problem, "pad_back", &source->depth_window.pad_back, HALFK_MAX_WINDOW_EXTENT);
    offer_size(problem, "window.height", &window->height, 0);
    offer_size(problem, "window.width", &window->width, 0);
    offer_size(problem, "groups", &source->groups, source->out_channels + 1);
    offer_overflow(problem, "out_channels", &source->out_channels);
    offer_overflow(problem, "in_channels", &source->in_channels);
    offer_null(problem, "filter", &source->filter);
    offer_non_weight_type(problem, "filter_type", &source->filter_type);
    offer_unknown_enum(problem, "filter_layout", &source->filter_layout, HALFK_HWIO);
    if (source->bias) offer_non_weight_type(problem, "bias_type", &source->bias_type);
    offer_unknown_enum(problem, "precision", &source->precision, HALFK_NORMWISE);
}

static void offer_args_flaws(struct conv_problem *self, const struct tensor *residual) {
    struct problem *problem = &self->base;
    halfk_conv_args *args = &self->args;
    offer_null(problem, "conv", &args->conv);
    offer_null(problem, "input", &args->input);
    offer_null(problem, "output", &args->output);
    offer_non_float_type(problem, "input_type", &args->input_type);
    offer_non_float_type(problem, "output_type", &args->output_type);
    offer_size(problem, "shape.channels", &args->shape.channels, args->shape.channels + 1);
    offer_past_limit(problem, "shape.height", &args->shape.height, HALFK_MAX_WINDOW_EXTENT);
    offer_past_limit(problem, "shape.width", &args->shape.width, HALFK_MAX_WINDOW_EXTENT);
    offer_past_limit(problem, "depth", &args->depth, HALFK_MAX_WINDOW_EXTENT);
    offer_overflow(problem, "batch", &args->shape.batch);
    offer_wrong_strides(problem, "input_ld", &args->input_ld, self->input);
    offer_wrong_strides(problem, "output_ld", &args->output_ld, self->output);
    offer_wrong_strides(problem, "residual_ld", &args->residual_ld, residual);
    if (residual == self->output)
        offer_size(problem, "residual_ld", &args->residual_ld, residual->stride + 1);
    offer_wrong_activations(problem, &args->activation);
}

/* Returns the residual. */
static const struct tensor *add_conv_tensors(struct conv_problem *self) {
    struct problem *problem = &self->base;
    const struct conv_case *spec = &self->spec;
    halfk_shape shape = spec->shape;
    size_t channels = spec->out_channels;
    size_t pixels =
        shape.batch * (size_t)(self->frames.output * self->vertical.output * self->horizontal.output);
    struct tensor input =
        matrix_of("input", spec->input_type,
                  shape.batch * (size_t)self->frames.input * shape.height * shape.width, shape.channels);
    struct tensor filter = vector_of("filter", spec->filter_type, channels * self->taps * self->inputs);
    struct tensor output = strided(problem, matrix_of("output", spec->output_type, pixels, channels));
    self->input = add_input(problem, strided(problem, input), spec->setting.data);
    self->filter = add_input(problem, filter, spec->setting.weights);
    if (spec->precision != HALFK_NORMWISE) limit_to_halves(self->filter);
    self->bias = add_addend(problem, vector_of("bias", addend_type(spec->bias), channels), spec->bias);
    if (spec->residual == RESIDUAL_IN_OUTPUT)
        return self->output = add_input_output(problem, output, spec->setting.data);
    self->output = add_output(problem, output);
    output.name = "residual";
    output.stride += spec->setting.gap;
    return add_addend(problem, output, spec->residual == RESIDUAL_APART);
}

static void describe(struct problem *problem, const struct conv_case *spec) {
    const halfk_window *w = &spec->window;
    problem_describe(problem, "; %zu x %zu x %zu x %zu to %zu in %zu groups", spec->shape.batch,
                     spec->shape.height, spec->shape.width, spec->shape.channels, spec->out_channels,
                     spec->groups);
    problem_describe(problem,
                     ", window %zu x %zu, stride %zu %zu, dilation %zu %zu, pad %zu %zu %zu %zu, ceil %d",
                     w->height, w->width, w->stride_h, w->stride_w, w->dilation_h, w->dilation_w, w->pad_top,
                     w->pad_left, w->pad_bottom, w->pad_right, w->ceil_mode);
    const halfk_depth_window *d = &spec->depth_window;
    problem_describe(problem, ", depth %zu with %zu taps, stride %zu, dilation %zu, pad %zu %zu", spec->depth,
                     d->taps, d->stride, d->dilation, d->pad_front, d->pad_back);
    problem_describe(problem, ", filter type %d and layout %d, bias %d, residual %d, precision %d",
                     spec->filter_type, spec->filter_layout, spec->bias, spec->residual, spec->precision);
    problem_describe(problem, ", input type %d, output type %d", spec->input_type, spec->output_type);
    describe_activation(problem, spec->activation);
}

struct problem *conv_problem(struct conv_case spec) {
    struct conv_problem *self = problem_create(
        sizeof *self, spec.created_in_call ? "halfk_conv_create" : "halfk_convolve", spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->call = spec.created_in_call ? create_and_convolve : convolve;
    problem->verify = verify;
    problem->release = release;
    describe(problem, &spec);

    self->spec = spec;
    self->vertical = vertical_axis(spec.shape, &spec.window);
    self->horizontal = horizontal_axis(spec.shape, &spec.window);
    const halfk_depth_window d = spec.depth_window;
    self->frames =
        vertical_axis((halfk_shape){.height = spec.depth ? spec.depth : 1},
                      &(halfk_window){d.taps ? d.taps : 1, .stride_h = d.stride, .dilation_h = d.dilation,
                                      .pad_top = d.pad_front, .pad_bottom = d.pad_back,
                                      .ceil_mode = spec.window.ceil_mode});
    self->groups = spec.groups ? spec.groups : 1;
    self->inputs = spec.shape.channels / self->groups;
    self->outputs = spec.out_channels / self->groups;
    self->taps = (size_t)self->frames.taps * spec.window.height * spec.window.width;
    const struct tensor *residual = add_conv_tensors(self);
    self->pixels = copy_of(self->input, spec.precision != HALFK_NORMWISE);
    self->weights = weights_as_ohwi(self);
    self->residual = residual->data ? copy_of(residual, false) : NULL;

    self->source = (halfk_conv_source){.in_channels = spec.shape.channels,
                                       .out_channels = spec.out_channels,
                                       .groups = spec.groups,
                                       .window = spec.window,
                                       .filter = self->filter->data,
                                       .filter_type = spec.filter_type,
                                       .filter_layout = spec.filter_layout,
                                       .bias = self->bias->data,
                                       .bias_type = self->bias->type,
                                       .precision = spec.precision,
                                       .depth_window = d};
    if (!spec.created_in_call) expect_ok(halfk_conv_create(&self->source, &self->conv));
    self->args = (halfk_conv_args){.conv = self->conv,
                                   .input = self->input->data,
                                   .shape = spec.shape,
                                   .residual = residual->data,
                                   .activation = spec.activation,
                                   .output = self->output->data,
                                   .input_ld = stride_argument(self->input),
                                   .residual_ld = stride_argument(residual),
                                   .output_ld = stride_argument(self->output),
                                   .input_type = spec.input_type,
                                   .output_type = spec.output_type,
                                   .depth = spec.depth};
    if (!self->output->data || !self->filter->data) return problem;
    if (spec.created_in_call)
        offer_source_flaws(self);
    else
        offer_args_flaws(self, residual);
    return problem;
}
