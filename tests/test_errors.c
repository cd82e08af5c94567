/* Bad input returns a status, says what was wrong, and writes nothing. */
#include "problems/flaw.h"
#include "problems/samples.h"
#include "suite.h"

#include <halfk/lyra.h>
#include <halfk/mlas.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

TEST(every_flaw_of_every_call_is_refused_by_name) {
    struct problem *problem;
    for (uint32_t seed = 0; seed < full_or_light(4, 1); seed++) {
        for (size_t i = 0; (problem = small_sample(i, (struct setting){.seed = seed, .gap = seed % 2}));
             i++) {
            for (struct flaw *flaw = problem->flaws; flaw; flaw = flaw->next)
                expect_flaw_refused(problem, flaw, POOL(seed % 2 ? SHARES : NO_POOL, 2));
            check(problem);
        }
    }
}

static void expect_invalid(halfk_status status, const char *function, const char *argument,
                           const char *value) {
    expect_refusal(status, HALFK_INVALID_ARGUMENT, function, argument, value);
}

TEST(a_null_struct_is_refused) {
    halfk_shape shape = {1, 1, 1, 1};
    halfk_window window = {.height = 1, .width = 1};
    halfk_sparse_source source = {.block_height = 1, .block_width = 1};
    halfk_sparse *matrix;
    expect_invalid(halfk_depthwise(NULL, NULL), "halfk_depthwise", "args", "NULL");
    expect_invalid(halfk_max_pool(NULL, NULL), "halfk_max_pool", "args", "NULL");
    expect_invalid(halfk_avg_pool(NULL, NULL), "halfk_avg_pool", "args", "NULL");
    expect_invalid(halfk_output_shape(shape, NULL, &shape), "halfk_output_shape", "window", "NULL");
    expect_invalid(halfk_output_shape(shape, &window, NULL), "halfk_output_shape", "output", "NULL");
    expect_invalid(halfk_sparse_create(NULL, &matrix), "halfk_sparse_create", "source", "NULL");
    expect_invalid(halfk_sparse_create(&source, NULL), "halfk_sparse_create", "matrix", "NULL");
    expect_invalid(halfk_sparse_matvec(NULL, NULL), "halfk_sparse_matvec", "args", "NULL");
}

TEST(a_share_that_does_not_exist_is_refused) {
    struct problem *problem;
    for (size_t i = 0; (problem = small_sample(i, (struct setting){0})); i++) {
        if (problem->takes_pool) {
            halfk_status status = problem->call(problem, &(halfk_threadpool){.threads = 3, .part = 3});
            expect_invalid(status, NULL, "part", "3");
            expect_untouched_outputs(problem);
        }
        problem_destroy(problem);
    }
}

/* The pointers are real, but one element long: a call that starts work faults or never returns. */
static halfk_status max_pool_of(halfk_shape shape, halfk_window window) {
    halfk_f16 input = 0, output;
    return halfk_max_pool(&(halfk_pool_args){&input, shape, window, .output = &output}, NULL);
}

TEST(a_window_that_does_not_fit_is_refused) {
    halfk_shape shape = {1, 4, 4, 1};
    expect_invalid(max_pool_of(shape, (halfk_window){.height = 5, .width = 1}), "halfk_max_pool", "height",
                   "5");
    expect_invalid(max_pool_of(shape, (halfk_window){1, 3, .dilation_w = 2}), "halfk_max_pool", "width", "4");
}

TEST(absurd_windows_are_refused_at_once) {
    size_t most = HALFK_MAX_WINDOW_EXTENT;
    halfk_shape pixel = {1, 1, 1, 1};
    halfk_window too_far = {1, 3, .dilation_w = most, .pad_left = most, .pad_right = most};
    halfk_window too_many_taps = {1 << 15, 1 << 15, .pad_top = 1 << 15, .pad_left = 1 << 15};
    halfk_window output_overflows = {1, 1, .pad_top = most, .pad_left = most};
    expect_refusal(max_pool_of(pixel, too_far), HALFK_UNSUPPORTED, "halfk_max_pool", NULL, NULL);
    expect_refusal(max_pool_of(pixel, too_many_taps), HALFK_UNSUPPORTED, "halfk_max_pool", NULL, NULL);
    expect_invalid(max_pool_of((halfk_shape){1, 1, 1, 1024}, output_overflows), "halfk_max_pool", NULL, NULL);
}

