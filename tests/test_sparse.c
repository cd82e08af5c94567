/* Block-sparse matvec, through halfk's calls and Lyra's. */
#include "problems/sparse.h"
#include "suite.h"

#include <halfk/lyra.h>

static const halfk_type types[] = {HALFK_F16, HALFK_F32, HALFK_I16};

static void check_both_calls(struct sparse_case spec) {
    check(sparse_problem(spec));
    check(lyra_problem(spec));
}

/* Runs `test` on a case of each type and tuned block shape, with its options drawn. So too for shapes that
 * are stored with rows of zeros, in one slice and in several, and for one that is stored as it is. */
static void for_each_kernel(struct source *random, size_t rows, size_t columns, size_t thinning,
                            void (*test)(struct sparse_case spec)) {
    static const size_t others[][2] = {{3, 5}, {19, 2}, {1, 39}};
    for (size_t i = 0; i < COUNT_OF(tuned_blocks) + COUNT_OF(others); i++) {
        const size_t *block =
            i < COUNT_OF(tuned_blocks) ? tuned_blocks[i] : others[i - COUNT_OF(tuned_blocks)];
        for (size_t j = 0; j < COUNT_OF(types); j++)
            if (sweep_takes(random, 2 * thinning))
                test(draw_sparse_options(random, types[j], rows, columns, block));
    }
}

TEST(every_ragged_edge) {
    struct source random = seeded(1);
    for (size_t size = 1; size <= 34; size++) {
        for_each_kernel(&random, size, 67, 12, check_both_calls);
        for_each_kernel(&random, 67, size, 12, check_both_calls);
    }
}

TEST(every_small_block_shape) {
    struct source random = seeded(2);
    for (size_t height = 1; height <= 17; height++) {
        for (size_t width = 1; width <= 17; width++) {
            if (!sweep_takes(&random, 8)) continue;
            halfk_type type = DRAW_FROM(&random, types);
            check_both_calls(draw_sparse_options(&random, type, 37, 70, (size_t[]){height, width}));
        }
    }
}

TEST(blocks_of_the_largest_height_or_width) {
    static const size_t blocks[][2] = {
        {HALFK_MAX_SPARSE_BLOCK_EXTENT, 1}, {1, HALFK_MAX_SPARSE_BLOCK_EXTENT}, {70, 70}};
    struct source random = seeded(3);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        for (size_t j = 0; j < COUNT_OF(types); j++) {
            struct sparse_case spec =
                draw_sparse_options(&random, types[j], blocks[i][0] + 3, blocks[i][1] + 3, blocks[i]);
            spec.blocks_per_row = 2;
            spec.empty_rows = false;
            check_both_calls(spec);
        }
    }
}

static void check_long_rows(struct sparse_case spec) {
    spec.form = MESSY_BSR;
    spec.blocks_per_row = 200;
    check_both_calls(spec);
}

TEST(long_rows_of_unsorted_and_repeated_blocks) {
    struct source random = seeded(4);
    for_each_kernel(&random, 70, 1000, 2, check_long_rows);
}

static void check_on_pools(struct sparse_case spec) {
    spec.form = SORTED_BSR;
    check_on(sparse_problem(spec), POOL(SHARES, 5));
    check(lyra_problem(spec));
}

TEST(many_rows) {
    struct source random = seeded(5);
    for_each_kernel(&random, 5003, 100, 5, check_on_pools);
}

static void check_many_block_columns(struct sparse_case spec) {
    spec.form = MESSY_BSR;
    spec.empty_rows = false;
    spec.rows = spec.block_height + 1;
    spec.blocks_per_row = full_or_light(spec.block_height * spec.block_width < 5 ? 40000 : 20,
                                        20); /* enough that x is staged where it can be */
    for (size_t block_columns = full_or_light(65535, 65537); block_columns <= 65537; block_columns++) {
        spec.columns = block_columns * spec.block_width - 1 + (spec.block_width == 1);
        check(sparse_problem(spec));
    }
    spec.columns = (INT16_MAX + 1) * spec.block_width; /* all that Lyra's indices reach */
    check(lyra_problem(spec));
}

