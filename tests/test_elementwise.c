#include "problems/elementwise.h"
#include "suite.h"

#include <fenv.h>
#include <string.h>

TEST(a_stride_of_zero_broadcasts_and_one_on_a_length_of_one_is_ignored) {
    const float a[] = {1, 2, 3}, b[] = {10, 20}, expected[] = {11, 12, 13, 21, 22, 23};
    float output[6];
    halfk_elementwise_args args = {HALFK_ADD, 3, (size_t[]){2, 1, 3}, .output = output,
                                   .output_type = HALFK_F32};
    args.a = (halfk_view){a, HALFK_F32, (ptrdiff_t[]){0, 3, 1}};
    args.b = (halfk_view){b, HALFK_F32, (ptrdiff_t[]){1, -77, 0}};
    args.output_strides = (ptrdiff_t[]){3, 0, 1};
    expect_ok(halfk_elementwise(&args, NULL));
    for (size_t i = 0; i < COUNT_OF(output); i++)
        expect(output[i] == expected[i], "output %zu is %g", i, output[i]);
}

TEST(every_small_transpose_is_right) {
    static const size_t sizes[] = {2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 70, 131};
    struct source random = seeded(1);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes) * COUNT_OF(sizes); i++) {
        if (!sweep_takes(&random, 6)) continue;
        halfk_type type = i % 2 ? HALFK_F32 : HALFK_F16;
        struct shape shape = {2, {sizes[i / 2 % COUNT_OF(sizes)], sizes[i / 2 / COUNT_OF(sizes)]}};
        check(elementwise_problem((struct elementwise_case){HALFK_COPY, shape, .a.order = "10",
                                                            .a_type = type, .output_type = type}));
    }
}

TEST(short_rows_take_a_broadcast_row_and_a_broadcast_column) {
    for (size_t columns = 1; columns <= 66; columns += full_or_light(1, 9)) {
        struct shape shape = {3, {2, 5000 / columns, columns}};
        check(elementwise_problem(
            (struct elementwise_case){HALFK_SUBTRACT, shape, .a.broadcast = 2, .b.broadcast = 4}));
    }
}

TEST(a_copy_keeps_every_bit) {
    enum { SIDE = 32 };
    halfk_f16 input[SIDE * SIDE], output[SIDE * SIDE];
    for (size_t i = 0; i < COUNT_OF(input); i++) input[i] = (halfk_f16)(HALF_INFINITY + i);
    halfk_elementwise_args args = {
        HALFK_COPY, 2, (size_t[]){SIDE, SIDE}, {input, HALFK_F16, (ptrdiff_t[]){1, SIDE}}, .output = output};
    expect_ok(halfk_elementwise(&args, NULL));
    for (size_t i = 0; i < COUNT_OF(input); i++)
        expect(output[i] == input[i % SIDE * SIDE + i / SIDE], "output %zu is %#x", i, output[i]);
}

TEST(spare_lanes_raise_no_flag) {
    const halfk_f16 ones[] = {HALF_ONE, HALF_ONE, HALF_ONE};
    halfk_f16 output[3];
    halfk_elementwise_args args = {HALFK_DIVIDE,    1, (size_t[]){3}, .a.data = ones, .b.data = ones,
                                   .output = output};
    feclearexcept(FE_ALL_EXCEPT);
    expect_ok(halfk_elementwise(&args, NULL));
    expect(!fetestexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO), "1 / 1 raised a flag");
    expect(memcmp(output, ones, sizeof ones) == 0, "1 / 1 is %#x", output[0]);
}

TEST(an_output_that_overlaps_is_refused) {
    float input[4] = {0}, output[4];
    halfk_elementwise_args args = {
        HALFK_COPY, 2, (size_t[]){2, 2}, {input, HALFK_F32, NULL}, .output = output};
    args.output_strides = (ptrdiff_t[]){1, 1};
    expect_refusal(halfk_elementwise(&args, NULL), HALFK_INVALID_ARGUMENT, "halfk_elementwise",
                   "output_strides", "1");
    args.output = input;
    args.output_strides = NULL;
    expect_refusal(halfk_elementwise(&args, NULL), HALFK_INVALID_ARGUMENT, "halfk_elementwise", "a.type",
                   "1");
    args.output_type = HALFK_F32;
    args.a.strides = (ptrdiff_t[]){1, 2};
    expect_refusal(halfk_elementwise(&args, NULL), HALFK_INVALID_ARGUMENT, "halfk_elementwise", "a.strides",
                   "1");
    expect_refusal(halfk_elementwise(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_elementwise", "args",
                   "NULL");
}
