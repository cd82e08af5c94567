#include "problems/gemm.h"
#include "problems/sparse.h"
#include "problems/window.h"
#include "suite.h"

#include <fenv.h>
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
    {HALFK_HARD_SIGMOID, 7.3f, -1000.1f},
    {HALFK_HARD_SIGMOID, -0.37f, 2e4f},
    {HALFK_HARD_SIGMOID, 1e-40f, 0.5f},
    {HALFK_HARD_SWISH, 0, 0},
    {HALFK_GELU, 0, 0},
    {HALFK_SILU, 0, 0},
    {HALFK_GELU_TANH, 0, 0},
};

/* An fp32 bias and k = 0 show the activation alone, with no rounding on either side of it. */
static void apply(halfk_activation activation, const float *inputs, size_t count, float *outputs) {
    halfk_gemm_args args = {.m = 1, .n = count, .c = outputs, .c_type = HALFK_F32};
    args.bias = inputs;
    args.bias_type = HALFK_F32;
    args.activation = activation;
    expect_ok(halfk_gemm(&args, NULL));
}

static void check_activations_at(const float *inputs, size_t count) {
    struct tensor outputs = matrix_of("output", HALFK_F32, 1, count);
    tensor_map(&outputs, BEFORE_GUARD);
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        halfk_activation activation = activations[i];
        apply(activation, inputs, count, outputs.data);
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

TEST(a_hard_sigmoid_keeps_its_bound_where_its_terms_cancel) {
    float inputs[1024];
    for (size_t i = 0; i < COUNT_OF(inputs); i++) inputs[i] = 136.99f + (float)i * 0.00015f;
    check_activations_at(inputs, COUNT_OF(inputs));
}

TEST(a_finite_activation_raises_neither_overflow_nor_invalid) {
    static const float magnitudes[] = {0, 1e-30f, 1, 9, 88.8f, 200, 5000, 65504, 2e19f, FLT_MAX, INFINITY};
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        for (size_t j = 0; j < 2 * COUNT_OF(magnitudes); j++) {
            float input = j % 2 ? -magnitudes[j / 2] : magnitudes[j / 2], output;
            feclearexcept(FE_ALL_EXCEPT);
            apply(activations[i], &input, 1, &output);
            int raised = fetestexcept(FE_OVERFLOW | FE_INVALID);
            expect(!raised || !isfinite(output), "activation %d (%g, %g) of %g raised the flags %#x",
                   activations[i].kind, activations[i].alpha, activations[i].beta, input, raised);
        }
    }
}

/* Arithmetic on subnormals is many times slower, and the underflow flag shows it without a clock. */
TEST(the_tail_of_an_activation_meets_no_subnormal) {
    static const halfk_activation_kind kinds[] = {HALFK_TANH, HALFK_SIGMOID, HALFK_GELU, HALFK_SILU,
                                                  HALFK_GELU_TANH};
    float inputs[2048], outputs[COUNT_OF(inputs)];
    for (size_t i = 0; i < COUNT_OF(inputs); i++) inputs[i] = (float)i * 0.125f - 128;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        feclearexcept(FE_ALL_EXCEPT);
        apply((halfk_activation){kinds[i], 0, 0}, inputs, COUNT_OF(inputs), outputs);
        expect(!fetestexcept(FE_UNDERFLOW), "activation %d underflowed", kinds[i]);
    }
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
