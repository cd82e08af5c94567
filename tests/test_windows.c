/* Depthwise convolution and pooling. */
#include "problems/window.h"
#include "suite.h"

#include <halfk/mlas.h>
#include <halfk/testing.h>
#include <stdlib.h>
#include <string.h>

static void check_both_forms(struct window_case spec) {
    check(window_problem(spec));
    spec.through_table = true;
    check(window_problem(spec));
}

/* Each operation, with every other option drawn. */
static void check_geometry(struct source *random, halfk_shape shape, halfk_window window, size_t thinning) {
    for (enum window_operation operation = 0; operation < WINDOW_OPERATIONS; operation++) {
        if (!sweep_takes(random, thinning)) continue;
        struct window_case spec = draw_window_options(random, operation, shape, window);
        check_on(window_problem(spec), draw_pool(random));
    }
}

/* As {size, stride}. */
static const size_t tuned_windows[][2] = {{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}, {2, 2}};

static halfk_window tuned_window(size_t i) { return square_window(tuned_windows[i][0], tuned_windows[i][1]); }

TEST(every_channel_count) {
    struct source random = seeded(1);
    for (size_t channels = 1; channels <= 70; channels++) {
        halfk_shape shape = {1, 4, 9, channels};
        for (size_t i = 0; i < COUNT_OF(tuned_windows); i++)
            check_geometry(&random, shape, tuned_window(i), 20);
        check_geometry(&random, shape, draw_window(&random, shape), 8);
    }
}

TEST(every_mix_of_types_at_both_ends_of_the_range) {
    static const halfk_type types[] = {HALFK_F16, HALFK_F32, HALFK_BF16};
    static const enum data ends[] = {ABOVE_HALVES, BELOW_HALVES};
    static const size_t channels[] = {1, 3, 8, 13, 35, 70};
    struct source random = seeded(22);
    for (size_t mix = 0; mix < 2 * 2 * 3 * 2 * 2; mix++) {
        for (size_t i = 0; i <= COUNT_OF(tuned_windows); i++) {
            halfk_shape shape = {1, 9, 17, DRAW_FROM(&random, channels)};
            halfk_window window =
                i < COUNT_OF(tuned_windows) ? tuned_window(i) : (halfk_window){.height = 9, .width = 17};
            for (enum window_operation operation = 0; operation < WINDOW_OPERATIONS; operation++) {
                if ((operation != DEPTHWISE && mix >= 8) || !sweep_takes(&random, 6)) continue;
                struct window_case spec = draw_window_options(&random, operation, shape, window);
                spec.input_type = types[mix % 2];
                spec.output_type = types[mix / 2 % 2];
                spec.setting.data = ends[mix / 4 % 2];
                spec.setting.weights = ends[mix / 8 % 2];
                spec.filter_type = types[mix / 16];
                check(window_problem(spec));
            }
        }
    }
}

TEST(every_width_and_height_of_the_tuned_windows) {
    struct source random = seeded(2);
    for (size_t i = 0; i < COUNT_OF(tuned_windows); i++) {
        for (size_t size = 1; size <= 36; size++) {
            check_geometry(&random, (halfk_shape){1, 3, size, 17}, tuned_window(i), 12);
            check_geometry(&random, (halfk_shape){2, size, 2, 9}, tuned_window(i), 24);
        }
    }
}

TEST(every_padding_of_the_tuned_windows) {
    struct source random = seeded(3);
    for (size_t i = 0; i < COUNT_OF(tuned_windows); i++) {
        halfk_window window = tuned_window(i);
        /* Past the window's size, some outputs see only padding. */
        for (size_t before = 0; before <= window.width + 1; before++) {
            for (size_t after = 0; after <= window.width + 1; after++) {
                window.pad_top = window.pad_right = before;
                window.pad_left = window.pad_bottom = after;
                window.ceil_mode = one_in(&random, 2);
                check_geometry(&random, (halfk_shape){1, 7, 10, 5}, window, 20);
                check_geometry(&random, (halfk_shape){1, 7, 31, 33}, window, 80);
            }
        }
    }
}