TEST(more_block_columns_than_16_bits_can_index) {
    struct source random = seeded(6);
    for_each_kernel(&random, 0, 0, 5, check_many_block_columns);
}

/* Few blocks make a matrix read x in place, whose last block is then ragged. */
static void check_few_blocks(struct sparse_case spec) {
    spec.form = MESSY_BSR;
    spec.blocks_per_row = 6;
    spec.rows = 2 * spec.block_height;
    spec.empty_rows = false;
    for (spec.columns = 9997; spec.columns <= 10000; spec.columns += 1 + light_run) {
        spec.setting.seed++;
        if (spec.type != HALFK_I16) spec.x_type = spec.columns / 2 % 2 ? HALFK_F16 : HALFK_F32;
        check(sparse_problem(spec));
    }
}

TEST(few_blocks_over_a_long_x) {
    struct source random = seeded(12);
    for_each_kernel(&random, 0, 0, 2, check_few_blocks);
}

static void check_empty_rows(struct sparse_case spec) {
    spec.empty_rows = spec.bias = true;
    for (spec.blocks_per_row = 0; spec.blocks_per_row <= 4; spec.blocks_per_row += 4) check_both_calls(spec);
}

TEST(empty_block_rows_give_the_activated_bias) {
    struct source random = seeded(7);
    for_each_kernel(&random, 80, 64, 1, check_empty_rows);
}

static void check_non_finite_x(struct sparse_case spec) {
    spec.setting.data = NOT_FINITE;
    spec.setting.weights = ORDINARY;
    if (spec.type != HALFK_I16) check_both_calls(spec);
}

TEST(an_absent_blocks_x_has_no_effect) {
    struct source random = seeded(8);
    for (size_t round = 0; round < full_or_light(8, 1); round++)
        for_each_kernel(&random, 100, 300, 1, check_non_finite_x);
}

static void check_every_shift(struct sparse_case spec) {
    spec.setting.data = spec.setting.weights = FULL_RANGE;
    spec.bias = true;
    for (spec.shift = 0; spec.type == HALFK_I16 && spec.shift < 32; spec.shift += light_run ? 31 : 1) {
        for (spec.y_type = HALFK_I16; spec.y_type <= HALFK_I32; spec.y_type++) {
            spec.setting.seed++;
            spec.blocks_per_row = 1 + spec.shift % 3;
            check_both_calls(spec);
        }
    }
}

TEST(extreme_integers_wrap_and_saturate_at_every_shift) {
    struct source random = seeded(9);
    for_each_kernel(&random, 100, 64, 1, check_every_shift);
}

TEST(halfk_rounds_and_saturates_where_lyra_truncates_and_wraps) {
    enum { ROWS = 4 };
    const int16_t zeros[ROWS] = {0};
    const int32_t bias[ROWS] = {3, -3, INT32_MAX, 0x18000}, no_blocks[ROWS] = {0};
    const int16_t by_halfk[ROWS] = {2, -1, INT16_MAX, INT16_MAX}, by_lyra[ROWS] = {1, -2, -1, -0x4000};
    int16_t y[2][ROWS];
    halfk_sparse *matrix;
    expect_ok(
        halfk_sparse_create(&(halfk_sparse_source){ROWS, 1, 1, 1, HALFK_I16, .values = zeros}, &matrix));
    halfk_sparse_matvec_args args = {matrix, zeros, HALFK_I16, y[0], HALFK_I16, bias, .shift = 1};
    expect_ok(halfk_sparse_matvec(&args, NULL));
    halfk_sparse_destroy(matrix);
    expect_ok(halfk_lyra_matvec_fixed(zeros, zeros, bias, no_blocks, zeros, 0, ROWS, 1, 1, false, 2, 1, 1, 0,
                                      y[1]));
    for (size_t i = 0; i < ROWS; i++)
        expect(y[0][i] == by_halfk[i] && y[1][i] == by_lyra[i], "row %zu gives %d and %d", i, y[0][i],
               y[1][i]);
}

static void check_empty_matrix(struct sparse_case spec) {
    check_both_calls(spec);
    check_on(sparse_problem(spec), POOL(PTHREAD_POOL, 4));
}

