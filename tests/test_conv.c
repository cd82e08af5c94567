/* Dense and grouped convolution. */
#include "problems/conv.h"
#include "problems/window.h"
#include "suite.h"

static const halfk_precision main_precisions[] = {HALFK_ACCURATE, HALFK_NORMWISE};

/* With every other option drawn. */
static void check_layer(struct source *random, halfk_shape shape, size_t out_channels, size_t groups,
                        halfk_window window) {
    check_on(conv_problem(draw_conv_options(random, shape, out_channels, groups, window)), draw_pool(random));
}

/* On small integers, where one lost term shows however long the sum is. */
static void check_exactly(struct conv_case spec) {
    spec.setting = EXACT_SETTING;
    spec.bias = ADDEND_F32;
    spec.residual = RESIDUAL_IN_OUTPUT;
    for (size_t i = 0; i < COUNT_OF(main_precisions); i++) {
        spec.precision = main_precisions[i];
        check_on(conv_problem(spec), POOL(REVERSE_POOL, 3));
    }
}

static halfk_conv *created(halfk_conv_source source) {
    halfk_conv *conv = NULL;
    expect_ok(halfk_conv_create(&source, &conv));
    return conv;
}

TEST(each_group_adds_its_own_channels_of_the_residual) {
    const float filter[] = {1, 2, 3, 4}, pixel[] = {1, 10, 100, 200}, residual[] = {0.5f, 7},
                expected[] = {21.5f, 1107};
    halfk_f16 input[4], output[2];
    for (size_t i = 0; i < 4; i++) input[i] = nearest_half(pixel[i]);
    for (size_t i = 0; i < 2; i++) output[i] = nearest_half(residual[i]);
    halfk_conv *conv =
        created((halfk_conv_source){4, 2, 2, {.height = 1, .width = 1}, filter, .filter_type = HALFK_F32});
    expect_ok(halfk_convolve(
        &(halfk_conv_args){conv, input, {1, 1, 1, 4}, .residual = output, .output = output}, NULL));
    halfk_conv_destroy(conv);
    for (size_t i = 0; i < 2; i++)
        expect(half_value(output[i]) == expected[i], "group %zu gave %g", i, half_value(output[i]));

    for (size_t each = 1; each <= 32; each *= 2)
        check_exactly((struct conv_case){.shape = {1, 3, 4, 2 * each},
                                         .out_channels = 2 * each,
                                         .groups = 2,
                                         .window = square_window(3, 1)});
}

TEST(every_size_of_small_group) {
    struct source random = seeded(1);
    for (size_t inputs = 1; inputs <= 17; inputs++) {
        for (size_t outputs = 1; outputs <= 17; outputs++) {
            if (!sweep_takes(&random, 20)) continue;
            size_t groups = draw_between(&random, 2, 70 / inputs + 1);
            halfk_shape shape = {1, 3, draw_between(&random, 1, 5), groups * inputs};
            check_layer(&random, shape, groups * outputs, groups, square_window(3, 1));
        }
    }
}

TEST(every_thin_stem) {
    struct source random = seeded(2);
    for (size_t channels = 1; channels <= 34; channels++) {
        for (size_t size = 2; size <= 8; size++) {
            if (!sweep_takes(&random, 20)) continue;
            halfk_shape shape = {1, 4, draw_size(&random, 80 / channels + 4), channels};
            check_layer(&random, shape, draw_size(&random, 18), 1,
                        square_window(size, draw_below(&random, 3)));
        }
    }
}