/* The channels fill the widest vector, so that register tiles take the pixels that touch the padding. */
TEST(every_width_of_window_over_the_edges) {
    struct source random = seeded(9);
    for (size_t taps = 1; taps <= 18; taps++) {
        for (size_t width = 1; width <= 36; width++) {
            if (!sweep_takes(&random, 6)) continue;
            halfk_window window = {.height = 2, .width = taps, .dilation_w = 1, .pad_top = 1};
            if (one_in(&random, 3)) window.stride_w = draw_between(&random, 2, 3);
            if (one_in(&random, 3)) window.dilation_w = draw_between(&random, 2, 5);
            size_t extent = (taps - 1) * window.dilation_w + 1;
            window.pad_left = draw_between(&random, 0, extent + 1);
            size_t room = window.pad_left + width;
            window.pad_right = draw_between(&random, room < extent ? extent - room : 0, extent + 1);
            halfk_shape shape = {1, 2, width, 33};
            check(window_problem(draw_window_options(&random, DEPTHWISE, shape, window)));
        }
    }
}

TEST(wide_rows_and_many_channels) {
    static const halfk_shape shapes[] = {{1, 4, 601, 19}, {1, 3, 5, 1100}, {2, 5, 130, 130}, {1, 300, 3, 8}};
    struct source random = seeded(4);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (size_t j = 0; j < COUNT_OF(tuned_windows); j++)
            check_geometry(&random, shapes[i], tuned_window(j), 8);
        check_geometry(&random, shapes[i], draw_window(&random, shapes[i]), 3);
    }
}

TEST(long_and_far_reaching_windows) {
    static const struct {
        halfk_shape shape;
        halfk_window window;
    } cases[] = {
        {{1, 1, 300, 24}, {1, 31, .pad_left = 15, .pad_right = 15}},
        {{1, 300, 1, 7}, {31, 1, .pad_top = 30}},
        {{1, 14, 15, 17}, {13, 13, .pad_top = 2, .pad_left = 3}},
        {{1, 1, 5003, 3}, {.height = 1, .width = 5000}},
        {{1, 2, 9000, 2}, {2, 3, .dilation_w = 4400}},
        {{1, 3, 9000, 2}, {3, 3, .stride_w = 4400}},
        {{1, 2, 2, 5}, {2, 2, 500, 500, .pad_top = 1000, .pad_left = 999, .pad_right = 1000}},
    };
    struct source random = seeded(5);
    for (size_t i = 0; i < COUNT_OF(cases); i++) check_geometry(&random, cases[i].shape, cases[i].window, 1);
}

/* Regions may start inside a scan's run of windows, or a band. */
TEST(wide_windows_and_bands_pool_to_the_same_bits_in_any_shares) {
    struct source random = seeded(23);
    for (size_t width = 3; width <= 140; width += 1 + width / 8) {
        for (size_t i = 0; i < (width == 3 ? 40 : 4); i++) {
            if (!sweep_takes(&random, 4)) continue;
            halfk_window window = square_window(width, draw_between(&random, 1, width == 3 ? 2 : 4));
            halfk_shape shape = {1, 17, 45, draw_between(&random, 30, 150)};
            if (width > 3) {
                window.height = draw_between(&random, 1, 2);
                window.pad_top = window.pad_bottom = 0;
                window.pad_left = draw_below(&random, width + 2);
                shape = (halfk_shape){1, 2, draw_between(&random, width, 400), draw_size(&random, 90)};
            }
            struct problem *problem =
                window_problem(draw_window_options(&random, i % 2 ? MAX_POOL : AVERAGE_POOL, shape, window));
            expect(digest_on(problem, POOL(SHARES, 7)) == digest_on(problem, POOL(SHARES, 1)),
                   "the bits differ");
            check(problem);
        }
    }
}

TEST(an_image_of_one_column) {
    struct source random = seeded(10);
    for (size_t i = 0; i < 100; i++) {
        halfk_shape shape = {draw_size(&random, 3), draw_size(&random, 40), 1, draw_size(&random, 40)};
        halfk_window window = draw_window(&random, shape);
        window.width = 1;
        window.pad_left = one_in(&random, 4);
        window.pad_right = one_in(&random, 4);
        check_geometry(&random, shape, window, 5);
    }
}

TEST(a_window_the_size_of_the_image) {
    static const halfk_shape shapes[] = {{1, 1, 1, 1},    {1, 7, 7, 1100}, {3, 7, 7, 70},  {1, 56, 56, 3},
                                         {2, 1, 300, 33}, {1, 3, 3, 16},   {1, 90, 1, 129}};
    struct source random = seeded(6);
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_geometry(&random, shapes[i],
                       (halfk_window){.height = shapes[i].height, .width = shapes[i].width}, 1);
}

