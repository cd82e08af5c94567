/* halfk_elementwise's functions over all of fp32, and its casts and integers at the ends of their ranges. */
#include "problems/elementwise.h"
#include "suite.h"

#include <float.h>
#include <stdlib.h>

static void apply(halfk_operation operation, size_t count, halfk_view a, halfk_view b, void *output,
                  halfk_type type) {
    halfk_elementwise_args args = {operation, 1, &count, a, b, .output = output, .output_type = type};
    expect_ok(halfk_elementwise(&args, NULL));
}

/* `b_stride` is 0 or 1. */
static void check_floats(halfk_operation operation, const float *a, const float *b, ptrdiff_t b_stride,
                         size_t count) {
    float *output = allocate(count, sizeof *output);
    apply(operation, count, (halfk_view){a, HALFK_F32, NULL}, (halfk_view){b, HALFK_F32, &b_stride}, output,
          HALFK_F32);
    for (size_t i = 0; i < count; i++, b += b_stride) {
#if defined(__MINGW32__) /* whose own sine and cosine, the reference, know only 66 bits of pi */
        if ((operation == HALFK_SIN || operation == HALFK_COS) && isfinite(a[i]) && fabsf(a[i]) > 0x1p24f)
            continue;
#endif
        double exact = exact_operation(operation, a[i], *b);
        bool has_sign = isnan(exact) || !signbit(exact) == !signbit(output[i]);
        expect(has_sign && contains(allowed_operation(operation, a[i], *b), output[i]),
               "operation %d of %a and %a is %a, not %a", operation, a[i], *b, output[i], exact);
    }
    free(output);
}

static const float landmarks[] = {0,
                                  -0.0f,
                                  INFINITY,
                                  -INFINITY,
                                  NAN,
                                  FLT_MAX,
                                  -FLT_MAX,
                                  FLT_MIN,
                                  0x1p-149f,
                                  -0x1p-149f,
                                  1,
                                  -1,
                                  2,
                                  -2,
                                  3,
                                  -3,
                                  0.5f,
                                  -0.5f,
                                  2.5f,
                                  -1.5f,
                                  0x1.fffffep-2f,
                                  0x1.000002p0f,
                                  0x1.fffffep22f,
                                  0x1.000002p23f,
                                  -0x1.000002p23f,
                                  0x1p22f,
                                  88.72f,
                                  88.73f,
                                  -103.9f,
                                  -104,
                                  0x1.921fb6p0f,
                                  0x1.921fb6p1f,
                                  0x1.f37c8ap95f /* the float nearest to a multiple of pi / 2 */};

TEST(each_function_keeps_its_bound_over_all_of_fp32) {
    size_t count = full_or_light(60000, 3000);
    float *arguments = allocate(count, sizeof *arguments);
    struct source random = seeded(1);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)random_bits(&random);
        memcpy(&arguments[i], &bits, sizeof bits);
        if (i % 2) arguments[i] = ldexpf((float)(int32_t)bits, -24 - (int)(i % 9)); /* where they bend */
    }
    memcpy(arguments, landmarks, sizeof landmarks);
    check_floats(HALFK_ELU, arguments, &(float){1.5f}, 0, count);
    for (halfk_operation operation = HALFK_NEGATE; operation <= HALFK_ATAN; operation++)
        check_floats(operation, arguments, &(float){0}, 0, count);
    free(arguments);
}

TEST(powers_and_comparisons_have_the_special_values_of_c) {
    enum { COUNT = COUNT_OF(landmarks) };
    static const halfk_operation operations[] = {HALFK_POWER, HALFK_EQUAL, HALFK_NOT_EQUAL, HALFK_LESS,
                                                 HALFK_LESS_OR_EQUAL};
    for (size_t i = 0; i < COUNT * COUNT_OF(operations); i++) {
        float repeated[COUNT];
        for (size_t j = 0; j < COUNT; j++) repeated[j] = landmarks[i % COUNT];
        for (ptrdiff_t stride = 0; stride < 2; stride++)
            check_floats(operations[i / COUNT], landmarks, repeated, stride, COUNT);
    }
}

