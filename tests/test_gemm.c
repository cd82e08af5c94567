#include "problems/gemm.h"
#include "suite.h"

#include <stdlib.h>

/* Each form of B, with every other option drawn. */
static void check_shape(struct source *random, size_t m, size_t n, size_t k, size_t thinning) {
    for (enum b_form form = 0; form < B_FORMS; form++)
        if (sweep_takes(random, thinning))
            check(gemm_problem(with_b_form(draw_gemm_options(random, m, n, k), form)));
}

/* Heights for the streaming path, the register tiles and the matrix unit. */
static const size_t heights[] = {1, 4, 17, 33};

TEST(every_remainder_of_m) {
    struct source random = seeded(1);
    for (size_t m = 1; m <= 100; m++) {
        check_shape(&random, m, 70, 37, m <= 14 ? 2 : 12);
        check_shape(&random, m, 17, 66, 12);
    }
}

TEST(every_remainder_of_n) {
    struct source random = seeded(2);
    for (size_t n = 1; n <= 130; n++)
        for (size_t i = 0; i < COUNT_OF(heights); i++) check_shape(&random, heights[i], n, 35, 20);
}

TEST(every_remainder_of_k) {
    struct source random = seeded(3);
    for (size_t k = 1; k <= 130; k++)
        for (size_t i = 0; i < COUNT_OF(heights); i++) check_shape(&random, heights[i], 35, k, 20);
}

TEST(every_type_layout_and_precision_together) {
    struct source random = seeded(4);
    for (size_t i = 0; i < COUNT_OF(heights); i++) {
        for (unsigned bits = 0; bits < 64 * 4; bits++) {
            if (!sweep_takes(&random, 10)) continue;
            check(gemm_problem((struct gemm_case){.m = heights[i],
                                                  .n = 37,
                                                  .k = 67,
                                                  .a_type = bits & 1 ? HALFK_F32 : HALFK_F16,
                                                  .b_type = bits & 2 ? HALFK_F32 : HALFK_F16,
                                                  .c_type = bits & 4 ? HALFK_F32 : HALFK_F16,
                                                  .a_layout = bits & 8 ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR,
                                                  .b_layout = bits & 16 ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR,
                                                  .packed = bits & 32,
                                                  .precision = (halfk_precision)(bits / 64),
                                                  .setting = EXACT_SETTING}));
        }
    }
}

/* Small integers, so that a term lost at the edge of a block cannot hide in the bound of a long sum. */
static void check_long_shapes(struct source *random, const size_t (*shapes)[3], size_t count,
                              size_t thinning) {
    for (size_t i = 0; i < count; i++) {
        for (enum b_form form = 0; form < B_FORMS; form++) {
            if (!sweep_takes(random, thinning)) continue;
            struct gemm_case spec = draw_gemm_options(random, shapes[i][0], shapes[i][1], shapes[i][2]);
            spec.setting.data = spec.setting.weights = SMALL_INTEGERS;
            spec.activation.kind = HALFK_IDENTITY;
            spec.c_type = HALFK_F32;
            spec.alpha = 0.5f;
            check_on(gemm_problem(with_b_form(spec, form)), draw_pool(random));
        }
    }
}

TEST(k_around_every_block_size) {
    struct source random = seeded(5);
    for (size_t edge = 128; edge <= 2048; edge += edge < 1024 ? 128 : 1024) {
        for (size_t k = edge - 1; k <= edge + 1; k++) {
            const size_t shapes[][3] = {{2, 35, k}, {14, 17, k}, {33, 33, k}};
            check_long_shapes(&random, shapes, COUNT_OF(shapes), 16);
        }
    }
}

TEST(m_and_n_around_every_block_size) {
    struct source random = seeded(6);
    for (size_t edge = 128; edge <= 1024; edge *= 2) {
        for (size_t size = edge - 1; size <= edge + 1; size++) {
            const size_t shapes[][3] = {{size, 33, 34}, {3, size, 20}, {35, size, 33}};
            check_long_shapes(&random, shapes, COUNT_OF(shapes), 12);
        }
    }
}

/* Such a B is read in place, in short ranges of k, but for its last columns. */
TEST(a_wide_row_major_b_with_every_ragged_edge) {
    for (halfk_precision precision = 0; precision <= HALFK_FAST; precision++)
        for (size_t n = 257; n <= 320; n += light_run ? 13 : 1)
            check(gemm_problem((struct gemm_case){
                .m = n % 2 ? 1 : 9, .n = n, .k = 130, .precision = precision, .setting = EXACT_SETTING}));
}

TEST(one_dimension_of_many_blocks) {
    static const size_t shapes[][3] = {{2500, 18, 33}, {33, 2500, 17}, {1, 2500, 70}, {11, 2049, 40},
                                       {1, 40, 5000},  {34, 19, 5000}, {1, 1, 70000}, {2500, 1, 1}};
    struct source random = seeded(7);
    check_long_shapes(&random, shapes, COUNT_OF(shapes), 3);
}