TEST(every_multiplier) {
    struct source random = seeded(7);
    for (size_t multiplier = 1; multiplier <= 35; multiplier++) {
        for (size_t channels = 1; channels <= 37; channels += 9) {
            if (!sweep_takes(&random, 8)) continue;
            halfk_shape shape = {1, 3, 5, channels};
            struct window_case spec =
                draw_window_options(&random, DEPTHWISE, shape, draw_window(&random, shape));
            spec.multiplier = multiplier;
            check(window_problem(spec));
        }
    }
    check(window_problem(
        (struct window_case){.shape = {1, 3, 3, 2}, .window = tuned_window(0), .multiplier = 1100}));
}

/* Such pixels are taken in groups, which the image's width may not divide. */
TEST(few_channels_at_every_stride) {
    struct source random = seeded(11);
    for (size_t channels = 1; channels <= 23; channels++) {
        for (size_t stride = 1; stride <= 5; stride++) {
            halfk_shape shape = {draw_between(&random, 1, 2), draw_size(&random, 20), draw_size(&random, 90),
                                 channels};
            halfk_window window = draw_window(&random, shape);
            window.stride_w = stride;
            window.ceil_mode = false;
            while (horizontal_axis(shape, &window).output < 1) window.pad_right++;
            while (vertical_axis(shape, &window).output < 1) window.pad_top++;
            check_geometry(&random, shape, window, 12);
            if (!sweep_takes(&random, 12)) continue;
            struct window_case spec = draw_window_options(&random, DEPTHWISE, shape, window);
            spec.multiplier = draw_between(&random, 2, 5);
            check(window_problem(spec));
        }
    }
}

TEST(images_and_windows_larger_than_the_scratch_memory) {
    static const struct {
        halfk_shape shape;
        halfk_window window;
    } cases[] = {
        {{1, 130, 250, 3}, {3, 3, .pad_top = 1, .pad_left = 1, .pad_bottom = 1, .pad_right = 1}},
        {{2, 70, 300, 5}, {2, 3, 3, 2, .pad_top = 7, .pad_left = 40, .pad_right = 45}},
        {{1, 1, 40000, 1}, {1, 7, .pad_left = 6}},
        {{1, 2, 30010, 3}, {2, 2, .dilation_w = 30000, .pad_left = 1}},
        {{1, 50, 52, 2}, {.height = 49, .width = 50, .pad_top = 1}},
        {{1, 3, 700, 260}, {3, 3, .dilation_w = 345}},
    };
    struct source random = seeded(12);
    for (size_t i = 0; i < COUNT_OF(cases); i++) check_geometry(&random, cases[i].shape, cases[i].window, 4);
}

TEST(channels_that_crowd_the_cache_sets) {
    static const size_t channels[] = {128, 384, 512, 1024};
    struct source random = seeded(13);
    for (size_t i = 0; i < COUNT_OF(channels); i++)
        for (size_t j = 0; j < COUNT_OF(tuned_windows); j++)
            check_geometry(&random, (halfk_shape){1, 4, i == 0 ? 40 : 6, channels[i]}, tuned_window(j), 24);
}

/* Each is chosen only for some windows, and some only on some CPUs. */
TEST(every_depthwise_kernel_at_every_size_of_image) {
    static const size_t channels[] = {1, 3, 7, 13, 16, 21, 40, 75};
    struct source random = seeded(21);
    const char *name;
    for (size_t i = 0; (name = halfk_kernel_name(i)); i++) {
        const bool is_band = strstr(name, "sliding_depthwise");
        if (!strstr(name, "_depthwise")) continue;
        expect_ok(halfk_force_kernel(name));
        for (size_t size = 1; size <= 62; size++) {
            if (!sweep_takes(&random, 3)) continue;
            halfk_shape shape = {1, size, draw_between(&random, 1, 9), DRAW_FROM(&random, channels)};
            if (one_in(&random, 2)) shape = (halfk_shape){1, shape.width, size, shape.channels};
            if (is_band) shape.channels += 16;
            halfk_window window = is_band
                                      ? square_window(one_in(&random, 2) ? 5 : 3, draw_between(&random, 1, 2))
                                      : draw_window(&random, shape);
            check_on(window_problem(draw_window_options(&random, DEPTHWISE, shape, window)),
                     draw_pool(&random));
        }
    }
}