TEST(narrow_layers_of_every_shape) {
    struct source random = seeded(7);
    for (size_t i = 0; i < full_or_light(120, 8); i++) {
        const size_t groups = one_in(&random, 3) ? 3 : 1,
                     inputs = one_in(&random, 2) ? 8 * draw_between(&random, 1, 4) : draw_size(&random, 20);
        halfk_window window = square_window(draw_between(&random, 2, 3), draw_between(&random, 1, 2));
        halfk_shape shape = {draw_between(&random, 1, 2), draw_between(&random, 2, 15),
                             draw_between(&random, 2, 55), groups * inputs};
        if (one_in(&random, 4)) {
            window.pad_top = window.pad_bottom = window.dilation_h = draw_between(&random, 1, 6);
            window.pad_left = window.pad_right = window.dilation_w = draw_between(&random, 1, 6);
        } else if (one_in(&random, 3)) {
            window = (halfk_window){1, draw_between(&random, 2, 11), .dilation_w = draw_size(&random, 5),
                                    .pad_left = draw_below(&random, 30), .pad_right = 50};
            shape.width *= shape.height;
            shape.height = 1;
        }
        struct conv_case spec =
            draw_conv_options(&random, shape, groups * draw_between(&random, 8, 50), groups, window);
        if (one_in(&random, 2))
            spec.activation = (halfk_activation){HALFK_CLIP, -1, 2}, spec.residual = NO_CONV_RESIDUAL;
        if (one_in(&random, 2)) spec.precision = HALFK_NORMWISE;
        check_on(conv_problem(spec), draw_pool(&random));
    }
}

/* Each output of a window of ones is the sum of its values. These are 1 in the left half, and faint in the
 * right. */
TEST(a_faint_part_of_an_image_keeps_its_digits_beside_a_bright_one) {
    enum { HEIGHT = 3, WIDTH = 40, OUTPUTS = 16, MOST_CHANNELS = 64 };
    static float filter[9 * MOST_CHANNELS * OUTPUTS], image[HEIGHT * WIDTH * MOST_CHANNELS],
        sums[WIDTH - 2][OUTPUTS];
    static const float faint_values[] = {1, 0.03f, 3e-3f, 3e-4f, 1e-6f, 1e-30f, 0};
    static const size_t channel_counts[] = {3, 8, 16, 24, 32, MOST_CHANNELS};
    for (size_t i = 0; i < COUNT_OF(filter); i++) filter[i] = 1;
    for (size_t c = 0; c < COUNT_OF(channel_counts); c++) {
        const size_t channels = channel_counts[c];
        halfk_conv *conv = created((halfk_conv_source){channels, OUTPUTS, .window = {.height = 3, .width = 3},
                                                       filter, HALFK_F32, .precision = HALFK_NORMWISE});
        for (size_t f = 0; f < COUNT_OF(faint_values); f++) {
            for (size_t i = 0; i < COUNT_OF(image); i++)
                image[i] = i / channels % WIDTH < WIDTH / 2 ? 1 : faint_values[f];
            expect_ok(halfk_convolve(&(halfk_conv_args){conv,
                                                        image,
                                                        {1, HEIGHT, WIDTH, channels},
                                                        .output = sums,
                                                        .input_type = HALFK_F32,
                                                        .output_type = HALFK_F32},
                                     NULL));
            const double bright = 9.0 * (double)channels, faint = bright * faint_values[f];
            expect(fabs(sums[0][0] - bright) <= 0x1p-11 * bright, "%g is not %g", sums[0][0], bright);
            expect(fabs(sums[WIDTH - 3][0] - faint) <= 0x1p-7 * faint, "%g is not %g", sums[WIDTH - 3][0],
                   faint);
        }
        halfk_conv_destroy(conv);
    }
}

/* Integers are at their limits where a window is a multiple of its weights. */
TEST(no_window_overflows_a_direct_sum) {
    enum { OUTPUTS = 48, MOST_TERMS = 25 * 48 };
    static const size_t layers[][2] = {{1, 24}, {3, 3}, {3, 8}, {4, 5}, {3, 9}, {7, 3}, {2, 64}, {5, 48}};
    static halfk_f16 filter[OUTPUTS * MOST_TERMS], image[MOST_TERMS];
    struct source random = seeded(8);
    for (size_t i = 0; i < 2 * COUNT_OF(layers); i++) {
        const size_t side = layers[i / 2][0], channels = layers[i / 2][1], terms = side * side * channels;
        double squares = 0;
        for (size_t t = 0; t < terms; t++) {
            const double value = (one_in(&random, 2) ? 1 : -1) * (i % 2 && t % 16 == 0 ? 4 : 1);
            image[t] = nearest_half(value);
            squares += value * value;
            for (size_t o = 0; o < OUTPUTS; o++) filter[o * terms + t] = nearest_half(o % 2 ? -value : value);
        }
        halfk_conv *conv =
            created((halfk_conv_source){channels, OUTPUTS, .window = {side, side, .stride_h = side, side},
                                        filter, .filter_layout = HALFK_OHWI, .precision = HALFK_NORMWISE});
        float sums[OUTPUTS];
        expect_ok(halfk_convolve(
            &(halfk_conv_args){
                conv, image, {1, side, side, channels}, .output = sums, .output_type = HALFK_F32},
            NULL));
        halfk_conv_destroy(conv);
        for (size_t o = 0; o < OUTPUTS; o++)
            expect(fabs(sums[o] / squares - (o % 2 ? -1 : 1)) < 0x1p-10, "%g is not %g", sums[o], squares);
    }
}