TEST(every_dimension_of_several_blocks) {
    static const size_t shapes[][3] = {{530, 70, 1030}, {70, 1030, 1030}, {530, 1030, 40}, {33, 33, 70000}};
    struct source random = seeded(8);
    if (light_run)
        check(gemm_problem(
            (struct gemm_case){.m = 70, .n = 130, .k = 1030, .beta = 1, .setting = EXACT_SETTING}));
    else
        check_long_shapes(&random, shapes, COUNT_OF(shapes), 1);
}

static void identity_by_0x3c01(const struct tensor *a, const struct tensor *b) {
    for (size_t i = 0; i < a->rows * a->columns; i++)
        tensor_set(a, i / a->columns, i % a->columns, i / a->columns == i % a->columns);
    for (size_t i = 0; i < b->rows * b->columns; i++)
        tensor_set(b, i / b->columns, i % b->columns, half_value(0x3C01));
}

TEST(the_identity_keeps_the_last_bit_of_b) {
    for (halfk_precision precision = 0; precision <= HALFK_FAST; precision++) {
        for (enum b_form form = 0; form < B_FORMS; form++) {
            for (size_t size = 4; size <= 64; size *= 16) {
                struct gemm_case spec = {.m = size, .n = size, .k = size, .precision = precision};
                spec.edit_operands = identity_by_0x3c01;
                spec.exact = true;
                check(gemm_problem(with_b_form(spec, form)));
                check(mlas_gemm_problem(with_b_form(spec, form), 1));
            }
        }
    }
}

TEST(k_of_zero_gives_the_epilogue_of_zero) {
    struct source random = seeded(9);
    for (size_t i = 0; i < COUNT_OF(heights); i++) {
        for (enum addend bias = ABSENT; bias <= ADDEND_F16; bias++) {
            struct gemm_case spec = {.m = heights[i], .n = 35, .bias = bias, .exact = true};
            check(gemm_problem(spec));
            check(mlas_gemm_problem(spec, 2));
        }
        check_shape(&random, heights[i], 70, 0, 1);
    }
}

TEST(an_empty_product_succeeds_on_any_pool) {
    for (enum pool_kind kind = NO_POOL; kind <= SHARES; kind++) {
        struct pool pool = POOL(kind, 4);
        for (size_t m = 0; m <= 5; m += 5) {
            struct gemm_case spec = {
                .m = m, .n = 5 - m, .k = 3, .reports_tiles = true, .processor = CALLERS_OWN};
            check_on(gemm_problem(spec), pool);
            check_on(mlas_gemm_problem(spec, 2), pool);
        }
        struct gemm_case spec = {.m = 4, .n = 4, .k = 4};
        check_on(gemm_batch_problem(&spec, 0), pool);
        check_on(mlas_gemm_problem(spec, 0), pool);
    }
    expect_ok(halfk_gemm(&(halfk_gemm_args){0}, NULL));
}

TEST(alpha_of_zero_still_multiplies) {
    for (size_t i = 0; i < COUNT_OF(heights); i++)
        check(gemm_problem((struct gemm_case){.m = heights[i],
                                              .n = 33,
                                              .k = 130,
                                              .scaled = true,
                                              .bias = ADDEND_F16,
                                              .setting.data = NOT_FINITE}));
}

TEST(the_residual_may_be_c_itself) {
    struct source random = seeded(10);
    for (size_t i = 0; i < 2 * COUNT_OF(heights); i++) {
        struct gemm_case spec = draw_gemm_options(&random, heights[i / 2], 19, i % 2 ? 1100 : 20);
        spec.residual_is_c = true;
        check(gemm_problem(spec));
    }
}

/* Sums that pass through fp16 between blocks of k would lose several bits. */
TEST(a_long_sum_is_rounded_once) {
    for (size_t i = 0; i < COUNT_OF(heights); i++) {
        struct gemm_case spec = {.m = heights[i], .n = 17, .k = 2100, .precision = HALFK_STRICT};
        spec.setting = (struct setting){.data = BETWEEN_BF16, .weights = SMALL_INTEGERS};
        spec.exact = true; /* multiples of 2^-8, below 2^15 */
        check(gemm_problem(spec));
    }
}

/* With few columns, vectors are filled along m or k. */
TEST(narrow_and_tiny_products) {
    static const size_t lengths[] = {1, 2, 3, 4, 5, 8, 9, 16, 17, 70, 300};
    struct source random = seeded(13);
    for (size_t n = 1; n <= 17; n++)
        for (size_t m = 0; m < COUNT_OF(lengths); m++)
            for (size_t k = 0; k < COUNT_OF(lengths); k++)
                if (one_in(&random, 3)) check_shape(&random, lengths[m], n, lengths[k], 10);
}

