#include "problems/window.h"
#include "problems/family.h"

static const struct window_case small_windows[] = {
    {.operation = DEPTHWISE, .window = {3, 3, .pad_top = 1}, .has_bias = true},
    {.operation = DEPTHWISE, .window = {5, 5, 2, 2, .pad_left = 2}, .precision = HALFK_FAST},
    {.operation = DEPTHWISE,
     .window = {2, 3, .dilation_w = 2},
     .multiplier = 2,
     .has_bias = true,
     .bias_type = HALFK_F32},
    {.operation = DEPTHWISE,
     .window = {3, 3, .pad_left = 1},
     .input_type = HALFK_F32,
     .output_type = HALFK_F32,
     .filter_type = HALFK_F32},
    {.operation = DEPTHWISE,
     .window = {4, 2, .pad_top = 1},
     .output_type = HALFK_F32,
     .filter_type = HALFK_BF16,
     .has_bias = true,
     .bias_type = HALFK_BF16},
    {.operation = DEPTHWISE, .shape = {1, 6, 41, 3}, .window = {3, 7, 2, 3, .pad_left = 2}, .has_bias = true},
    {.operation = MAX_POOL,
     .window = {3, 3, .pad_left = 1},
     .input_type = HALFK_F32,
     .output_type = HALFK_F32},
    {.operation = AVERAGE_POOL, .window = {2, 2, 2, .stride_w = 2}, .input_type = HALFK_F32},
    {.operation = MAX_POOL, .window = {3, 3, 2, 2, .ceil_mode = true}},
    {.operation = AVERAGE_POOL, .window = {3, 3, .pad_bottom = 1}},
    {.operation = AVERAGE_POOL, .window = {.height = 6, .width = 9}},
    {.operation = DEPTHWISE, .window = {3, 3, .pad_top = 1}, .through_table = true, .has_bias = true},
    {.operation = DEPTHWISE, .window = {.height = 2, .width = 2}, .through_table = true, .processor = WIDENS},
    {.operation = MAX_POOL, .window = {3, 3, .pad_left = 1}, .through_table = true},
    {.operation = AVERAGE_POOL, .window = {2, 2, .pad_right = 1}, .through_table = true},
};

static struct problem *small_sample(size_t *index, struct setting setting) {
    if (among(index, COUNT_OF(small_windows))) {
        struct window_case spec = small_windows[*index];
        if (spec.shape.batch == 0) spec.shape = (halfk_shape){1, 6, 9, 21};
        spec.setting = setting;
        return window_problem(spec);
    }
    return NULL;
}

static struct problem *large_sample(size_t *index) {
    size_t scale = full_or_light(4, 1);
    const struct window_case windows[] = {
        {.operation = DEPTHWISE, .shape = {1, 28 * scale, 56, 72}, .window = square_window(3, 1)},
        {.operation = MAX_POOL, .shape = {scale, 57, 57, 64}, .window = square_window(3, 2)},
        {.operation = AVERAGE_POOL, .shape = {1, 28 * scale, 28, 136}, .window = square_window(3, 1)},
        {.operation = AVERAGE_POOL,
         .shape = {1, 14 * scale, 28, 1100},
         .window = {.height = 14 * scale, .width = 28}},
        /* Groups of few channels, slabs of many, two passes, and a global window's parts. */
        {.operation = DEPTHWISE, .shape = {1, 30 * scale, 411, 3}, .window = square_window(5, 1)},
        {.operation = DEPTHWISE, .shape = {1, 2, 9001 * scale, 13}, .window = square_window(3, 2)},
        {.operation = DEPTHWISE, .shape = {1, 3 * scale, 9, 512}, .window = square_window(5, 1)},
        {.operation = AVERAGE_POOL, .shape = {1, 10 * scale, 90, 70}, .window = square_window(7, 1)},
        {.operation = AVERAGE_POOL,
         .shape = {1, 211 * scale, 307, 13},
         .window = {.height = 211 * scale, .width = 307}},
    };
    if (!among(index, COUNT_OF(windows))) return NULL;
    struct window_case spec = windows[*index];
    if (*index % 2) spec.input_type = spec.output_type = HALFK_F32;
    return window_problem(spec);
}