TEST(direct_layers_of_many_channels_or_one_tap) {
    struct source random = seeded(9);
    for (size_t i = 0; i < full_or_light(80, 8); i++) {
        const size_t groups = one_in(&random, 3) ? 2 : 1,
                     inputs = 8 * draw_between(&random, 1, 8) - one_in(&random, 3);
        halfk_window window = {1 + 2 * draw_below(&random, 3), 1 + 2 * draw_below(&random, 3),
                               .stride_h = draw_between(&random, 1, 3), draw_between(&random, 1, 3)};
        window.pad_top = window.pad_bottom = window.height / 2 + one_in(&random, 5);
        window.pad_left = window.pad_right = window.width / 2 + one_in(&random, 5);
        const halfk_shape shape = {1, draw_size(&random, 14), draw_size(&random, 70), groups * inputs};
        struct conv_case spec =
            draw_conv_options(&random, shape, groups * draw_size(&random, 150), groups, window);
        if (one_in(&random, 2)) spec.precision = HALFK_NORMWISE, spec.setting = (struct setting){0};
        check_on(conv_problem(spec), draw_pool(&random));
    }
}

TEST(pointwise_layers_of_one_pixel_or_many) {
    static const size_t channels[][2] = {{260, 257}, {131, 3}, {128, 8}, {24, 17}, {5, 48}};
    struct source random = seeded(5);
    for (size_t i = 0; i < COUNT_OF(channels); i++)
        for (size_t side = 1; side <= 7; side += full_or_light(2, 6))
            check_layer(&random, (halfk_shape){draw_between(&random, 1, 2), side, side, channels[i][0]},
                        channels[i][1], 1, (halfk_window){.height = 1, .width = 1});
}

TEST(winograds_tiles_cover_every_size_padding_and_dilation) {
    struct source random = seeded(3);
    for (size_t i = 0; i < full_or_light(150, 8); i++) {
        halfk_window window = {.height = one_in(&random, 4) ? 1 : 3, .width = 3};
        size_t groups = one_in(&random, 6) ? 2 : 1, least = window.height == 1 ? 64 : 24;
        window.dilation_h = one_in(&random, 3) ? draw_between(&random, 2, 5) : 1;
        window.dilation_w = one_in(&random, 3) ? draw_between(&random, 2, 5) : 1;
        window.pad_top = draw_below(&random, 4);
        window.pad_left = draw_below(&random, 4);
        window.pad_bottom = (window.height - 1) * window.dilation_h;
        window.pad_right = 2 * window.dilation_w;
        halfk_shape shape = {draw_between(&random, 1, 2), draw_size(&random, 7), draw_size(&random, 19),
                             groups * draw_between(&random, least, least + 17)};
        struct conv_case spec = draw_conv_options(
            &random, shape, groups * draw_between(&random, least, least + 17), groups, window);
        spec.precision = HALFK_NORMWISE;
        check_on(conv_problem(spec), draw_pool(&random));
    }
}