TEST(every_stride_with_every_dilation) {
    struct source random = seeded(14);
    for (size_t stride = 1; stride <= 6; stride++) {
        for (size_t dilation = 1; dilation <= 6; dilation++) {
            size_t taps = draw_between(&random, 2, 9), pad = (taps - 1) * dilation / 2;
            halfk_window across = {2, taps, 1, stride, 1, dilation, .pad_left = pad, .pad_right = pad + 1};
            halfk_window down = {taps, 1, stride, 1, dilation, 1, .pad_top = pad + 1, .pad_bottom = pad};
            check_geometry(&random, (halfk_shape){1, 3, 47, 19}, across, 8);
            check_geometry(&random, (halfk_shape){1, 47, 3, 19}, down, 8);
        }
    }
}

static void count_tasks(const halfk_threadpool *self, size_t count, void (*task)(void *, size_t),
                        void *context) {
    *(size_t *)self->context += count;
    for (size_t i = 0; i < count; i++) task(context, i);
}

TEST(global_pooling_of_few_channels_uses_every_thread) {
    enum { THREADS = 4, SIDE = 1024, CHANNELS = 2 };
    halfk_f16 *input = allocate((size_t)SIDE * SIDE * CHANNELS, sizeof *input), output[CHANNELS];
    for (size_t i = 0; i < (size_t)SIDE * SIDE * CHANNELS; i++)
        input[i] = i % 4 == 1 ? nearest_half(3) : HALF_ONE;
    size_t tasks = 0;
    halfk_threadpool pool = {.threads = THREADS, .parallel_for = count_tasks, .context = &tasks};
    halfk_pool_args args = {
        input, {1, SIDE, SIDE, CHANNELS}, {.height = SIDE, .width = SIDE}, .output = output};
    expect_ok(halfk_avg_pool(&args, &pool));
    free(input);
    expect(tasks == THREADS, "it made %zu tasks", tasks);
    expect(half_value(output[0]) == 1 && half_value(output[1]) == 2, "it gave %#x and %#x", output[0],
           output[1]);
}

TEST(pointer_tables_of_every_channel_count) {
    struct source random = seeded(8);
    for (size_t channels = 1; channels <= 140; channels++) {
        halfk_shape shape = {1, 2, 5, channels == 140 ? 1100 : channels};
        for (enum window_operation operation = 0; operation < WINDOW_OPERATIONS; operation++) {
            if (!sweep_takes(&random, 8)) continue;
            struct window_case spec =
                draw_window_options(&random, operation, shape, draw_window(&random, shape));
            spec.through_table = true;
            check(window_problem(spec));
        }
    }
}

TEST(dilation_spreads_the_taps) {
    static const float ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
    float input[25];
    for (size_t i = 0; i < COUNT_OF(input); i++) input[i] = (float)(i + 1);
    check_both_forms((struct window_case){.shape = {1, 5, 5, 1},
                                          .window = {3, 3, .dilation_h = 2, .dilation_w = 2},
                                          .input = input,
                                          .filter = ones,
                                          .output = (float[]){117}});
}

TEST(a_multiplier_keeps_each_input_channels_outputs_together) {
    check(window_problem((struct window_case){.shape = {1, 1, 1, 2},
                                              .window = {.height = 1, .width = 1},
                                              .multiplier = 2,
                                              .input = (float[]){1, 10},
                                              .filter = (float[]){1, 2, 3, 4},
                                              .output = (float[]){1, 2, 30, 40}}));
}

TEST(each_pixel_gets_its_own_row_of_a_processors_buffers) {
    struct window_case spec = {.shape = {1, 9, 33, 21}, .window = tuned_window(0), .through_table = true};
    for (spec.processor = ADDS_AND_ACTIVATES; spec.processor < PROCESSOR_KINDS; spec.processor++)
        check(window_problem(spec));
}

static void check_average_of_constant(size_t side, float value) {
    enum { CHANNELS = 3 };
    static float values[56 * 56 * CHANNELS];
    for (size_t i = 0; i < COUNT_OF(values); i++) values[i] = value;
    /* The wider image makes it a sliding window, and the other one global. */
    for (size_t width = side; width <= (side < 56 ? side + 9 : side); width += 9)
        check_both_forms((struct window_case){.operation = AVERAGE_POOL,
                                              .shape = {1, side, width, CHANNELS},
                                              .window = {.height = side, .width = side},
                                              .input = values,
                                              .output = values});
}