static struct window_case draw_window_case(struct source *source, enum window_operation operation) {
    halfk_shape shape = {.batch = draw_size_or_zero(source, 2)};
    shape.height = draw_size(source, 10);
    shape.width = draw_size(source, 34);
    shape.channels = draw_size_or_zero(source, 70);
    halfk_window window = draw_window(source, shape);
    struct window_case spec = draw_window_options(source, operation, shape, window);
    spec.multiplier = one_in(source, 4) ? draw_between(source, 1, 4) : 0;
    return spec;
}

static void check_mlas(struct source *source) {
    struct window_case spec =
        draw_window_case(source, (enum window_operation)draw_below(source, WINDOW_OPERATIONS));
    spec.through_table = true;
    check_valid_and_broken(window_problem(spec), source);
}

static void check_depthwise(struct source *source) {
    check_valid_and_broken(window_problem(draw_window_case(source, DEPTHWISE)), source);
}

static void check_pooling(struct source *source) {
    enum window_operation operation = one_in(source, 2) ? MAX_POOL : AVERAGE_POOL;
    check_valid_and_broken(window_problem(draw_window_case(source, operation)), source);
}

/* ---- Calls that take only sizes, and so can be given any ---- */

static size_t draw_any_size(struct source *source, size_t least) {
    size_t size = one_in(source, 8) ? draw_extreme_size(source) : draw_below(source, 12);
    return size > least ? size : least;
}

static bool is_past_limit(struct axis axis) {
    return (axis.taps - 1) * axis.dilation + 1 > (int64_t)HALFK_MAX_WINDOW_EXTENT;
}

static void check_output_shape(struct source *source) {
    size_t sizes[12];
    bool past_limit = false;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        sizes[i] = draw_any_size(source, i < 4);
        past_limit |= sizes[i] > HALFK_MAX_WINDOW_EXTENT;
    }
    halfk_shape input = {1, sizes[0], sizes[1], 1}, output = {0};
    halfk_window window = {sizes[2], sizes[3], sizes[4],  sizes[5],  sizes[6],         sizes[7],
                           sizes[8], sizes[9], sizes[10], sizes[11], one_in(source, 2)};
    describe_case("halfk_output_shape of %zu x %zu, window %zu x %zu, stride %zu %zu, dilation %zu %zu, "
                  "pad %zu %zu %zu %zu, ceil %d",
                  sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6], sizes[7], sizes[8],
                  sizes[9], sizes[10], sizes[11], window.ceil_mode);
    halfk_status status = halfk_output_shape(input, &window, &output);
    if (status != HALFK_OK) expect(output.batch == 0 && output.height == 0, "a failed call wrote the shape");
    if (past_limit) {
        expect(status != HALFK_OK, "a size past the limit was accepted");
        return;
    }
    struct axis vertical = vertical_axis(input, &window), horizontal = horizontal_axis(input, &window);
    bool refused = is_past_limit(vertical) || is_past_limit(horizontal) || vertical.output < 1 ||
                   horizontal.output < 1 ||
                   vertical.taps * horizontal.taps > (int64_t)HALFK_MAX_WINDOW_EXTENT;
    bool may_overflow = 2 * vertical.input * horizontal.input > PTRDIFF_MAX ||
                        (!refused && 2 * vertical.output * horizontal.output > PTRDIFF_MAX);
    if (may_overflow && status != HALFK_OK) return;
    expect((status != HALFK_OK) == refused, "status %d: %s", status, halfk_last_error());
    expect(refused || (output.batch == 1 && (int64_t)output.height == vertical.output &&
                       (int64_t)output.width == horizontal.output && output.channels == 1),
           "the output is %zu x %zu x %zu x %zu", output.batch, output.height, output.width, output.channels);
}

static void check_sizes(struct source *source) {
    check_output_shape(source);
    forget_case();
}

FAMILY(window, .small_sample = small_sample, .large_sample = large_sample)
FAMILY(depthwise, .check_drawn_case = check_depthwise, .drawn_cases = 400)
FAMILY(pooling, .check_drawn_case = check_pooling, .drawn_cases = 400)
FAMILY(mlas_window, .check_drawn_case = check_mlas, .drawn_cases = 200)
FAMILY(sizes, .check_drawn_case = check_sizes, .drawn_cases = 15000)
