/* What only depthwise convolution has. */
#include "suite.h"
#include "window_checks.h"

#include <halfk/testing.h>
#include <string.h>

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

/* A vector takes several taps, and with them inputs from past the window, which must have no effect. */
TEST(every_kernel_takes_few_channels_at_long_strides) {
    struct source random = seeded(25);
    const char *name;
    for (size_t i = 0; (name = halfk_kernel_name(i)); i++) {
        if (!strstr(name, "folded_depthwise") && !strstr(name, "staged_depthwise")) continue;
        expect_ok(halfk_force_kernel(name));
        for (size_t turn = 0; turn < 200; turn++) {
            if (!sweep_takes(&random, 8)) continue;
            const size_t taps = draw_between(&random, 1, 19), channels = draw_between(&random, 1, 8);
            const halfk_shape shape = {draw_between(&random, 1, 2), draw_between(&random, 3, 6),
                                       taps + draw_size(&random, 300), channels};
            const halfk_window window = {draw_between(&random, 1, 3),
                                         taps,
                                         2,
                                         draw_between(&random, 1, 5),
                                         .pad_top = draw_below(&random, 4),
                                         .pad_left = draw_below(&random, taps + 2),
                                         .pad_right = draw_below(&random, taps + 2)};
            struct window_case spec = draw_window_options(&random, DEPTHWISE, shape, window);
            spec.multiplier = 1;
            struct problem *problem = window_problem(spec);
            expect(digest_on(problem, POOL(SHARES, 7)) == digest_on(problem, POOL(SHARES, 1)),
                   "the bits differ");
            check(problem);
        }
    }
}
