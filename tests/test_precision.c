/* The precisions on data chosen to hurt floating point, at sizes where the matrix unit's split is used. */
#include "problems/gemm.h"
#include "suite.h"

#include <stdlib.h>
#include <string.h>

static void check_precisions(struct gemm_case spec, halfk_precision last) {
    struct source random = seeded(spec.setting.seed);
    spec.c_type = HALFK_F32; /* so that rounding hides nothing */
    for (spec.precision = 0; spec.precision <= last; spec.precision++)
        for (enum b_form form = 0; form < B_FORMS; form++)
            if (!light_run || form == (spec.setting.seed + spec.precision) % B_FORMS)
                check_on(gemm_problem(with_b_form(spec, form)), draw_pool(&random));
}

/* A short k leaves the split's share of the bound nearly no room. */
static void check_data(enum data a, enum data b, halfk_precision last) {
    for (size_t k = 32; k <= 200; k += 168)
        check_precisions(
            (struct gemm_case){.m = 65, .n = 66, .k = k, .setting = {.seed = a + b, .data = a, .weights = b}},
            last);
}

TEST(values_between_two_bf16s_keep_the_bound) { check_data(BETWEEN_BF16, BETWEEN_BF16, HALFK_FAST); }

TEST(values_of_every_magnitude_keep_the_bound) { check_data(FULL_RANGE, FULL_RANGE, HALFK_STRICT); }

TEST(subnormals_keep_the_bound) {
    check_data(SUBNORMAL, ORDINARY, HALFK_FAST);
    check_data(ORDINARY, SUBNORMAL, HALFK_FAST);
    check_data(SUBNORMAL, SUBNORMAL, HALFK_FAST);
}

/* Each odd term is nearly the negative of the one before it. B must be square, to serve in either layout. */
static void pair_terms_to_cancel(const struct tensor *a, const struct tensor *b) {
    for (size_t row = 0; row < a->rows; row++)
        for (size_t i = 1; i < a->columns; i += 2) tensor_set(a, row, i, -1.001 * tensor_get(a, row, i - 1));
    for (size_t row = 0; row < b->rows; row++)
        for (size_t column = 0; column < b->columns; column++)
            tensor_set(b, row, column, tensor_get(b, row - row % 2, column - column % 2));
}

TEST(cancelling_terms_keep_the_bound) {
    check_precisions((struct gemm_case){.m = 64, .n = 96, .k = 96, .edit_operands = pair_terms_to_cancel},
                     HALFK_FAST);
}

static void fill_with_finite_halves(const struct tensor *tensor) {
    for (size_t i = 0; i < tensor->rows * tensor->columns; i++)
        ((halfk_f16 *)tensor->data)[i] = (halfk_f16)(i / 2 | (i % 2 ? HALF_SIGN : 0));
}

static void make_identity(const struct tensor *tensor) {
    for (size_t i = 0; i < tensor->rows; i++) tensor_set(tensor, i, i, 1);
}

static void halves_by_identity(const struct tensor *a, const struct tensor *b) {
    fill_with_finite_halves(a);
    make_identity(b);
}

static void identity_by_halves(const struct tensor *a, const struct tensor *b) { halves_by_identity(b, a); }

TEST(every_finite_half_times_one_is_itself) {
    enum { SIDE = 64, LENGTH = 2 * HALF_INFINITY / SIDE };
    struct gemm_case spec = {.k = SIDE, .exact = true, .setting = {.data = ZEROS, .weights = ZEROS}};
    for (int halves_in_a = 0; halves_in_a < 2; halves_in_a++) {
        spec.m = halves_in_a ? LENGTH : SIDE;
        spec.n = halves_in_a ? SIDE : LENGTH;
        spec.edit_operands = halves_in_a ? halves_by_identity : identity_by_halves;
        check(gemm_problem(spec));
    }
}

/* In first, inner and last tiles, and at both ends of k. The reference says which outputs each reaches. */
static void plant_non_finite_values(const struct tensor *a, const struct tensor *b) {
    tensor_set(a, 0, 0, INFINITY);
    tensor_set(a, a->rows / 2, a->columns - 1, NAN);
    tensor_set(a, a->rows - 1, a->columns / 2, -INFINITY);
    tensor_set(b, 1, 1, NAN);
    tensor_set(b, b->rows / 2, b->columns - 1, -INFINITY);
    tensor_set(b, b->rows - 1, b->columns / 2, INFINITY);
    tensor_set(b, 0, 0, 0); /* meets an infinity */
}

