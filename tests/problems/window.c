#include "window.h"

#include "flaw.h"

struct window_problem {
    struct problem base;
    struct window_case spec;
    struct axis vertical, horizontal;
    /* A row for each pixel, or each tap. */
    const struct tensor *input, *filter, *bias, *output;
    struct processor processor;
    /* The arguments of every form. Each call takes those that it has. */
    halfk_depthwise_args args;
    const MLAS_FP16 **table;
    size_t pixels, taps;
    const MLAS_HALF_GEMM_POSTPROCESSOR *post_processor;
};

halfk_window square_window(size_t size, size_t stride) {
    size_t pad = size / 2;
    return (halfk_window){size, size, stride, stride, 1, 1, pad, pad, pad, pad, false};
}

halfk_window draw_window(struct source *source, halfk_shape shape) {
    static const size_t tuned_sizes[] = {2, 3, 3, 5, 7};
    size_t size = DRAW_FROM(source, tuned_sizes);
    halfk_window window = square_window(size, draw_below(source, 3));
    if (one_in(source, 2)) {
        window.height = draw_between(source, 1, 6);
        window.width = draw_between(source, 1, 9);
        window.stride_h = draw_below(source, 4);
        window.stride_w = draw_below(source, 5);
        window.dilation_h = draw_below(source, 4);
        window.dilation_w = draw_below(source, 4);
    }
    size_t *pads[] = {&window.pad_top, &window.pad_left, &window.pad_bottom, &window.pad_right};
    if (one_in(source, 2))
        for (size_t i = 0; i < COUNT_OF(pads); i++) *pads[i] = draw_below(source, 5);
    window.ceil_mode = one_in(source, 3);
    if (one_in(source, 12)) window = (halfk_window){.height = shape.height, .width = shape.width};
    while (vertical_axis(shape, &window).output < 1) window.pad_top++;
    while (horizontal_axis(shape, &window).output < 1) window.pad_right++;
    return window;
}

struct window_case draw_window_options(struct source *source, enum window_operation operation,
                                       halfk_shape shape, halfk_window window) {
    struct window_case spec = {.operation = operation, .shape = shape, .window = window};
    spec.count_include_pad = one_in(source, 2);
    spec.input_type = draw_float_type(source);
    spec.output_type = one_in(source, 2) ? spec.input_type : draw_float_type(source);
    if (operation == DEPTHWISE) {
        spec.has_bias = !one_in(source, 3);
        spec.bias_type = draw_weight_type(source);
        spec.filter_type = one_in(source, 2) ? spec.input_type : draw_weight_type(source);
        spec.activation = draw_activation(source);
        spec.precision = draw_precision(source);
        spec.processor = (enum processor_kind)draw_below(source, PROCESSOR_KINDS);
    }
    spec.setting = draw_setting(source, spec.precision == HALFK_FAST);
    if (one_in(source, 4)) draw_wide_data(source, &spec.setting);
    return spec;
}

/* ---- The reference ---- */

enum { PADDING = -1, OVERHANG = -2 };

/* The input pixel under one tap of an output pixel, or PADDING, or ceil mode's OVERHANG. */
static int64_t pixel_under(const struct window_problem *self, size_t pixel, size_t tap) {
    const struct axis *vertical = &self->vertical, *horizontal = &self->horizontal;
    int64_t line = (int64_t)pixel / horizontal->output, image = line / vertical->output;
    int64_t y = tap_position(vertical, line % vertical->output, (int64_t)tap / horizontal->taps);
    int64_t x =
        tap_position(horizontal, (int64_t)pixel % horizontal->output, (int64_t)tap % horizontal->taps);
    if (y >= vertical->input + vertical->pad_after || x >= horizontal->input + horizontal->pad_after)
        return OVERHANG;
    if (y < 0 || y >= vertical->input || x < 0 || x >= horizontal->input) return PADDING;
    return (image * vertical->input + y) * horizontal->input + x;
}

