#include "window.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "harness/yardsticks.h"

#include <halfk/mlas.h>
#include <math.h>
#include <string.h>

enum { FEWEST_PIXELS = 6 }; /* that ONNX Runtime passes to a pointer-table call */

size_t shape_elements(halfk_shape shape) {
    return product(product(shape.height, shape.width), shape.channels);
}

static size_t tap_count(const window_problem *p) { return product(p->window.height, p->window.width); }
static size_t pixel_count(const window_problem *p) { return p->output_shape.height * p->output_shape.width; }

/* The input pixel under one tap of one output pixel's window, or NULL in the padding. */
static const void *tap_input(const window_problem *p, size_t pixel, size_t tap) {
    const halfk_window *w = &p->window;
    /* A position before the image wraps round, and so is past it too. */
    size_t y = pixel / p->output_shape.width * w->stride_h + tap / w->width * w->dilation_h - w->pad_top;
    size_t x = pixel % p->output_shape.width * w->stride_w + tap % w->width * w->dilation_w - w->pad_left;
    if (y >= p->shape.height || x >= p->shape.width) return NULL;
    return (const char *)p->input + (y * p->shape.width + x) * p->shape.channels * type_size(p->type);
}

static double exact_element(const void *problem, size_t index) {
    const window_problem *p = problem;
    size_t channels = p->output_shape.channels, channel = index % channels;
    double sum = 0, largest = -INFINITY, taps = 0;
    for (size_t tap = 0; tap < tap_count(p); tap++) {
        const void *input = tap_input(p, index / channels, tap);
        if (!input) continue;
        double value = element(input, p->type, channel / p->multiplier);
        sum += p->kind == DEPTHWISE ? value * element(p->filter, p->type, tap * channels + channel) : value;
        largest = fmax(largest, value);
        taps++;
    }
    if (p->kind == DEPTHWISE) return sum + element(p->bias, p->type, channel);
    return p->kind == MAX_POOL ? largest : sum / taps;
}

static size_t number_or_one(const char *what, const char *value) {
    return value ? parse_number(what, value, 1, HALFK_MAX_WINDOW_EXTENT) : 1;
}

static window_problem make_problem(window_layer layer) {
    extents image = parse_extents("shape", layer.image, 3);
    window_problem p = {.kind = layer.kind,
                        .type = options.activation_type,
                        .shape = {1, image.size[0], image.size[1], image.size[2]},
                        .multiplier = number_or_one("--multiplier", layer.multiplier),
                        .global = strcmp(layer.window, "global") == 0};
    extents taps = p.global ? image : parse_extents("--window", layer.window, 2);
    p.window = (halfk_window){.height = taps.size[0], .width = taps.size[1]};
    p.window.stride_h = p.window.stride_w = number_or_one("--stride", layer.stride);
    p.window.dilation_h = p.window.dilation_w = number_or_one("--dilation", layer.dilation);
    p.window.pad_top = p.window.pad_bottom = p.global ? 0 : (p.window.height - 1) * p.window.dilation_h / 2;
    p.window.pad_left = p.window.pad_right = p.global ? 0 : (p.window.width - 1) * p.window.dilation_w / 2;
    p.input = random_values(shape_elements(p.shape), 1, p.type);
    require_ok(halfk_output_shape(p.shape, &p.window, &p.output_shape));
    p.output_shape.channels = product(p.shape.channels, p.multiplier);
    if (p.kind == DEPTHWISE) {
        p.filter = random_values(product(tap_count(&p), p.output_shape.channels),
                                 1 / sqrt((double)tap_count(&p)), p.type);
        p.bias = random_values(p.output_shape.channels, 1, p.type);
    }
    p.expected = make_reference(shape_elements(p.output_shape), exact_element, &p);
    double typical_rms = p.kind == AVERAGE_POOL ? 1 / sqrt((double)tap_count(&p)) : 1;
    p.expected = allow_for_cancelling(p.expected, typical_rms);
    return p;
}

contender window_contender(const window_problem *problem, const char *name, contender_role role) {
    return (contender){.name = name, .role = role, .work = 1, .expected = problem->expected};
}

/* ---- halfk's two ways in ---- */

typedef struct {
    const window_problem *problem;
    void *output;
    const halfk_f16 **table; /* for the pointer-table forms */
    size_t pixels_per_call;
} window_call;