TEST(tasks_that_share_their_input_give_the_same_bits) {
    static const enum data kinds[] = {GAUSSIAN, FULL_RANGE}; /* the second has spikes */
    const struct conv_case layers[] = {
        {.shape = {1, 9, 10, 260},
         .out_channels = 200,
         .window = square_window(3, 1)}, /* Winograd's transform */
        {.shape = {1, 13, 14, 300},
         .out_channels = 330,
         .window = square_window(3, 2)}, /* implicit GEMM's bands */
        {.shape = {1, 9, 10, 520}, .out_channels = 400, .groups = 2, .window = square_window(3, 1)},
        {.shape = {1, 13, 14, 256},
         .out_channels = 520,
         .groups = 2,
         .window = square_window(3, 2),
         .depth = 2,
         .depth_window = {.taps = 3, .pad_front = 1, .pad_back = 1}},
        {.shape = {1, 12, 14, 128},
         .out_channels = 130,
         .window = square_window(3, 1),
         .depth = 3,
         .depth_window = {.taps = 3, .pad_front = 1, .pad_back = 1}},
        {.shape = {1, 20, 19, 40}, .out_channels = 64, .window = square_window(5, 1)}, /* a direct band */
    };
    for (size_t i = 0; i < full_or_light(2 * COUNT_OF(layers), 4); i += full_or_light(1, 3)) {
        struct conv_case spec = layers[i / 2];
        spec.precision = HALFK_NORMWISE;
        spec.setting = (struct setting){.data = kinds[i % 2], .weights = GAUSSIAN};
        struct problem *problem = conv_problem(spec);
        const uint64_t alone = digest_on(problem, ALONE);
        for (size_t threads = 2; threads <= 32; threads += 10)
            expect(digest_on(problem, POOL(REVERSE_POOL, threads)) == alone,
                   "the bits changed on %zu threads", threads);
        check(problem);
    }
}

TEST(skipping_the_padding_loses_no_term) {
    struct source random = seeded(4);
    for (size_t i = 0; i < full_or_light(60, 6); i++) {
        halfk_window w = {.height = draw_between(&random, 1, 5), .width = draw_between(&random, 1, 5)};
        w.stride_h = draw_between(&random, 1, 3);
        w.stride_w = draw_between(&random, 1, 2);
        w.dilation_h = draw_between(&random, 1, 12);
        w.dilation_w = draw_between(&random, 1, 12);
        w.pad_top = draw_between(&random, 0, (w.height - 1) * w.dilation_h);
        w.pad_left = draw_between(&random, 0, (w.width - 1) * w.dilation_w);
        w.pad_bottom = (w.height - 1) * w.dilation_h - w.pad_top + draw_below(&random, 3);
        w.pad_right = (w.width - 1) * w.dilation_w - w.pad_left + draw_below(&random, 3);
        halfk_shape shape = {draw_between(&random, 1, 2), draw_between(&random, 1, 14),
                             draw_between(&random, 1, 14), draw_between(&random, 30, 40)};
        check_layer(&random, shape, draw_size(&random, 20), 1, w);
    }
}

TEST(every_algorithm_takes_a_third_dimension) {
    static const size_t channels[][3] = {{3, 20, 1},   {32, 40, 1}, {1, 1, 19}, {4, 4, 5},
                                         {130, 17, 1}, {16, 16, 2}, {70, 3, 1}};
    struct source random = seeded(6);
    for (size_t i = 0; i < full_or_light(30, 2) * COUNT_OF(channels); i++) {
        const size_t *each = channels[i % COUNT_OF(channels)], groups = each[2];
        halfk_shape shape = {draw_between(&random, 1, 2), draw_size(&random, 5), draw_size(&random, 7),
                             groups * each[0]};
        if (one_in(&random, 4)) shape.height += 10, shape.width += 10; /* enough to skip padded frames */
        halfk_window window = square_window(one_in(&random, 4) ? 1 : 3, one_in(&random, 3) ? 2 : 1);
        window.ceil_mode = one_in(&random, 5);
        struct conv_case spec = draw_conv_options(&random, shape, groups * each[1], groups, window);
        halfk_depth_window *w = &spec.depth_window;
        w->taps = draw_between(&random, 1, 4);
        w->stride = draw_below(&random, 3);
        w->dilation = draw_between(&random, 1, 2);
        size_t reach = (w->taps - 1) * w->dilation;
        w->pad_front = draw_between(&random, 0, reach + 1);
        w->pad_back = draw_between(&random, 0, reach);
        spec.depth = draw_size(&random, 4) +
                     (reach > w->pad_front + w->pad_back ? reach - w->pad_front - w->pad_back : 0);
        if (i % 3 == 0)
            check_exactly(spec);
        else
            check_on(conv_problem(spec), draw_pool(&random));
    }
}