TEST(infinity_and_nan_reach_only_their_own_outputs) {
    static const size_t shapes[][3] = {{3, 40, 40}, {14, 35, 33}, {70, 70, 40}, {33, 34, 1100}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct gemm_case spec = {
            .m = shapes[i][0], .n = shapes[i][1], .k = shapes[i][2], .setting.seed = (uint32_t)i};
        spec.edit_operands = plant_non_finite_values;
        check_precisions(spec, HALFK_STRICT);
    }
}

TEST(rows_with_infinity_do_not_make_results_depend_on_the_pool) {
    struct gemm_case spec = {.m = 200, .n = full_or_light(520, 200), .k = 260, .c_type = HALFK_F32};
    spec.edit_operands = plant_non_finite_values;
    struct problem *problem = gemm_problem(spec);
    uint64_t alone = digest_on(problem, ALONE);
    expect_right_outputs(problem);
    for (size_t threads = full_or_light(2, 8); threads <= 8; threads++)
        expect(digest_on(problem, POOL(SHARES, threads)) == alone, "the bits changed");
    problem_destroy(problem);
}

TEST(a_strict_row_has_the_same_bits_alone_as_among_others_if_b_is_packed) {
    enum { M = 64, MOST_N = 70, MOST_K = 1100 };
    static const size_t shapes[][2] = {{MOST_N, 37}, {35, MOST_K}, {3, 3},    {1, 300},
                                       {5, MOST_K},  {12, 8},      {18, 100}, {33, 110},
                                       {16, 300},    {48, 600},    {24, 60},  {2, 12}};
    static halfk_f16 values[MOST_N * MOST_K];
    static float together[M * MOST_N], alone[M * MOST_N];
    struct tensor all = vector_of("values", HALFK_F16, COUNT_OF(values));
    struct source random = seeded(1);
    all.data = values;
    tensor_fill(&all, GAUSSIAN, &random);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        size_t n = shapes[i][0], k = shapes[i][1];
        void *packed = allocate(halfk_packed_b_size(n, k), 1);
        expect_ok(halfk_pack_b(n, k, (halfk_matrix){.data = values + 1}, packed));
        halfk_gemm_args args = {M,
                                n,
                                k,
                                .a.data = values,
                                .b = {packed, .layout = HALFK_PACKED},
                                .c = together,
                                .c_type = HALFK_F32,
                                .precision = HALFK_STRICT};
        expect_ok(halfk_gemm(&args, NULL));
        for (size_t row = 0; row < M / 2; row += 3) {
            args.m = row + 1, args.a.data = values + row * k, args.c = alone;
            expect_ok(halfk_gemm(&args, NULL));
            expect(memcmp((char *)alone, (char *)&together[row * n], args.m * n * sizeof(float)) == 0,
                   "%zu rows differ, with n %zu and k %zu", args.m, n, k);
        }
        free(packed);
    }
}

TEST(an_fp32_operand_is_rounded_to_fp16_first) {
    const float a[] = {1 + 0x1p-11f, 1 + 0x3p-11f, 1e5f}, b[] = {1 + 0x1p-12f};
    const float expected[] = {1, 1 + 0x1p-9f, INFINITY};
    float c[3];
    halfk_gemm_args args = {.m = 3, .n = 1, .k = 1, .c = c, .c_type = HALFK_F32};
    args.a = (halfk_matrix){.data = a, .type = HALFK_F32};
    args.b = (halfk_matrix){.data = b, .type = HALFK_F32};
    expect_ok(halfk_gemm(&args, NULL));
    for (size_t i = 0; i < COUNT_OF(c); i++) expect(c[i] == expected[i], "C[%zu] is %a", i, c[i]);
}

TEST(typical_errors_are_as_documented_at_any_k) {
    struct gemm_case spec = {.m = 64, .n = full_or_light(128, 32), .packed = true};
    spec.setting = (struct setting){.data = GAUSSIAN, .weights = GAUSSIAN};
    for (spec.k = 64; spec.k <= full_or_light(4096, 512); spec.k *= 8) {
        double errors[3];
        for (spec.precision = 0; spec.precision <= HALFK_FAST; spec.precision++)
            errors[spec.precision] = gemm_rms_error(spec);
        describe_case("k %zu: RMS errors %g strict, %g accurate, %g fast", spec.k, errors[HALFK_STRICT],
                      errors[HALFK_ACCURATE], errors[HALFK_FAST]);
        expect(errors[HALFK_STRICT] < 2.3e-4, "strict errs too much");
        expect(errors[HALFK_ACCURATE] < 1.05 * errors[HALFK_STRICT], "accurate is not within 5%% of strict");
        expect(errors[HALFK_FAST] < 1.5e-3, "fast errs too much");
    }
}