static void run_direct(void *context) {
    const window_call *call = context;
    const window_problem *p = call->problem;
    if (p->kind == DEPTHWISE) {
        halfk_depthwise_args args = {.input = p->input,
                                     .shape = p->shape,
                                     .window = p->window,
                                     .multiplier = p->multiplier,
                                     .filter = p->filter,
                                     .bias = p->bias,
                                     .bias_type = p->type,
                                     .precision = options.precision,
                                     .input_type = p->type,
                                     .output_type = p->type,
                                     .filter_type = p->type,
                                     .output = call->output};
        require_ok(halfk_depthwise(&args, &options.pool));
    } else {
        halfk_pool_args args = {.input = p->input,
                                .shape = p->shape,
                                .window = p->window,
                                .output = call->output,
                                .input_type = p->type,
                                .output_type = p->type};
        require_ok((p->kind == MAX_POOL ? halfk_max_pool : halfk_avg_pool)(&args, &options.pool));
    }
}

static void run_table(void *context) {
    const window_call *call = context;
    const window_problem *p = call->problem;
    size_t channels = p->shape.channels, taps = tap_count(p), pixels = pixel_count(p);
    for (size_t first = 0; first < pixels; first += call->pixels_per_call) {
        size_t count = pixels - first < call->pixels_per_call ? pixels - first : call->pixels_per_call;
        const halfk_f16 *const *input = call->table + first * taps;
        halfk_f16 *output = (halfk_f16 *)call->output + first * channels;
        if (p->kind == DEPTHWISE)
            require_ok(MlasConvDepthwise(input, p->filter, p->bias, output, channels, count, taps, NULL));
        else if (p->kind == MAX_POOL)
            require_ok(MlasNhwcMaxPool(input, output, channels, count, taps));
        else
            require_ok(MlasNhwcAvgPool(input, output, channels, count, taps));
    }
}

static const halfk_f16 **make_table(const window_problem *p) {
    size_t taps = tap_count(p), entries = product(pixel_count(p), taps);
    const halfk_f16 **table = allocate(entries, sizeof *table);
    for (size_t i = 0; i < entries; i++) table[i] = tap_input(p, i / taps, i % taps);
    return table;
}

static size_t moved_bytes(const window_problem *p) {
    return (shape_elements(p->shape) + shape_elements(p->output_shape)) * type_size(p->type);
}

static void enter_halfk(const char *name, window_call call) {
    call.output = allocate(shape_elements(call.problem->output_shape), type_size(call.problem->type));
    contender entrant = window_contender(call.problem, name, call.table ? VARIANT : SUBJECT);
    entrant.run = call.table ? run_table : run_direct;
    entrant.context = duplicate(&call, sizeof call);
    entrant.result = call.output;
    entrant.result_type = call.problem->type;
    entrant.bytes = (double)moved_bytes(call.problem);
    entrant.memory = plain_copy;
    enter(entrant);
}

static const char *unless_one(const char *label, const char *value) {
    return !value || strcmp(value, "1") == 0 ? "" : text("%s%s", label, value);
}

static void run_layer(window_layer layer) {
    static const char *const prefixes[] = {
        [DEPTHWISE] = "", [MAX_POOL] = "max ", [AVERAGE_POOL] = "average "};
    if (!begin_row(text("%s%s%s %s%s%s", prefixes[layer.kind], layer.window, unless_one("/", layer.stride),
                        layer.image, unless_one(" dilation ", layer.dilation),
                        unless_one(" multiplier ", layer.multiplier))))
        return;

    window_problem problem = make_problem(layer);
    window_call call = {.problem = &problem};
    enter_halfk("halfk", call);
    if (problem.window.height == 3 && problem.window.width == 3 && problem.multiplier == 1 &&
        problem.type == HALFK_F16 && !options.survey && !options.sweep) {
        call.table = make_table(&problem);
        call.pixels_per_call = pixel_count(&problem);
        enter_halfk("pointer table", call);
        call.pixels_per_call = FEWEST_PIXELS;
        enter_halfk(text("pointer table, %d pixels", FEWEST_PIXELS), call);
    }
    enter_window_peers(&problem);
    enter_plain_copy(moved_bytes(&problem));
    finish_row();
}

/* ---- Surveys ---- */

enum { MOST_INPUTS = 1 << 20, MOST_PRODUCTS = 1 << 24 }; /* which keep a survey short */