/* In these three, `under` holds pixel_under() for each tap. */

static struct interval convolved(const struct window_problem *self, const int64_t *under, size_t channel) {
    size_t input_channel = channel / (self->output->columns / self->input->columns);
    struct sum sum = {0};
    for (size_t tap = 0; tap < self->taps; tap++)
        if (under[tap] >= 0)
            add_term(&sum, tensor_get(self->input, (size_t)under[tap], input_channel) *
                               tensor_get(self->filter, tap, channel));
    if (self->bias->data) add_term(&sum, tensor_get(self->bias, 0, channel));
    const struct window_case *spec = &self->spec;
    bool has_halves =
        spec->input_type == HALFK_F16 && spec->filter_type == HALFK_F16 && spec->output_type == HALFK_F16;
    return activated(allowed_sum(&self->base, sum, has_halves ? spec->precision : HALFK_STRICT),
                     self->args.activation);
}

static struct interval maximum(const struct window_problem *self, const int64_t *under, size_t channel) {
    double most = -INFINITY;
    for (size_t tap = 0; tap < self->taps; tap++) {
        double value = under[tap] < 0 ? -INFINITY : tensor_get(self->input, (size_t)under[tap], channel);
        if (isnan(value) || value > most) most = value;
    }
    return exactly(most);
}

static struct interval average(const struct window_problem *self, const int64_t *under, size_t channel) {
    struct sum sum = {0};
    size_t divisor = 0;
    for (size_t tap = 0; tap < self->taps; tap++) {
        if (under[tap] >= 0) add_term(&sum, tensor_get(self->input, (size_t)under[tap], channel));
        divisor += under[tap] >= 0 || (under[tap] == PADDING && self->spec.count_include_pad);
    }
    if (divisor > 0) scale_sum(&sum, 1.0 / (double)divisor);
    return within_bound(sum, HALFK_STRICT);
}

static void verify(struct problem *problem) {
    static struct interval (*const references[])(const struct window_problem *, const int64_t *, size_t) = {
        [DEPTHWISE] = convolved, [MAX_POOL] = maximum, [AVERAGE_POOL] = average};
    const struct window_problem *self = (struct window_problem *)problem;
    size_t channels = self->output->columns, outputs = self->pixels * channels;
    size_t step = verifying_step(outputs, 4 * self->taps);
    int64_t *under = add_blank(problem, raw_array_of("taps", sizeof *under, self->taps))->data;
    for (size_t i = 0, located = SIZE_MAX; i < outputs; i += step) {
        size_t pixel = i / channels, channel = i % channels;
        if (pixel != located)
            for (size_t tap = 0; tap < self->taps; tap++) under[tap] = pixel_under(self, pixel, tap);
        located = pixel;
        expect_processed(&self->processor, pixel, channel,
                         references[self->spec.operation](self, under, channel));
        if (self->spec.output) expect_element(self->output, pixel, channel, exactly(self->spec.output[i]));
    }
    expect_processor_saw_all(&self->processor);
}

/* ---- The calls ---- */

static halfk_status call_directly(struct problem *problem, const halfk_threadpool *threads) {
    const struct window_problem *self = (struct window_problem *)problem;
    const halfk_depthwise_args *args = &self->args;
    if (self->spec.operation == DEPTHWISE) return halfk_depthwise(args, threads);
    halfk_pool_args pool = {args->input,  args->shape,      args->window,     self->spec.count_include_pad,
                            args->output, args->input_type, args->output_type};
    return (self->spec.operation == MAX_POOL ? halfk_max_pool : halfk_avg_pool)(&pool, threads);
}

