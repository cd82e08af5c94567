/* What only pooling has. */
#include "suite.h"
#include "window_checks.h"

#include <halfk/mlas.h>
#include <stdlib.h>
#include <string.h>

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

/* Each method meets the padding, pairs of rows and the ends of vectors in its own way. */
TEST(every_method_pools_to_the_same_bits_in_any_shares) {
    static const size_t channels[] = {1, 2, 3, 5, 7, 8, 12, 16, 33, 64, 79, 150, 300};
    struct source random = seeded(24);
    for (size_t i = 0; i < 600; i++) {
        if (!sweep_takes(&random, 8)) continue;
        halfk_shape shape = {1, draw_size(&random, 24), draw_size(&random, 60), DRAW_FROM(&random, channels)};
        if (shape.channels > 33) shape.width = shape.width / 3 + 1;
        const halfk_window window = draw_window(&random, shape);
        struct problem *problem =
            window_problem(draw_window_options(&random, i % 2 ? MAX_POOL : AVERAGE_POOL, shape, window));
        expect(digest_on(problem, POOL(SHARES, 5)) == digest_on(problem, POOL(SHARES, 1)), "the bits differ");
        check(problem);
    }
}