TEST(sizes_that_overflow_only_together_are_refused) {
    size_t root = (size_t)1 << sizeof(size_t) * 4; /* its square wraps to 0 */
    halfk_f16 input = 0, output;
    const size_t shapes[][3] = {{root, root, 1}, {root, 1, root}, {1, root, root}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        halfk_gemm_args args = {shapes[i][0],     shapes[i][1],     shapes[i][2],
                                .a.data = &input, .b.data = &input, .c = &output};
        expect_invalid(halfk_gemm(&args, NULL), "halfk_gemm", NULL, NULL);
    }
    expect_invalid(max_pool_of((halfk_shape){root, 1, 1, root}, (halfk_window){.height = 1, .width = 1}),
                   "halfk_max_pool", NULL, NULL);
}

TEST(absurd_counts_and_blocks_are_refused_in_the_compatible_calls) {
    MLAS_HALF_GEMM_DATA_PARAMS params = {0};
    expect_invalid(MlasHalfGemmBatch(1, 1, 1, SIZE_MAX, &params, NULL), "MlasHalfGemmBatch", "BatchN", NULL);
    float value = 0;
    expect_invalid(halfk_lyra_matvec_float(&value, &value, NULL, (int32_t[]){0}, (int16_t[]){0}, 0, 1,
                                           INT_MAX, INT_MAX, false, 1, 0, &value),
                   "halfk_lyra_matvec_float", "block_height", NULL);
}

TEST(a_residual_that_is_c_needs_its_type_and_stride) {
    halfk_f16 operand[4] = {0};
    float c[8] = {0};
    halfk_gemm_args args = {2, 2, 2, .a.data = operand, .b.data = operand, .c = c, .residual = c, .ldr = 3};
    expect_invalid(halfk_gemm(&args, NULL), "halfk_gemm", "ldr", "3");
    args.ldr = 0;
    args.residual_type = HALFK_F32;
    expect_invalid(halfk_gemm(&args, NULL), "halfk_gemm", "residual_type", "1");
}

TEST(a_sparse_source_of_too_many_blocks_is_refused) {
    enum { BLOCKS = 1 << 21 }; /* each is stored as 1024, all in one row */
    int32_t *columns = allocate(BLOCKS, sizeof *columns);
    float never_read = 0;
    halfk_sparse_source source = {4, 4096, 4, 4096, HALFK_F32, &never_read, (int32_t[]){0, BLOCKS}, columns};
    halfk_sparse *matrix;
    /* A 32-bit program cannot even hold the source's values. */
    expect_refusal(halfk_sparse_create(&source, &matrix),
                   sizeof(size_t) > 4 ? HALFK_UNSUPPORTED : HALFK_INVALID_ARGUMENT, "halfk_sparse_create",
                   NULL, NULL);
    source = (halfk_sparse_source){HALFK_MAX_SPARSE_EXTENT, HALFK_MAX_SPARSE_EXTENT, 4, 4, HALFK_F32,
                                   .values = &never_read};
    if (sizeof(size_t) == 4)
        expect_invalid(halfk_sparse_create(&source, &matrix), "halfk_sparse_create", "rows", NULL);
    free(columns);
}

static void fail_on_this_thread(void *argument, size_t i) {
    (void)argument;
    (void)i;
    expect(strcmp(halfk_last_error(), "") == 0, "a new thread has the error \"%s\"", halfk_last_error());
    expect_invalid(halfk_max_pool(NULL, NULL), "halfk_max_pool", "args", "NULL");
}

TEST(the_last_error_is_the_threads_own_and_outlasts_success) {
    halfk_f16 values[8] = {0};
    halfk_gemm_args args = {.m = 2, .n = 1, .k = 8, .a = {values, .ld = 3}, .b.data = values, .c = values};
    expect(halfk_gemm(&args, NULL) == HALFK_INVALID_ARGUMENT, "a short stride was accepted");
    run_on_new_threads(2, fail_on_this_thread, NULL);
    expect_ok(halfk_gemm(&(halfk_gemm_args){0}, NULL));
    expect(strcmp(halfk_last_error(), "halfk_gemm: a.ld (3) is less than k (8)") == 0, "the error is \"%s\"",
           halfk_last_error());
}