TEST(the_average_of_the_largest_half_does_not_overflow) {
    for (size_t side = 2; side <= 7; side++) check_average_of_constant(side, 65504);
}

TEST(the_average_of_a_constant_does_not_drift_in_a_large_window) {
    enum { TAPS = 1 << 17, CHANNELS = 9 };
    static const size_t heights[] = {1, 256, 4096, TAPS / 3};
    static const halfk_f16 constants[] = {HALF_MAX, 0x399A /* 0.7 */};
    halfk_f16 *input = allocate(TAPS * CHANNELS, sizeof *input), direct[CHANNELS], listed[CHANNELS];
    const halfk_f16 **table = allocate(TAPS, sizeof *table);
    for (size_t i = 0; i < TAPS * CHANNELS; i++) input[i] = constants[i % CHANNELS % 2];
    for (size_t i = 0; i < TAPS; i++) table[i] = i % 7 ? input : NULL;
    expect_ok(MlasNhwcAvgPool(table, listed, CHANNELS, 1, TAPS));
    expect(memcmp(listed, input, sizeof listed) == 0, "the table form gave %#x and %#x", listed[0],
           listed[1]);
    for (size_t i = 0; i < COUNT_OF(heights); i++) {
        halfk_window window = {.height = heights[i], .width = TAPS / heights[i]};
        halfk_shape shape = {1, window.height, window.width, CHANNELS};
        expect_ok(halfk_avg_pool(&(halfk_pool_args){input, shape, window, .output = direct}, NULL));
        expect(memcmp(direct, input, sizeof direct) == 0, "%zu rows gave %#x and %#x", heights[i], direct[0],
               direct[1]);
    }
    free(table);
    free(input);
}

TEST(a_global_average_of_many_ones_is_one) { check_average_of_constant(56, 1); }

TEST(count_include_pad_leaves_out_ceil_modes_overhang) {
    check_both_forms((struct window_case){.operation = AVERAGE_POOL,
                                          .shape = {1, 1, 5, 1},
                                          .window = {1, 2, .stride_w = 2, .ceil_mode = true},
                                          .count_include_pad = true,
                                          .input = (float[]){1, 2, 3, 4, 5},
                                          .output = (float[]){1.5f, 3.5f, 5}});
}

TEST(ceil_mode_averages_a_partial_last_window) {
    check_both_forms((struct window_case){.operation = AVERAGE_POOL,
                                          .shape = {1, 1, 4, 1},
                                          .window = {1, 3, .stride_w = 3, .ceil_mode = true},
                                          .input = (float[]){1, 2, 3, 4},
                                          .output = (float[]){2, 4}});
}

TEST(ceil_mode_drops_a_window_that_would_start_past_the_input) {
    halfk_window window = {2, 2, 2, 2, .pad_top = 1, .pad_bottom = 1, .ceil_mode = true};
    halfk_shape output;
    expect_ok(halfk_output_shape((halfk_shape){2, 5, 5, 7}, &window, &output));
    expect(output.batch == 2 && output.height == 3 && output.width == 3 && output.channels == 7,
           "the output is %zu x %zu x %zu x %zu", output.batch, output.height, output.width, output.channels);
}

TEST(max_gives_nan_for_a_nan_of_either_sign_at_any_tap) {
    /* Channel c has its NaN at tap c % 9, among infinities, which a comparison of bits confuses it with. */
    enum { TAPS = 9, CHANNELS = 4 * TAPS, PIXELS = 12 };
    static const halfk_f16 nans[] = {HALF_NAN, HALF_SIGN | HALF_NAN, HALF_INFINITY + 1, 0xFFFF};
    halfk_f16 input[PIXELS][CHANNELS], output[2][CHANNELS];
    for (size_t width = 3; width <= 4; width++) {
        const MLAS_FP16 *table[TAPS];
        for (size_t i = 0; i < PIXELS * CHANNELS; i++)
            input[i / CHANNELS][i % CHANNELS] = i % 5 ? HALF_INFINITY : HALF_SIGN | HALF_INFINITY;
        for (size_t c = 0; c < CHANNELS; c++) {
            halfk_f16 *pixel = input[c % TAPS / 3 * width + c % 3];
            pixel[c] = nans[c / TAPS];
            table[c % TAPS] = pixel;
        }
        halfk_pool_args args = {
            input[0], {1, 3, width, CHANNELS}, {.height = 3, .width = 3}, .output = output[0]};
        expect_ok(halfk_max_pool(&args, NULL));
        expect_ok(MlasNhwcMaxPool(table, output[1], CHANNELS, 1, TAPS));
        for (size_t c = 0; c < CHANNELS; c++)
            expect(isnan(half_value(output[0][c])) && isnan(half_value(output[1][c])),
                   "width %zu, channel %zu: %#x direct and %#x by table", width, c, output[0][c],
                   output[1][c]);
    }
}

