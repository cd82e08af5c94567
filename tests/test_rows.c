#include "problems/rows.h"
#include "suite.h"

#include <string.h>

static void expect_halves(const halfk_f16 *halves, const double *expected, size_t count) {
    for (size_t i = 0; i < count; i++)
        expect(half_value(halves[i]) == half_value(nearest_half(expected[i])), "element %zu is %g, not %g", i,
               half_value(halves[i]), expected[i]);
}

TEST(softmax_of_4096_zeros_is_uniform) {
    halfk_f16 row[4096] = {0};
    expect_ok(halfk_softmax(&(halfk_softmax_args){1, COUNT_OF(row), row, .output = row}, NULL));
    for (size_t i = 0; i < COUNT_OF(row); i++) expect_halves(&row[i], (double[]){0x1p-12}, 1);
}

TEST(softmax_of_a_row_that_is_all_masked_is_zeros) {
    const halfk_f16 masked[] = {HALF_SIGN | HALF_INFINITY, HALF_SIGN | HALF_INFINITY};
    halfk_f16 output[2];
    expect_ok(halfk_softmax(&(halfk_softmax_args){1, 2, masked, .output = output}, NULL));
    expect_halves(output, (double[]){0, 0}, 2);
    expect_ok(halfk_softmax(&(halfk_softmax_args){1, 2, masked, .log = true, .output = output}, NULL));
    expect_halves(output, (double[]){-INFINITY, -INFINITY}, 2);
}

TEST(a_masked_row_is_nan_on_request) {
    for (size_t log = 0; log < 2; log++) {
        float rows[] = {-INFINITY, -INFINITY, -INFINITY, 3};
        halfk_softmax_args args = {2, 2, rows, .log = log, .output = rows, .masked_rows_are_nan = true};
        args.input_type = args.output_type = HALFK_F32;
        expect_ok(halfk_softmax(&args, NULL));
        expect(isnan(rows[0]) && isnan(rows[1]), "the masked row is %g, %g", rows[0], rows[1]);
        expect(rows[2] == (log ? -INFINITY : 0) && rows[3] == (log ? 0 : 1), "the other is %g, %g", rows[2],
               rows[3]);
    }
}

TEST(small_fp32_probabilities_keep_their_digits) {
    enum { COLUMNS = 104 };
    float row[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) row[i] = 7 - (float)i;
    halfk_softmax_args args = {1, COLUMNS, row, .output = row};
    args.input_type = args.output_type = HALFK_F32;
    expect_ok(halfk_softmax(&args, NULL));
    for (size_t i = 0; i < COLUMNS; i++) {
        double exact = exp(-(double)i) * (1 - exp(-1));
        expect(row[i] > 0 && fabs(row[i] - exact) <= 0x1p-21 * exact + 0x1p-149, "%zu is %g, not %g", i,
               row[i], exact);
    }
}

TEST(one_nan_or_infinity_makes_a_softmax_row_nan) {
    static const halfk_f16 spoilers[] = {HALF_NAN, HALF_SIGN | HALF_NAN, HALF_INFINITY};
    halfk_f16 row[83];
    for (size_t i = 0; i < COUNT_OF(row) * 12; i += full_or_light(1, 7)) {
        for (size_t j = 0; j < COUNT_OF(row); j++) row[j] = i % 2 ? HALF_ONE : HALF_SIGN | HALF_INFINITY;
        row[i / 12] = spoilers[i % 3];
        expect_ok(halfk_softmax(&(halfk_softmax_args){1, COUNT_OF(row), row, .log = i % 4 < 2, .output = row},
                                NULL));
        for (size_t j = 0; j < COUNT_OF(row); j++)
            expect(isnan(half_value(row[j])), "case %zu has %#x at %zu", i, row[j], j);
    }
}

