/* Which products go to Arm's matrix instructions. The other suites check what they compute. */
#include "runtime/target.h"
#include "suite.h"

#include <halfk/testing.h>
#include <stdlib.h>
#include <string.h>

static void need_kernel(const char *name) {
    for (size_t i = 0; halfk_kernel_name(i); i++)
        if (strcmp(halfk_kernel_name(i), name) == 0) return;
    skip_test("this CPU, or this build, lacks the instructions");
}

struct product {
    size_t m;
    halfk_precision precision;
    halfk_type a_type, b_type;
    bool is_packed;
};

static const char *kernel_for(struct product p) {
    enum { SIDE = 128 };
    static float floats[SIDE * SIDE], c[SIDE * SIDE];
    static halfk_f16 halves[SIDE * SIDE];
    for (size_t i = 0; i < COUNT_OF(floats); i++) floats[i] = 1, halves[i] = halfk_to_f16(1);
    halfk_matrix b = {p.b_type == HALFK_F32 ? (void *)floats : halves, .type = p.b_type};
    void *packed = allocate(halfk_packed_b_size_for(p.precision, SIDE, SIDE), 1);
    expect_ok(halfk_pack_b_for(p.precision, SIDE, SIDE, b, packed));
    if (p.is_packed) b = (halfk_matrix){packed, .layout = HALFK_PACKED};
    const char *name = halfk_gemm_kernel(
        &(halfk_gemm_args){p.m, SIDE, SIDE, {floats, .type = p.a_type}, b, c, .precision = p.precision});
    free(packed);
    expect(name, "the call was refused: %s", halfk_last_error());
    return name;
}

static void expect_kernel(const char *expected, struct product p) {
    const char *name = kernel_for(p);
    expect(strcmp(name, expected) == 0, "%s was taken, not %s", name, expected);
}

static void expect_plain_neon(struct product p) {
    const char *name = kernel_for(p);
    expect(!strstr(name, ".sme") && !strstr(name, ".i8mm"), "%s was taken", name);
}

TEST(sme_takes_large_products_of_every_type_unless_they_are_strict) {
    need_kernel("outer_gemm.sme");
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        expect_kernel("outer_gemm.sme",
                      (struct product){128, HALFK_ACCURATE, HALFK_F32, HALFK_F32, is_packed});
        expect_kernel("outer_gemm.sme",
                      (struct product){128, HALFK_NORMWISE, HALFK_F16, HALFK_F16, is_packed});
        expect_kernel("scaled_outer_gemm.sme",
                      (struct product){128, HALFK_NORMWISE, HALFK_F32, HALFK_F16, is_packed});
        expect_kernel(is_packed ? "scaled_outer_gemm.sme" : "float_outer_gemm.sme",
                      (struct product){128, HALFK_NORMWISE, HALFK_F32, HALFK_F32, is_packed});
        expect_plain_neon((struct product){128, HALFK_STRICT, HALFK_F16, HALFK_F16, is_packed});
    }
}

TEST(sme_leaves_a_few_rows_to_neon) {
    need_kernel("outer_gemm.sme");
    expect_plain_neon((struct product){4, HALFK_ACCURATE, HALFK_F16, HALFK_F16, true});
    expect_plain_neon((struct product){4, HALFK_NORMWISE, HALFK_F32, HALFK_F32, true});
}

/* The kernel clears halfk_awaited_kernel when it runs. Left forced, it would change the plan. */
static void await_kernel(const char *name) {
    expect_ok(halfk_force_kernel(name));
    const void *kernel = halfk_awaited_kernel;
    expect_ok(halfk_force_kernel(NULL));
    halfk_awaited_kernel = kernel;
}

static void expect_layer_to_run(const char *kernel, size_t side) {
    need_kernel(kernel);
    enum { PIXELS = 4, CHANNELS = 64 };
    const size_t weights = side * side * CHANNELS * CHANNELS;
    float *values = allocate(weights + PIXELS * PIXELS * CHANNELS, sizeof(float));
    for (size_t i = 0; i < weights; i++) values[i] = 1;
    halfk_conv *conv;
    expect_ok(halfk_conv_create(
        &(halfk_conv_source){CHANNELS, CHANNELS, .window = {.height = side, .width = side}, .filter = values,
                             .filter_type = HALFK_F32, .precision = HALFK_NORMWISE},
        &conv));
    await_kernel(kernel);
    expect_ok(halfk_convolve(&(halfk_conv_args){conv,
                                                values,
                                                {1, PIXELS, PIXELS, CHANNELS},
                                                .output = values + weights,
                                                .input_type = HALFK_F32,
                                                .output_type = HALFK_F32},
                             NULL));
    expect(!halfk_awaited_kernel, "%s did not run, with a side of %zu", kernel, side);
    halfk_conv_destroy(conv);
    free(values);
}

TEST(convolutions_take_sme_or_else_digits) {
    const char *kernel = "scaled_outer_gemm.sme";
    if (!has_features(halfk_target().features, NEEDS_sme)) kernel = "digit_gemm.i8mm";
    if (strstr(kernel, "i8mm") && halfk_target().tuning->half_rate_i8mm) skip_test("digits would not gain");
    for (size_t side = 1; side <= 3; side++) expect_layer_to_run(kernel, side);
}

static bool attention_runs(const char *kernel, size_t queries, halfk_precision precision) {
    enum { KEYS = 64, SIZE = 64 };
    static halfk_f16 zeros[KEYS * SIZE], output[KEYS * SIZE];
    const halfk_view view = {.data = zeros};
    await_kernel(kernel);
    expect_ok(halfk_attention(&(halfk_attention_args){1, 1, 1, queries, KEYS, SIZE, SIZE, view, view, view,
                                                      .precision = precision, .output = output},
                              NULL));
    return !halfk_awaited_kernel;
}

TEST(attention_takes_sme_for_many_queries) {
    need_kernel("outer_attention.sme");
    expect(attention_runs("outer_attention.sme", 64, HALFK_ACCURATE), "it was not taken");
    expect(!attention_runs("outer_attention.sme", 4, HALFK_ACCURATE), "it was taken for a few");
}

TEST(attention_takes_digits_where_they_gain) {
    expect_ok(halfk_mask_features("sme"));
    need_kernel("digit_attention.i8mm");
    const bool gains = !halfk_target().tuning->half_rate_i8mm;
    expect(attention_runs("digit_attention.i8mm", 64, HALFK_NORMWISE) == gains, "the choice is wrong");
    expect(!attention_runs("digit_attention.i8mm", 64, HALFK_ACCURATE),
           "they were taken in accurate precision");
}

TEST(digits_take_a_packed_b_at_any_m_and_another_only_with_many_rows) {
    expect_ok(halfk_mask_features("sme"));
    need_kernel("digit_gemm.i8mm");
    const struct product large = {128, HALFK_NORMWISE, HALFK_F32, HALFK_F32, false};
    if (halfk_target().tuning->half_rate_i8mm) {
        expect_plain_neon(large);
        return;
    }
    expect_kernel("digit_gemm.i8mm", large);
    expect_kernel("digit_gemm.i8mm", (struct product){1, HALFK_NORMWISE, HALFK_F32, HALFK_F32, true});
    expect_plain_neon((struct product){4, HALFK_NORMWISE, HALFK_F32, HALFK_F32, false});
    expect_plain_neon((struct product){128, HALFK_ACCURATE, HALFK_F16, HALFK_F16, true});
}