static halfk_status call_with_table(struct problem *problem, const halfk_threadpool *threads) {
    const struct window_problem *self = (struct window_problem *)problem;
    const halfk_depthwise_args *args = &self->args;
    (void)threads;
    if (self->spec.operation == DEPTHWISE)
        return MlasConvDepthwise(self->table, args->filter, args->bias, args->output, args->shape.channels,
                                 self->pixels, self->taps, self->post_processor);
    return (self->spec.operation == MAX_POOL ? MlasNhwcMaxPool : MlasNhwcAvgPool)(
        self->table, args->output, args->shape.channels, self->pixels, self->taps);
}

static void offer_direct_flaws(struct window_problem *self) {
    struct problem *problem = &self->base;
    halfk_depthwise_args *args = &self->args;
    halfk_window *window = &args->window;
    const struct {
        const char *name;
        size_t *field;
    } limited[] = {
        {"shape.height", &args->shape.height}, {"shape.width", &args->shape.width},
        {"window.height", &window->height},    {"window.width", &window->width},
        {"stride_h", &window->stride_h},       {"stride_w", &window->stride_w},
        {"dilation_h", &window->dilation_h},   {"dilation_w", &window->dilation_w},
        {"pad_top", &window->pad_top},         {"pad_left", &window->pad_left},
        {"pad_bottom", &window->pad_bottom},   {"pad_right", &window->pad_right},
    };
    for (size_t i = 0; i < COUNT_OF(limited); i++)
        offer_past_limit(problem, limited[i].name, limited[i].field, HALFK_MAX_WINDOW_EXTENT);
    offer_size(problem, "window.height", &window->height, 0);
    offer_size(problem, "window.width", &window->width, 0);
    offer_overflow(problem, "batch", &args->shape.batch);
    offer_overflow(problem, "channels", &args->shape.channels);
    offer_null(problem, "input", &args->input);
    offer_null(problem, "output", &args->output);
    offer_non_float_type(problem, "input_type", &args->input_type);
    offer_non_float_type(problem, "output_type", &args->output_type);
    if (self->spec.operation != DEPTHWISE) return;
    offer_null(problem, "filter", &args->filter);
    offer_overflow(problem, "multiplier", &args->multiplier);
    offer_non_weight_type(problem, "filter_type", &args->filter_type);
    if (args->bias) offer_non_weight_type(problem, "bias_type", &args->bias_type);
    offer_wrong_activations(problem, &args->activation);
    offer_unknown_enum(problem, "precision", &args->precision, HALFK_NORMWISE);
}

static void offer_table_flaws(struct window_problem *self) {
    struct problem *problem = &self->base;
    offer_null(problem, "Input", &self->table);
    offer_null(problem, "Filter", &self->args.filter);
    offer_null(problem, "Output", &self->args.output);
    offer_overflow(problem, "Channels", &self->args.shape.channels);
    offer_overflow(problem, "OutputCount", &self->pixels);
    offer_overflow(problem, "KernelSize", &self->taps);
}

static void add_table(struct window_problem *self) {
    size_t count = self->pixels * self->taps;
    self->table = add_blank(&self->base, raw_array_of("Input", sizeof *self->table, count))->data;
    for (size_t i = 0; i < count; i++) {
        int64_t pixel = pixel_under(self, i / self->taps, i % self->taps);
        self->table[i] = pixel >= 0 && self->input->data ? tensor_row(self->input, (size_t)pixel) : NULL;
    }
}

static const struct tensor *add_values(struct problem *problem, struct tensor tensor, enum data data,
                                       const float *values) {
    const struct tensor *added = add_input(problem, tensor, data);
    for (size_t i = 0; values && i < tensor.rows * tensor.columns; i++)
        tensor_set(added, i / tensor.columns, i % tensor.columns, values[i]);
    return added;
}

