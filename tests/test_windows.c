/* What depthwise convolution and pooling share: every geometry, against the reference. */
#include "suite.h"
#include "window_checks.h"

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

TEST(an_empty_tensor_succeeds_with_null_pointers) {
    for (enum window_operation operation = 0; operation < WINDOW_OPERATIONS; operation++) {
        struct window_case spec = {.operation = operation, .shape = {0, 4, 4, 8}, .window = tuned_window(0)};
        check_both_forms(spec);
        spec.shape = (halfk_shape){2, 4, 4, 0};
        check_both_forms(spec);
        check_on(window_problem(spec), POOL(PTHREAD_POOL, 4));
    }
}