TEST(a_matrix_may_have_no_rows_or_no_columns) {
    struct source random = seeded(10);
    for_each_kernel(&random, 0, 20, 3, check_empty_matrix);
    for_each_kernel(&random, 20, 0, 3, check_empty_matrix);
}

static void check_under_other_caps(struct sparse_case spec) {
    const char *caps[] = {tested_isa, "scalar"};
    for (size_t i = 0; i < 2; i++) {
        expect_ok(halfk_set_max_isa(caps[i]));
        struct problem *problem = sparse_problem(spec);
        expect_ok(halfk_set_max_isa(caps[1 - i]));
        check(problem);
    }
}

TEST(a_matrix_outlives_a_change_of_the_cap) {
    struct source random = seeded(11);
    for_each_kernel(&random, 50, 70, 2, check_under_other_caps);
}

static halfk_sparse_size stored_size(halfk_sparse_source source) {
    halfk_sparse *matrix;
    expect_ok(halfk_sparse_create(&source, &matrix));
    halfk_sparse_size size = halfk_sparse_stored_size(matrix);
    halfk_sparse_destroy(matrix);
    return size;
}

TEST(the_stored_size_drops_zero_blocks_and_counts_duplicates) {
    static const float values[3][6] = {{0, 0, 0, 1}, {-0.0f, 0, 0, 0, NAN}, {2}};
    halfk_sparse_source source = {3, 6, 2, 2, HALFK_F32, .values = values};
    halfk_sparse_size size = stored_size(source);
    expect(size.blocks == 3 && size.bytes >= 3 * sizeof(float[4]), "%zu blocks in %zu bytes", size.blocks,
           size.bytes);

    source.row_starts = (int32_t[]){0, 4, 4};
    source.block_columns = (int32_t[]){1, 1, 0, 1};
    size = stored_size(source);
    expect(size.blocks == 4, "%zu blocks", size.blocks);

    size = halfk_sparse_stored_size(NULL);
    expect(size.blocks == 0 && size.bytes == 0, "no matrix has %zu blocks in %zu bytes", size.blocks,
           size.bytes);
    halfk_sparse_destroy(NULL);
}

TEST(a_matrix_is_a_copy_of_its_source) {
    float value = 3, x = 5, y = 0;
    int32_t row_starts[] = {0, 1}, column = 0;
    halfk_sparse *matrix;
    expect_ok(halfk_sparse_create(&(halfk_sparse_source){1, 1, 1, 1, HALFK_F32, &value, row_starts, &column},
                                  &matrix));
    value = NAN;
    row_starts[1] = column = INT32_MAX;
    expect_ok(halfk_sparse_matvec(&(halfk_sparse_matvec_args){matrix, &x, HALFK_F32, &y, .y_type = HALFK_F32},
                                  NULL));
    halfk_sparse_destroy(matrix);
    expect(y == 15, "y is %g", y);
}

TEST(a_dense_source_of_zeros_needs_no_x) {
    const float zero = 0, bias = 7;
    float y = 0;
    halfk_sparse *matrix;
    expect_ok(halfk_sparse_create(&(halfk_sparse_source){1, 1, 4, 4, HALFK_F32, .values = &zero}, &matrix));
    halfk_sparse_matvec_args args = {matrix, NULL, HALFK_F16, &y, HALFK_F32, .bias = &bias};
    expect_ok(halfk_sparse_matvec(&args, NULL));
    halfk_sparse_destroy(matrix);
    expect(y == bias, "y is %g", y);
}

TEST(a_wrong_index_is_refused_with_its_row) {
    static const float values[2] = {0};
    static const int32_t row_starts[] = {0, 1, 1, 1, 1, 1, 1, 1, 2}, block_columns[] = {0, 93};
    halfk_sparse_source source = {8, 50, 1, 1, HALFK_F32, values, row_starts, block_columns};
    halfk_sparse *matrix = NULL;
    expect_refusal(halfk_sparse_create(&source, &matrix), HALFK_INVALID_ARGUMENT, "halfk_sparse_create",
                   "row 7", "93");
}