TEST(the_outputs_depth_follows_the_window) {
    const halfk_f16 filter[3] = {0};
    halfk_conv *conv = created((halfk_conv_source){1, 1, .window = {.height = 1, .width = 1}, filter,
                                                   .depth_window = {.taps = 3, .stride = 2, .pad_front = 1}});
    size_t depth = 0;
    expect_ok(halfk_conv_output_depth(conv, 16, &depth));
    expect_refusal(halfk_conv_output_depth(conv, 1, &depth), HALFK_INVALID_ARGUMENT,
                   "halfk_conv_output_depth", "depth_window.taps", "3");
    halfk_conv_destroy(conv);
    expect(depth == 8, "the depth is %zu", depth);
}

TEST(large_layers_are_cut_without_losing_a_term) {
    const struct conv_case layers[] = {
        {.shape = {1, 3, 3, 601}, .out_channels = 70, .window = square_window(3, 1)}, /* slices of channels */
        {.shape = {1, 3, 3, 1301}, .out_channels = 19, .window = square_window(1, 2)},
        {.shape = {1, 2, 3, 33},
         .out_channels = 1100,
         .window = square_window(3, 1)}, /* parts of the columns */
        {.shape = {1, 10, 11, 33},
         .out_channels = 5,
         .window = {11, 11, .pad_top = 2, .pad_left = 1}}, /* passes over lines of taps */
        {.shape = {1, 2, 140, 33},
         .out_channels = 5,
         .window = {2, 131, .stride_w = 3, .pad_right = 9}}, /* and over parts of a line */
        {.shape = {1, 1, 900, 65},
         .out_channels = 65,
         .window = {1, 3, .pad_left = 1}}, /* parts of a line of pixels */
        {.shape = {1, 2, 500, 8}, .out_channels = 8, .groups = 2, .window = square_window(3, 2)},
        {.shape = {70, 2, 3, 26},
         .out_channels = 28,
         .window = square_window(3, 1)}, /* several images in a tile */
        {.shape = {70, 2, 3, 8}, .out_channels = 8, .groups = 2, .window = square_window(3, 1)},
        {.shape = {1, 40, 40, 33},
         .out_channels = 3,
         .window = {2, 3, 1, 2, 31, 17, .pad_top = 1}}, /* a run for each tap */
        {.shape = {1, 6, 9, 270},
         .out_channels = 4,
         .window = {2, 70, 1, 1, 5, 1, 5, 40, 5, .pad_right = 40}}, /* padding skipped in every pass */
    };
    for (size_t i = 0; i < COUNT_OF(layers); i += full_or_light(1, 3)) check_exactly(layers[i]);
}

TEST(the_longest_strides_and_dilations_take_no_more_memory) {
    const size_t most = HALFK_MAX_WINDOW_EXTENT, half = most / 2;
    static const size_t channels[][2] = {{3, 1}, {40, 1}, {8, 2}}; /* and groups */
    for (size_t i = 0; i < COUNT_OF(channels); i++) {
        struct conv_case spec = {.shape = {1, 3, 3, channels[i][0]},
                                 .out_channels = 8,
                                 .groups = channels[i][1],
                                 .window = {2, 2, 1, 1, half, half, half, 0, 0, half, false}};
        check_exactly(spec);
        spec.window = (halfk_window){2, 2, most, most, 1, 1, most, most, most, most, true};
        check_exactly(spec);
    }
}