/* Half of the windows are the usual small squares. */
static extents draw_window(extents image) {
    size_t side = 2 + draw_choice(6);
    extents window =
        draw_choice(2) ? (extents){{side, side}} : (extents){{draw_extent(1, 15), draw_extent(1, 15)}};
    if (image.size[0] == 1) window = (extents){{1, draw_extent(2, 101)}};
    for (size_t i = 0; i < 2; i++)
        if (window.size[i] > image.size[i]) window.size[i] = image.size[i];
    return window;
}

static void run_drawn_layer(window_kind kind) {
    for (;;) {
        bool is_sequence = draw_choice(8) == 0, global = kind != DEPTHWISE && draw_choice(6) == 0;
        extents image = {{is_sequence ? 1 : draw_extent(4, 224), draw_extent(4, is_sequence ? 8192 : 224),
                          draw_extent(1, 1024)}};
        extents window = draw_window(image);
        size_t stride = draw_choice(2) || global ? 1 : 1 + draw_extent(1, 3);
        size_t dilation = kind == DEPTHWISE && draw_choice(6) == 0 ? draw_extent(2, 8) : 1;
        size_t multiplier = kind == DEPTHWISE && draw_choice(6) == 0 ? draw_extent(2, 8) : 1;
        size_t inputs = image.size[0] * image.size[1] * image.size[2] * multiplier;
        size_t taps = global ? 1 : window.size[0] * window.size[1];
        if (inputs > MOST_INPUTS || inputs / (stride * stride) * taps > MOST_PRODUCTS) continue;
        run_layer((window_layer){kind, text("%zux%zux%zu", image.size[0], image.size[1], image.size[2]),
                                 global ? "global" : text("%zux%zu", window.size[0], window.size[1]),
                                 text("%zu", stride), text("%zu", dilation), text("%zu", multiplier)});
        return;
    }
}

static void run_drawn_depthwise(void) { run_drawn_layer(DEPTHWISE); }
static void run_drawn_pooling(void) { run_drawn_layer(draw_choice(2) ? MAX_POOL : AVERAGE_POOL); }

/* ---- Sweeps ---- */

static void run_swept_image(const char *image, const void *like) {
    window_layer layer = *(const window_layer *)like;
    layer.image = image;
    const extents size = parse_extents("shape", image, 3);
    const extents taps = strcmp(layer.window, "global") ? parse_extents("--window", layer.window, 2) : size;
    /* An even window has one tap less of padding than it needs for a side of 1. */
    if (size.size[0] + taps.size[0] % 2 > 1 && size.size[1] + taps.size[1] % 2 > 1) run_layer(layer);
}

static void sweep_usual_layers(bool is_depthwise) {
    static const window_layer layers[] = {
        {DEPTHWISE, "28x28x64", .window = "3x3"},     {DEPTHWISE, "28x28x32", .window = "5x5", .stride = "2"},
        {DEPTHWISE, "112x112x3", .window = "3x3"},    {MAX_POOL, "56x56x32", .window = "3x3", .stride = "2"},
        {AVERAGE_POOL, "112x112x3", .window = "3x3"}, {AVERAGE_POOL, "14x14x128", .window = "global"}};
    for (const window_layer *layer = layers; layer < layers + LENGTH(layers); layer++)
        if ((layer->kind == DEPTHWISE) == is_depthwise) sweep(layer->image, run_swept_image, layer);
}

int run_window_benchmark(const char *title, const window_layer *suite, size_t count, window_layer custom) {
    const unsigned shown = SHOW(GBPS) | SHOW(MEMORY_SHARE) | SHOW(RELATIVE_SPEED);
    if (!options.shapes[0] && (custom.window || custom.stride || custom.dilation || custom.multiplier))
        fail("the flags that describe a layer need a shape");
    if (options.survey)
        return run_survey(title, SHOW(GBPS),
                          custom.kind == DEPTHWISE ? run_drawn_depthwise : run_drawn_pooling);
    if (!custom.window) custom.window = "3x3";
    begin_report(title, shown);
    for (size_t i = 0; (custom.image = options.shapes[i]); i++) {
        if (options.sweep)
            sweep(custom.image, run_swept_image, &custom);
        else
            run_layer(custom);
    }
    if (!options.shapes[0] && options.sweep) sweep_usual_layers(custom.kind == DEPTHWISE);
    for (size_t i = 0; !options.shapes[0] && !options.sweep && i < count; i++) run_layer(suite[i]);
    return finish_report();
}
