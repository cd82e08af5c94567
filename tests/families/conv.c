#include "problems/conv.h"
#include "problems/family.h"
#include "problems/window.h"

/* One for each way that a convolution is computed. The shape gives only the channels. */
static const struct conv_case layers[] = {
    {.shape.channels = 37, .out_channels = 77, .window = {1, 1, .stride_h = 1}, .bias = ADDEND_F16},
    {.shape.channels = 37,
     .out_channels = 77,
     .window = {3, 3, 2, 1, .pad_top = 1},
     .residual = RESIDUAL_APART},
    {.shape.channels = 70,
     .out_channels = 62,
     .groups = 2,
     .window = {2, 3, .pad_left = 1},
     .precision = HALFK_NORMWISE},
    {.shape.channels = 3, .out_channels = 35, .window = {5, 5, 2, 2, .pad_left = 2}, .precision = HALFK_FAST},
    {.shape.channels = 3, .out_channels = 35, .window = {3, 3, .pad_top = 1}, .precision = HALFK_NORMWISE},
    {.shape.channels = 20,
     .out_channels = 20,
     .groups = 5,
     .window = {3, 3, .pad_top = 1},
     .filter_type = HALFK_F32},
    {.shape.channels = 21,
     .out_channels = 21,
     .groups = 21,
     .window = {3, 3, .pad_top = 1},
     .residual = RESIDUAL_IN_OUTPUT},
    {.shape.channels = 48,
     .out_channels = 40,
     .groups = 2,
     .window = {3, 3, .pad_top = 1},
     .precision = HALFK_NORMWISE},
    {.shape.channels = 83, .out_channels = 3, .window = {3, 3, .pad_right = 1}, .bias = ADDEND_F32},
    {.shape.channels = 37, .out_channels = 35, .window = {3, 3, .pad_right = 1}, .precision = HALFK_NORMWISE},
    {.shape.channels = 53,
     .out_channels = 51,
     .window = {3, 3, .pad_top = 1},
     .input_type = HALFK_F32,
     .output_type = HALFK_F32,
     .filter_type = HALFK_BF16,
     .residual = RESIDUAL_APART,
     .precision = HALFK_NORMWISE},
};

static struct problem *layer_problem(size_t index, size_t height, size_t width, bool created_in_call,
                                     struct setting setting) {
    struct conv_case spec = layers[index];
    spec.shape = (halfk_shape){1, height, width, spec.shape.channels};
    spec.created_in_call = created_in_call;
    spec.setting = setting;
    return conv_problem(spec);
}

static struct problem *small_sample(size_t *index, struct setting setting) {
    if (among(index, COUNT_OF(layers))) return layer_problem(*index, 6, 9, false, setting);
    if (among(index, COUNT_OF(layers))) return layer_problem(*index, 6, 9, true, setting);
    return NULL;
}

static struct problem *large_sample(size_t *index) {
    if (!among(index, COUNT_OF(layers))) return NULL;
    return layer_problem(*index, full_or_light(61, 23), 59, false, (struct setting){0});
}

static void check_conv(struct source *source) {
    size_t groups = one_in(source, 3) ? draw_between(source, 2, 9) : 1, most = groups > 1 ? 20 : 70;
    halfk_shape shape = {.batch = draw_size_or_zero(source, 2)};
    shape.height = draw_size(source, 9);
    shape.width = draw_size(source, 17);
    shape.channels = groups * draw_size_or_zero(source, most);
    size_t out_channels = groups * draw_size_or_zero(source, most);
    halfk_window window =
        one_in(source, 6) ? square_window(1, draw_below(source, 3)) : draw_window(source, shape);
    struct conv_case spec = draw_conv_options(source, shape, out_channels, groups, window);
    spec.created_in_call = one_in(source, 2);
    check_valid_and_broken(conv_problem(spec), source);
}

FAMILY(conv, .small_sample = small_sample, .large_sample = large_sample, .check_drawn_case = check_conv,
       .drawn_cases = 500)