/* Up to three panels may be dot products, either way round, or pass through L1 a few rows at a time. */
TEST(products_of_a_few_panels) {
    static const size_t lengths[] = {2, 3, 7, 9, 25, 49, 200}, depths[] = {5, 48, 64, 85, 128, 256, 530};
    struct source random = seeded(15);
    for (size_t n = 15; n <= 66; n += 3)
        for (size_t m = 0; m < COUNT_OF(lengths); m++)
            for (size_t k = 0; k < COUNT_OF(depths); k++)
                if (one_in(&random, 4)) check_shape(&random, lengths[m], n, depths[k], 10);
}

/* Entries that differ only in their addresses share one check and one plan. */
TEST(a_batch_of_like_entries_may_have_an_odd_one_among_them) {
    struct source random = seeded(14);
    struct gemm_case specs[40];
    for (size_t round = 0; round < full_or_light(24, 4); round++) {
        size_t side = round % 2 ? 3 : 18;
        specs[0] = round < 2 ? (struct gemm_case){.m = side, .n = side, .k = side}
                             : draw_gemm_options(&random, side, side, side);
        specs[0].setting = EXACT_SETTING;
        for (size_t i = 1; i < COUNT_OF(specs); i++) specs[i] = specs[0];
        specs[draw_between(&random, 1, COUNT_OF(specs) - 1)] = draw_gemm_options(&random, side, side, side);
        check_on(gemm_batch_problem(specs, COUNT_OF(specs)), draw_pool(&random));
    }
}

TEST(a_batch_may_mix_shapes_and_options) {
    struct source random = seeded(11);
    size_t count = full_or_light(300, 70);
    struct gemm_case *specs = allocate(count, sizeof *specs);
    for (size_t i = 0; i < count; i++) {
        size_t m = draw_below(&random, 40), n = draw_below(&random, 40), k = draw_below(&random, 40);
        specs[i] = draw_gemm_options(&random, m, n, k);
    }
    specs[0].setting = EXACT_SETTING;
    check_on(gemm_batch_problem(specs, count), POOL(PTHREAD_POOL, 3));
    check_on(gemm_batch_problem(specs, 20), POOL(SHARES, 7));
    free(specs);
}

TEST(mlas_runs_every_processor_on_every_form_of_b) {
    struct source random = seeded(12);
    for (enum processor_kind processor = 0; processor < PROCESSOR_KINDS; processor++) {
        for (size_t i = 0; i < full_or_light(24, 4); i++) {
            struct gemm_case spec = draw_gemm_options(&random, heights[i % COUNT_OF(heights)], 70, 21);
            spec.processor = processor;
            check_on(mlas_gemm_problem(spec, 1 + i % 3), draw_pool(&random));
        }
    }
}

TEST(mlas_runs_a_long_batch) {
    for (enum processor_kind processor = 0; processor < PROCESSOR_KINDS; processor++) {
        struct gemm_case spec = {.m = 3, .n = 5, .k = 7, .processor = processor};
        check_on(mlas_gemm_problem(spec, full_or_light(150, 35)), POOL(SHARES, 3));
    }
}

TEST(mlas_takes_zero_strides_and_a_packed_b_whatever_its_type) {
    const MLAS_FP16 a[] = {0x3C00, 0x4000, 0x4200, 0x4400}; /* 1, 2, 3, 4 */
    const float b[] = {0, 1, 1, 0};
    MLAS_FP16 c[4];
    void *packed = allocate(MlasHalfGemmPackBSize(2, 2, true), 1);
    expect_ok(MlasHalfGemmConvertPackB(2, 2, b, 0, packed));
    MLAS_HALF_GEMM_DATA_PARAMS params = {.A = a, .B = packed, .C = c, .BIsfp32 = true};
    expect_ok(MlasHalfGemmBatch(2, 2, 2, 1, &params, NULL));
    free(packed);
    for (size_t i = 0; i < 4; i++) expect(c[i] == a[i ^ 1], "C[%zu] is %#x", i, c[i]);
}

TEST(a_built_in_processor_may_be_called_on_a_tile_by_hand) {
    MLAS_FP16 c[] = {0xBC00, 0xBC00, 0xBC00, 0xBC00, 0xBC00, 0xBC00}; /* 2 x 3, all -1 */
    const MLAS_FP16 sums[] = {0, 0, 0, 0, 0x3800, 0x4000};            /* ends with 1/2 and 2 */
    MLAS_HALF_GEMM_ACTIVATION_PROCESSOR processor =
        MlasHalfGemmActivationProcessor((MLAS_ACTIVATION){.ActivationKind = MlasReluActivation}, sums);
    processor.Base.Process(&processor.Base, c, 1, 1, 1, 2, 3);
    const double expected[] = {-1, -1, -1, -1, 0, 1};
    for (size_t i = 0; i < COUNT_OF(c); i++)
        expect(half_value(c[i]) == expected[i], "C[%zu] is %#x", i, c[i]);
}