TEST(an_image_of_no_pixels_or_channels_gives_the_epilogue_of_zero) {
    static const halfk_shape shapes[] = {{2, 0, 3, 4}, {2, 3, 0, 40}, {2, 3, 3, 0}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (size_t groups = 1; groups <= 4; groups *= 2)
            check_exactly((struct conv_case){.shape = shapes[i],
                                             .out_channels = 40,
                                             .groups = groups,
                                             .window = {3, 3, 1, 1, 1, 1, 2, 2, 2, 2, false}});
}

TEST(the_rms_error_keeps_its_promise) {
    static const double promised[] = {[HALFK_ACCURATE] = 2.2e-4, [HALFK_NORMWISE] = 4.5e-4};
    static const size_t channels[] = {64, 128, 256, 512};
    for (size_t i = 0; i < full_or_light(COUNT_OF(channels), 1); i++) {
        for (size_t height = 1; height <= 3; height += 2) {
            for (size_t p = 0; p < COUNT_OF(main_precisions); p++) {
                halfk_precision precision = main_precisions[p];
                check(conv_problem((struct conv_case){.shape = {1, 14, 14, channels[i]},
                                                      .out_channels = 64,
                                                      .window = {.height = height, .width = 3},
                                                      .precision = precision,
                                                      .most_rms_error = promised[precision],
                                                      .setting = {.data = GAUSSIAN, .weights = GAUSSIAN}}));
            }
        }
    }
}

TEST(winograds_weights_neither_overflow_nor_vanish) {
    struct conv_case spec = {.shape = {1, 5, 5, 32},
                             .out_channels = 32,
                             .window = square_window(3, 1),
                             .precision = HALFK_NORMWISE};
    spec.setting = (struct setting){.data = SUBNORMAL, .weights = FULL_RANGE};
    check(conv_problem(spec));
    spec.setting = (struct setting){.data = FULL_RANGE, .weights = SUBNORMAL};
    spec.most_rms_error = 1e-3;
    check(conv_problem(spec));
}

TEST(a_convolution_keeps_its_kernels_when_the_cap_changes) {
    for (size_t groups = 1; groups <= 32; groups *= 2) {
        for (halfk_precision precision = 0; precision <= HALFK_NORMWISE; precision++) {
            expect_ok(halfk_set_max_isa(tested_isa));
            struct problem *problem = conv_problem((struct conv_case){.shape = {1, 3, 4, 32},
                                                                      .out_channels = 32,
                                                                      .groups = groups,
                                                                      .window = square_window(3, 1),
                                                                      .precision = precision});
            uint64_t before = digest_on(problem, ALONE);
            expect_ok(halfk_set_max_isa("scalar"));
            expect(digest_on(problem, ALONE) == before, "the bits changed");
            check(problem);
        }
    }
}

TEST(the_source_may_change_once_it_is_copied) {
    halfk_f16 weight = nearest_half(3), bias = nearest_half(1), pixel = nearest_half(2), output;
    halfk_conv *conv =
        created((halfk_conv_source){1, 1, .window = {.height = 1, .width = 1}, &weight, .bias = &bias});
    weight = bias = HALF_NAN;
    expect_ok(halfk_convolve(&(halfk_conv_args){conv, &pixel, {1, 1, 1, 1}, .output = &output}, NULL));
    halfk_conv_destroy(conv);
    expect(half_value(output) == 7, "it gave %g", half_value(output));
}

TEST(a_window_that_does_not_fit_the_image_is_refused) {
    const halfk_f16 values[9] = {0};
    halfk_f16 output = HALF_ONE;
    halfk_conv *conv = created((halfk_conv_source){1, 1, .window = {.height = 3, .width = 3}, values});
    halfk_status status =
        halfk_convolve(&(halfk_conv_args){conv, values, {1, 3, 2, 1}, .output = &output}, NULL);
    halfk_conv_destroy(conv);
    expect_refusal(status, HALFK_INVALID_ARGUMENT, "halfk_convolve", "shape.width", "2");
    expect(output == HALF_ONE, "the output was written");
}

TEST(missing_structs_are_refused) {
    halfk_conv *conv = NULL;
    const halfk_conv_source source = {.window = {.height = 1, .width = 1}};
    expect_refusal(halfk_conv_create(NULL, &conv), HALFK_INVALID_ARGUMENT, "halfk_conv_create", "source",
                   "NULL");
    expect_refusal(halfk_conv_create(&source, NULL), HALFK_INVALID_ARGUMENT, "halfk_conv_create", "conv",
                   "NULL");
    expect_refusal(halfk_convolve(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_convolve", "args", "NULL");
    halfk_conv_destroy(conv);
}