TEST(max_of_floats_gives_nan_for_a_nan_at_any_tap) {
    enum { TAPS = 9, CHANNELS = 2 * TAPS };
    float input[TAPS][CHANNELS];
    for (size_t tap = 0; tap < TAPS; tap++)
        for (size_t c = 0; c < CHANNELS; c++)
            input[tap][c] = tap != c % TAPS ? INFINITY : c < TAPS ? NAN : -NAN;
    for (halfk_type type = HALFK_F16; type <= HALFK_F32; type++)
        check(window_problem((struct window_case){.operation = MAX_POOL,
                                                  .shape = {1, 3, 3, CHANNELS},
                                                  .window = {.height = 3, .width = 3},
                                                  .input_type = HALFK_F32,
                                                  .output_type = type,
                                                  .input = (const float *)input}));
}

TEST(a_window_with_no_tap_gives_the_operations_identity) {
    const float outputs[][2] = {[DEPTHWISE] = {0, 6}, [MAX_POOL] = {-INFINITY, 3}, [AVERAGE_POOL] = {0, 3}};
    for (enum window_operation operation = 0; operation < WINDOW_OPERATIONS; operation++)
        check_both_forms((struct window_case){.operation = operation,
                                              .shape = {1, 1, 1, 1},
                                              .window = {1, 1, .pad_left = 1},
                                              .input = (float[]){3},
                                              .filter = (float[]){2},
                                              .output = outputs[operation]});
}

TEST(a_pointer_table_may_have_no_taps) {
    const MLAS_FP16 bias = HALF_ONE;
    MLAS_FP16 outputs[] = {HALF_NAN, HALF_NAN, HALF_NAN};
    expect_ok(MlasConvDepthwise(NULL, NULL, &bias, &outputs[0], 1, 1, 0, NULL));
    expect_ok(MlasNhwcMaxPool(NULL, &outputs[1], 1, 1, 0));
    expect_ok(MlasNhwcAvgPool(NULL, &outputs[2], 1, 1, 0));
    expect(outputs[0] == bias && half_value(outputs[1]) == -INFINITY && half_value(outputs[2]) == 0,
           "the outputs are %#x, %#x and %#x", outputs[0], outputs[1], outputs[2]);
}

TEST(a_pointer_table_may_add_its_own_output) {
    enum { PIXELS = 7, MOST_CHANNELS = 70 };
    MLAS_FP16 ones[PIXELS * MOST_CHANNELS], output[PIXELS * MOST_CHANNELS];
    const MLAS_FP16 *table[PIXELS];
    for (size_t i = 0; i < COUNT_OF(ones); i++) ones[i] = HALF_ONE;
    for (size_t p = 0; p < PIXELS; p++) table[p] = ones;
    for (size_t channels = 1; channels <= MOST_CHANNELS; channels++) {
        memcpy(output, ones, sizeof output);
        MLAS_HALF_GEMM_ACTIVATION_PROCESSOR add_output =
            MlasHalfGemmActivationProcessor((MLAS_ACTIVATION){0}, output);
        expect_ok(MlasConvDepthwise(table, ones, NULL, output, channels, PIXELS, 1, &add_output.Base));
        for (size_t i = 0; i < PIXELS * channels; i++)
            expect(half_value(output[i]) == 2, "%zu channels: output %zu is %#x", channels, i, output[i]);
    }
}

TEST(an_empty_tensor_succeeds_with_null_pointers) {
    for (enum window_operation operation = 0; operation < WINDOW_OPERATIONS; operation++) {
        struct window_case spec = {.operation = operation, .shape = {0, 4, 4, 8}, .window = tuned_window(0)};
        check_both_forms(spec);
        spec.shape = (halfk_shape){2, 4, 4, 0};
        check_both_forms(spec);
        check_on(window_problem(spec), POOL(PTHREAD_POOL, 4));
    }
}