TEST(norms_do_not_square_in_fp16) {
    halfk_f16 row[] = {nearest_half(300), nearest_half(400)};
    expect_ok(halfk_rms_norm(&(halfk_norm_args){1, 2, row, .output = row}, NULL));
    expect_halves(row, (double[]){0.8486, 1.132}, 2);
    row[0] = nearest_half(300);
    row[1] = nearest_half(-300);
    expect_ok(halfk_layer_norm(&(halfk_norm_args){1, 2, row, .output = row}, NULL));
    expect_halves(row, (double[]){1, -1}, 2);
}

/* The longest rows are past what softmax keeps in scratch. */
TEST(long_hostile_rows_keep_their_bounds) {
    for (enum hostility hostility = FRIENDLY; hostility < HOSTILITIES; hostility++) {
        bool longest = hostility == FRIENDLY || (!light_run && hostility == FAR_FROM_ZERO);
        size_t columns = longest ? (1 << 18) + 3 : 20011;
        for (halfk_type type = HALFK_F16; type <= HALFK_F32; type++) {
            struct rows_case shape = {1, columns, hostility, .in_place = true, .input_type = type};
            check(softmax_problem((struct softmax_case){shape, .log = hostility == WIDELY_SPREAD}));
            check(norm_problem(
                (struct norm_case){shape, .residual = hostility == CONSTANT, .epsilon = 1e-12f}));
        }
    }
}

TEST(an_interleaved_rotation_pairs_neighbours) {
    halfk_f16 row[] = {HALF_ONE, 0, 0, HALF_ONE};
    const float cosines[] = {0, 1}, sines[] = {1, 0};
    halfk_rope_args args = {1,
                            1,
                            4,
                            .interleaved = true,
                            .input = row,
                            .cosines = cosines,
                            .sines = sines,
                            .table_type = HALFK_F32,
                            .table_rows = 1,
                            .output = row};
    expect_ok(halfk_rope(&args, NULL));
    expect_halves(row, (double[]){0, 1, 0, 1}, 4);

    args.positions = (int64_t[]){-1};
    expect_refusal(halfk_rope(&args, NULL), HALFK_INVALID_ARGUMENT, "halfk_rope", "positions[0]", "-1");
    args.head_size = 3;
    expect_refusal(halfk_rope(&args, NULL), HALFK_INVALID_ARGUMENT, "halfk_rope", "head_size", "3");
    expect_halves(row, (double[]){0, 1, 0, 1}, 4);
}

static void transform(size_t operation, const halfk_f16 *input, size_t rows, size_t columns,
                      halfk_f16 *output) {
    halfk_norm_args norm = {rows, columns, input, .output = output};
    halfk_softmax_args softmax = {rows, columns, input, .log = operation == 1, .output = output};
    if (operation < 2)
        expect_ok(halfk_softmax(&softmax, NULL));
    else
        expect_ok((operation == 2 ? halfk_layer_norm : halfk_rms_norm)(&norm, NULL));
}

TEST(a_rows_bits_do_not_depend_on_the_other_rows) {
    enum { ROWS = 37, COLUMNS = 75 };
    halfk_f16 input[ROWS * COLUMNS], together[ROWS * COLUMNS], alone[COLUMNS];
    struct source random = seeded(2);
    for (size_t i = 0; i < COUNT_OF(input); i++) input[i] = (halfk_f16)(random_bits(&random) & 0xC7FF);
    for (size_t operation = 0; operation < 4; operation++) {
        transform(operation, input, ROWS, COLUMNS, together);
        for (size_t row = 0; row < ROWS; row++) {
            transform(operation, input + row * COLUMNS, 1, COLUMNS, alone);
            expect(memcmp(alone, together + row * COLUMNS, sizeof alone) == 0,
                   "operation %zu differs in row %zu", operation, row);
        }
    }
}

TEST(null_arguments_of_the_row_operations_are_refused) {
    expect_refusal(halfk_softmax(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_softmax", "args", "NULL");
    expect_refusal(halfk_layer_norm(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_layer_norm", "args", "NULL");
    expect_refusal(halfk_rms_norm(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_rms_norm", "args", "NULL");
    expect_refusal(halfk_rope(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_rope", "args", "NULL");
}