TEST(a_power_keeps_its_bound_up_to_overflow) {
    enum { COUNT = 4000 };
    float bases[COUNT], exponents[COUNT];
    struct source random = seeded(2);
    for (size_t i = 0; i < COUNT; i++) {
        uint32_t bits = i % 2 ? (uint32_t)draw_between(&random, 1, 0x7F7FFFFF) : 0x3F7FF001 + 2 * (uint32_t)i;
        memcpy(&bases[i], &bits, sizeof bits);
        exponents[i] = ((float)draw_below(&random, 2000) / 10 - 108) / logf(bases[i]);
    }
    check_floats(HALFK_POWER, bases, exponents, 1, COUNT);
}

TEST(a_power_that_fp32_can_hold_is_exact) {
    const float bases[] = {10, -3, 7, 81, 2, 0.25f}, exponents[] = {7, 15, 8, 0.25f, -149, -1.5f};
    const float expected[] = {1e7f, -14348907, 5764801, 3, 0x1p-149f, 8};
    float output[COUNT_OF(bases)];
    apply(HALFK_POWER, COUNT_OF(bases), (halfk_view){bases, HALFK_F32, NULL},
          (halfk_view){exponents, HALFK_F32, NULL}, output, HALFK_F32);
    for (size_t i = 0; i < COUNT_OF(bases); i++)
        expect(output[i] == expected[i], "power %zu is %.9g", i, output[i]);
}

static void expect_integers(halfk_operation operation, halfk_view a, halfk_view b,
                            const int64_t expected[4]) {
    int64_t output[4];
    apply(operation, 4, a, b, output, HALFK_I64);
    for (size_t i = 0; i < 4; i++)
        expect(output[i] == expected[i], "operation %d gives %lld at %zu", operation, (long long)output[i],
               i);
}

TEST(integers_keep_all_64_bits_and_wrap) {
    const int64_t big = ((int64_t)1 << 60) + 1;
    halfk_view a = {(int64_t[]){big, INT64_MIN, INT64_MAX, -7}, HALFK_I64, NULL};
    halfk_view b = {(int64_t[]){big - 1, -1, 0, 2}, HALFK_I64, NULL};
    expect_integers(HALFK_ADD, a, b, (int64_t[]){2 * big - 1, INT64_MAX, INT64_MAX, -5});
    expect_integers(HALFK_DIVIDE, a, b, (int64_t[]){1, INT64_MIN, 0, -3});
    expect_integers(HALFK_LESS_OR_EQUAL, a, b, (int64_t[]){0, 1, 0, 1});
    expect_integers(HALFK_ABSOLUTE, a, b, (int64_t[]){big, INT64_MIN, INT64_MAX, 7});
    expect_integers(HALFK_COPY, (halfk_view){(uint8_t[]){0, 1, 2, 255}, HALFK_BOOL, NULL}, b,
                    (int64_t[]){0, 1, 1, 1});
}

TEST(a_float_becomes_an_integer_by_truncating_and_saturating) {
    halfk_view floats = {(float[]){0x1p63f, -INFINITY, NAN, -2.9f}, HALFK_F32, NULL};
    expect_integers(HALFK_COPY, floats, floats, (int64_t[]){INT64_MAX, INT64_MIN, 0, -2});
}

TEST(bf16_is_rounded_to_nearest_even_and_keeps_nan) {
    const uint32_t floats[] = {0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF,
                               0x7F800001, 0xFFFFFFFF, 0x00018000};
    const uint16_t expected[] = {0x3F80, 0x3F82, 0x3F81, 0x7F80, 0x7FC0, 0xFFFF, 0x0002};
    uint16_t output[COUNT_OF(floats)];
    apply(HALFK_COPY, COUNT_OF(floats), (halfk_view){floats, HALFK_F32, NULL}, (halfk_view){0}, output,
          HALFK_BF16);
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        expect(output[i] == expected[i], "%zu is %#x", i, output[i]);
}