static void add_tensors(struct window_problem *self) {
    struct problem *problem = &self->base;
    const struct window_case *spec = &self->spec;
    halfk_shape shape = spec->shape;
    size_t channels = shape.channels * (spec->multiplier ? spec->multiplier : 1);
    struct tensor input =
        matrix_of("input", spec->input_type, shape.batch * shape.height * shape.width, shape.channels);
    struct tensor filter =
        matrix_of("filter", spec->filter_type, spec->operation == DEPTHWISE ? self->taps : 0, channels);
    self->input = add_values(problem, input, spec->setting.data, spec->input);
    self->filter = add_values(problem, filter, spec->setting.weights, spec->filter);
    self->bias = add_addend(problem, vector_of("bias", spec->bias_type, channels), spec->has_bias);
    self->output = add_output(problem, matrix_of("output", spec->output_type, self->pixels, channels));
}

static void describe(struct problem *problem, const struct window_case *spec) {
    const halfk_window *window = &spec->window;
    problem_describe(problem,
                     "; %zu x %zu x %zu x %zu, window %zu x %zu, stride %zu %zu, dilation %zu %zu, "
                     "pad %zu %zu %zu %zu, ceil %d, count_include_pad %d, multiplier %zu, bias %d, "
                     "precision %d, processor %d, types: input %d, filter %d, bias %d, output %d",
                     spec->shape.batch, spec->shape.height, spec->shape.width, spec->shape.channels,
                     window->height, window->width, window->stride_h, window->stride_w, window->dilation_h,
                     window->dilation_w, window->pad_top, window->pad_left, window->pad_bottom,
                     window->pad_right, window->ceil_mode, spec->count_include_pad, spec->multiplier,
                     spec->has_bias, spec->precision, spec->processor, spec->input_type, spec->filter_type,
                     spec->bias_type, spec->output_type);
    describe_activation(problem, spec->activation);
}

static struct window_case without_what_its_form_lacks(struct window_case spec) {
    if (spec.through_table || spec.operation != DEPTHWISE) spec.multiplier = 0;
    if (!spec.through_table || spec.operation != DEPTHWISE) spec.processor = NO_PROCESSOR;
    if (spec.through_table) {
        spec.precision = HALFK_STRICT;
        spec.count_include_pad = false;
        spec.input_type = spec.output_type = spec.filter_type = spec.bias_type = HALFK_F16;
    }
    return spec;
}

struct problem *window_problem(struct window_case spec) {
    static const char *const functions[][WINDOW_OPERATIONS] = {
        {"halfk_depthwise", "halfk_max_pool", "halfk_avg_pool"},
        {"MlasConvDepthwise", "MlasNhwcMaxPool", "MlasNhwcAvgPool"},
    };
    spec = without_what_its_form_lacks(spec);
    struct window_problem *self =
        problem_create(sizeof *self, functions[spec.through_table][spec.operation], spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = !spec.through_table;
    problem->call = spec.through_table ? call_with_table : call_directly;
    problem->verify = verify;
    describe(problem, &spec);

    self->spec = spec;
    self->vertical = vertical_axis(spec.shape, &spec.window);
    self->horizontal = horizontal_axis(spec.shape, &spec.window);
    self->pixels = spec.shape.batch * (size_t)(self->vertical.output * self->horizontal.output);
    self->taps = spec.window.height * spec.window.width;
    add_tensors(self);
    self->post_processor =
        add_processor(problem, &self->processor, spec.processor, spec.activation, self->output);
    self->args = (halfk_depthwise_args){
        .input = self->input->data,
        .shape = spec.shape,
        .window = spec.window,
        .multiplier = spec.multiplier,
        .filter = self->filter->data,
        .bias = self->bias->data,
        .bias_type = self->bias->type,
        .activation = spec.through_table ? (halfk_activation){0} : spec.activation,
        .precision = spec.precision,
        .output = self->output->data,
        .input_type = spec.input_type,
        .output_type = spec.output_type,
        .filter_type = spec.filter_type,
    };
    if (spec.through_table) add_table(self);
    if (self->output->data) (spec.through_table ? offer_table_flaws : offer_direct_flaws)(self);
    return problem;
}
