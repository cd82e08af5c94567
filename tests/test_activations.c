#include "problems/gemm.h"
#include "problems/sparse.h"
#include "problems/window.h"
#include "suite.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static const halfk_activation activations[] = {
    {HALFK_IDENTITY, 0, 0},
    {HALFK_RELU, 0, 0},
    {HALFK_LEAKY_RELU, 0.01f, 0},
    {HALFK_LEAKY_RELU, 0, 0},
    {HALFK_LEAKY_RELU, -0.5f, 0},
    {HALFK_LEAKY_RELU, 3, 0},
    {HALFK_TANH, 0, 0},
    {HALFK_SIGMOID, 0, 0},
    {HALFK_CLIP, 0, 6},
    {HALFK_CLIP, 0, 0},
    {HALFK_CLIP, -INFINITY, INFINITY},
    {HALFK_HARD_SIGMOID, 0.2f, 0.5f},
    {HALFK_HARD_SIGMOID, -3, 0.25f},
    {HALFK_HARD_SIGMOID, 0, 0.75f},
    {HALFK_HARD_SWISH, 0, 0},
    {HALFK_GELU, 0, 0},
    {HALFK_SILU, 0, 0},
    {HALFK_GELU_TANH, 0, 0},
};

/* An fp32 bias and k = 0 show the activation alone, with no rounding on either side of it. */
static void check_activations_at(const float *inputs, size_t count) {
    struct tensor outputs = matrix_of("output", HALFK_F32, 1, count);
    tensor_map(&outputs, BEFORE_GUARD);
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        halfk_activation activation = activations[i];
        halfk_gemm_args args = {.m = 1, .n = count, .c = outputs.data, .c_type = HALFK_F32};
        args.bias = inputs;
        args.bias_type = HALFK_F32;
        args.activation = activation;
        expect_ok(halfk_gemm(&args, NULL));
        for (size_t j = 0; j < count; j++) {
            struct interval allowed = rounded(activated(exactly(inputs[j]), activation), HALFK_F32);
            expect(contains(allowed, tensor_get(&outputs, 0, j)),
                   "activation %d (%g, %g) of %.9g is %.9g, outside [%.9g, %.9g]", activation.kind,
                   activation.alpha, activation.beta, inputs[j], tensor_get(&outputs, 0, j), allowed.low,
                   allowed.high);
        }
    }
    tensor_unmap(&outputs);
}

TEST(activations_keep_their_bound_at_every_half) {
    size_t step = full_or_light(1, 31), count = 65536 / step;
    float *inputs = allocate(count, sizeof *inputs);
    for (size_t i = 0; i < count; i++) inputs[i] = (float)half_value((halfk_f16)(i * step));
    check_activations_at(inputs, count);
    free(inputs);
}

TEST(activations_keep_their_bound_at_floats_of_every_magnitude) {
    struct source random = seeded(1);
    size_t count = full_or_light(32768, 1024);
    float *inputs = allocate(count, sizeof *inputs);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)i << 23 | (uint32_t)draw_below(&random, 1 << 23);
        memcpy(&inputs[i], &bits, sizeof bits);
    }
    check_activations_at(inputs, count);
    free(inputs);
}

TEST(activations_keep_nan_and_give_their_limits) {
    /* Past 88.7 and 104, exp overflows and underflows in fp32. */
    static const float inputs[] = {INFINITY, -INFINITY, NAN,   -NAN,   FLT_MAX, -FLT_MAX, FLT_MIN, -FLT_MIN,
                                   88.8f,    -88.8f,    104.f, -104.f, 2e19f,   -2e19f,   0.0f,    -0.0f};
    check_activations_at(inputs, COUNT_OF(inputs));
}

TEST(every_operation_applies_every_activation) {
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        halfk_activation activation = activations[i];
        struct setting setting = {.seed = (uint32_t)i, .data = NOT_FINITE};
        struct gemm_case gemm = {
            .m = 2 + i % 2 * 31, .n = 33, .k = 32, .activation = activation, .setting = setting};
        check(gemm_problem(gemm));
        gemm.processor = i % 2 ? ADDS_AND_ACTIVATES : WIDENS;
        check(mlas_gemm_problem(gemm, 1));

        struct window_case depthwise = {
            .shape = {1, 3, 9, 19}, .window = square_window(3, 1), .setting = setting};
        depthwise.activation = activation;
        check(window_problem(depthwise));
        depthwise.through_table = true;
        depthwise.processor = ACTIVATES;
        check(window_problem(depthwise));

        struct sparse_case matvec = {.rows = 70, .columns = 200, .block_height = 4, .block_width = 4};
        matvec.blocks_per_row = 3;
        matvec.activation = activation;
        matvec.setting = setting;
        check(sparse_problem(matvec));
    }
}
