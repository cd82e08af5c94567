/* Depthwise convolution and pooling through MLAS's tables of pointers. */
#include "suite.h"
#include "window_checks.h"

#include <halfk/mlas.h>
#include <string.h>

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

TEST(each_pixel_gets_its_own_row_of_a_processors_buffers) {
    struct window_case spec = {.shape = {1, 9, 33, 21}, .window = tuned_window(0), .through_table = true};
    for (spec.processor = ADDS_AND_ACTIVATES; spec.processor < PROCESSOR_KINDS; spec.processor++)
        check(window_problem(spec));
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
