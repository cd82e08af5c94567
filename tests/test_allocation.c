/* What the library allocates, and what it does when it cannot. */
#include "problems/attention.h"
#include "problems/conv.h"
#include "problems/gemm.h"
#include "problems/rows.h"
#include "problems/samples.h"
#include "problems/sparse.h"
#include "problems/window.h"
#include "suite.h"
#include "support/allocations.h"

/* A light run takes only one. */
static struct problem *next_large_sample(size_t index) {
    if (!light_run) return large_sample(index);
    return index == 0 ? large_gemm_sample() : NULL;
}

enum { SCRATCH_PER_TASK = 4 << 20 };

struct watched_run {
    struct problem *problem;
    struct pool pool;
    halfk_status status;
    struct allocations allocations;
};

static void run_and_retry(void *argument, size_t i) {
    struct watched_run *run = argument;
    (void)i;
    run->status = problem_run(run->problem, run->pool);
    if (run->status == HALFK_OK) return;
    expect_refusal(run->status, HALFK_OUT_OF_MEMORY, NULL, "memory", NULL);
    expect_untouched_outputs(run->problem);
    expect_ok(problem_run(run->problem, run->pool)); /* the thread is none the worse for it */
}

/* On a new thread, since a thread keeps its scratch memory. Once it has exited, nothing may remain. */
static struct watched_run watch(struct problem *problem, struct pool pool, size_t failing) {
    struct watched_run run = {.problem = problem, .pool = pool};
    describe_case("%s; allocation %zu fails", problem->description, failing);
    start_watching_allocations(failing);
    run_on_new_threads(1, run_and_retry, &run);
    run.allocations = stop_watching_allocations();
    expect(run.allocations.live_bytes == 0, "%zu bytes leaked", run.allocations.live_bytes);
    return run;
}

/* Returns how many there were. */
static size_t fail_each_allocation(struct problem *problem, struct pool pool) {
    expect_ok(problem_run(problem, pool)); /* starts the test's own pool, which stays */
    size_t requests = watch(problem, pool, 0).allocations.requests;
    uint64_t expected = problem_digest(problem);
    for (size_t failing = 1; failing <= requests; failing++) {
        expect(watch(problem, pool, failing).status == HALFK_OUT_OF_MEMORY, "the failure was not reported");
        expect(problem_digest(problem) == expected, "the next call gave other bits");
    }
    problem_destroy(problem);
    return requests;
}

TEST(each_allocation_may_fail_with_nothing_written_or_leaked) {
    struct problem *problem;
    size_t failures = 0;
    for (size_t i = 0; (problem = small_sample(i, (struct setting){0})); i++)
        failures += fail_each_allocation(problem, ALONE);
    for (size_t i = 0; (problem = next_large_sample(i)); i++)
        failures += fail_each_allocation(problem, POOL(PTHREAD_POOL, 4));
    expect(failures > 0, "no allocation was seen, so the wrappers are not linked");
}

static void expect_no_allocation(struct problem *problem) {
    size_t requests = watch(problem, ALONE, 0).allocations.requests;
    expect(requests == 0, "%zu allocations", requests);
    expect_right_outputs(problem);
    problem_destroy(problem);
}

TEST(a_tiny_product_allocates_nothing) {
    for (enum b_form form = 0; form < B_FORMS; form++) {
        struct gemm_case spec = with_b_form((struct gemm_case){.m = 4, .n = 4, .k = 4}, form);
        expect_no_allocation(gemm_problem(spec));
        expect_no_allocation(mlas_gemm_problem(spec, 1));
    }
}

TEST(packing_allocates_nothing) {
    static const size_t shapes[][2] = {{3000, 2}, {100, 300}, {1, 3000}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        expect_no_allocation(pack_problem(
            (struct gemm_case){
                .n = shapes[i][0], .k = shapes[i][1], .b_type = HALFK_F32, .precision = HALFK_NORMWISE},
            false));
}

TEST(lyras_calls_allocate_nothing) {
    struct source random = seeded(1);
    for (size_t i = 0; i < 2 * COUNT_OF(tuned_blocks); i++)
        expect_no_allocation(lyra_problem(
            draw_sparse_options(&random, i % 2 ? HALFK_I16 : HALFK_F32, 600, 1024, tuned_blocks[i / 2])));
}

TEST(the_pointer_table_calls_allocate_nothing) {
    struct window_case spec = {.shape = {1, 3, 3, 600}, .window = square_window(3, 1), .through_table = true};
    for (spec.processor = 0; spec.processor < PROCESSOR_KINDS; spec.processor++)
        expect_no_allocation(window_problem(spec));
    for (spec.operation = MAX_POOL; spec.operation < WINDOW_OPERATIONS; spec.operation++)
        expect_no_allocation(window_problem(spec));
}

static size_t scratch_bytes(struct problem *problem, size_t tasks) {
    size_t bytes = watch(problem, POOL(REVERSE_POOL, tasks), 0).allocations.peak_bytes;
    expect(bytes <= tasks * SCRATCH_PER_TASK, "%zu bytes for %zu tasks", bytes, tasks);
    problem_destroy(problem);
    return bytes;
}

TEST(scratch_is_at_most_4_mib_for_each_task) {
    struct problem *problem;
    for (size_t i = 0; (problem = next_large_sample(i)); i++) scratch_bytes(problem, 2);
    if (!light_run) scratch_bytes(gemm_problem((struct gemm_case){.m = 600, .n = 1100, .k = 1100}), 1);
}

/* `make` builds a problem with one dimension of the given length. */
static void expect_no_growth(struct problem *(*make)(size_t dimension, size_t length), size_t dimensions) {
    size_t length = full_or_light(10000, 4100);
    for (size_t dimension = 0; dimension < dimensions; dimension++) {
        size_t shorter = scratch_bytes(make(dimension, length), 1);
        size_t longer = scratch_bytes(make(dimension, length * full_or_light(10, 2)), 1);
        /* Blocks of even size may differ a little with the length. */
        expect(longer <= shorter + shorter / 4, "dimension %zu: %zu bytes grew to %zu", dimension, shorter,
               longer);
    }
}

static struct problem *long_product(size_t dimension, size_t length) {
    size_t sizes[] = {33, 16, 16};
    sizes[dimension] = length;
    return gemm_problem((struct gemm_case){.m = sizes[0], .n = sizes[1], .k = sizes[2]});
}

static struct problem *long_image(size_t dimension, size_t length) {
    size_t sizes[] = {3, 3, 4};
    sizes[dimension % 3] = length;
    return window_problem((struct window_case){.operation = (enum window_operation)(dimension / 3),
                                               .shape = {1, sizes[0], sizes[1], sizes[2]},
                                               .window = square_window(3, 1)});
}

TEST(scratch_does_not_grow_with_the_problem) {
    expect_no_growth(long_product, 3);
    expect_no_growth(long_image, full_or_light(3 * WINDOW_OPERATIONS, 3));
}

/* The largest heads of each method, and the longest row whose exponentials are kept. */
TEST(attention_and_softmax_have_bounded_scratch_at_their_limits) {
    if (light_run) skip_test("the heads are too large for a light run");
    for (halfk_precision precision = 0; precision <= HALFK_NORMWISE; precision++)
        scratch_bytes(attention_problem((struct attention_case){1, 1, 0, 192, 260, 640, .mask = ADDEND_F32,
                                                                .precision = precision}),
                      1);
    scratch_bytes(attention_problem((struct attention_case){1, 1, 0, 32, 4, 8192, .causal = true}), 1);
    scratch_bytes(attention_problem((struct attention_case){1, 1, 0, 3000, 300, 8, .causal = true}), 1);
    scratch_bytes(softmax_problem((struct softmax_case){.shape = {.rows = 1, .columns = 1 << 18}}), 1);
    scratch_bytes(softmax_problem((struct softmax_case){.shape = {.rows = 1, .columns = 1 << 21}}), 1);
}

TEST(a_convolutions_scratch_is_bounded_at_any_size) {
    const struct conv_case layers[] = {
        {.shape = {1, 3, 9000, 32}, .out_channels = 16, .window = square_window(3, 1)},
        {.shape = {1, 14, 14, 4096}, .out_channels = 16, .window = square_window(3, 1)},
        {.shape = {1, 16, 12, 3840}, .out_channels = 34, .window = square_window(3, 1)},
        {.shape = {1, 150, 150, 40}, .out_channels = 1, .window = {.height = 140, .width = 149}},
        {.shape = {1, 200, 200, 64},
         .out_channels = 64,
         .groups = 16,
         .window = {11, 11, 11, 11, .pad_top = 0}},
        {.shape = {1, 500, 1001, 8}, .out_channels = 8, .window = {1, 2, .dilation_w = 1000}},
        {.shape = {1, 2, 3000, 2},
         .out_channels = 8,
         .window = {1, 2, .stride_w = 2},
         .depth = 112,
         .depth_window.taps = 112},
        {.shape = {1, 20, 20, 16}, .out_channels = 9000, .window = square_window(1, 1)},
    };
    if (light_run) skip_test("the layers are too large for a light run");
    for (size_t i = 0; i < 2 * COUNT_OF(layers); i++) {
        struct conv_case spec = layers[i / 2];
        spec.precision = i % 2 ? HALFK_NORMWISE : HALFK_ACCURATE;
        scratch_bytes(conv_problem(spec), 1);
    }
}

enum { MOST_WINOGRAD_CHANNELS = 65 };

static size_t bytes_held_by_3x3(size_t inputs, size_t outputs, halfk_precision precision) {
    static const halfk_f16 filter[9 * MOST_WINOGRAD_CHANNELS * MOST_WINOGRAD_CHANNELS];
    halfk_conv_source source = {inputs, outputs, 1, square_window(3, 1), filter, .precision = precision};
    halfk_conv *conv = NULL;
    start_watching_allocations(0);
    halfk_status status = halfk_conv_create(&source, &conv);
    size_t held = stop_watching_allocations().live_bytes;
    halfk_conv_destroy(conv);
    expect_ok(status);
    return held;
}

/* A layer that Winograd's algorithm turns down is packed as in accurate precision, which AMX may pad to more.
 * A narrow one keeps each weight as a float and as an integer, in whole vectors and steps. */
TEST(winograds_weights_take_at_most_four_times_the_filter) {
    enum { STRUCT_AND_FACTORS = 1024 };
    for (size_t inputs = 17; inputs <= MOST_WINOGRAD_CHANNELS; inputs += 8) {
        for (size_t outputs = 17; outputs <= MOST_WINOGRAD_CHANNELS; outputs += full_or_light(8, 48)) {
            size_t held = bytes_held_by_3x3(inputs, outputs, HALFK_NORMWISE);
            size_t plain = 9 * inputs * outputs * sizeof(halfk_f16);
            size_t both_forms = 9 * inputs * 6 * ((outputs + 7) / 8 * 8), lifts = 64 * inputs;
            size_t padded = (3 * (3 * inputs + 7) * 6 + 28) * ((outputs + 15) / 16 * 16);
            expect(held <= 4 * plain + STRUCT_AND_FACTORS ||
                       (held >= both_forms && held <= padded + lifts + STRUCT_AND_FACTORS) ||
                       held == bytes_held_by_3x3(inputs, outputs, HALFK_ACCURATE),
                   "%zu by %zu channels hold %zu bytes", inputs, outputs, held);
        }
    }
}

TEST(scratch_does_not_grow_with_a_sparse_matrix) {
    size_t columns = full_or_light(3000001, 100001); /* x as fp32 would be 12 MB */
    struct sparse_case spec = {.rows = 16, .columns = columns, .block_height = 4, .block_width = 4};
    spec.blocks_per_row = 10;
    scratch_bytes(sparse_problem(spec), 1);
}

static void run_twice(void *problems, size_t i) {
    for (int round = 0; round < 2; round++)
        expect_ok(problem_run(((struct problem **)problems)[i], POOL(PTHREAD_POOL, 2)));
}

TEST(threads_that_come_and_go_leak_nothing) {
    struct problem *problems[4];
    for (size_t i = 0; i < COUNT_OF(problems); i++)
        problems[i] = gemm_problem((struct gemm_case){.m = 40 + i, .n = 70, .k = 130});
    run_twice(problems, 0); /* starts the test's own pool, which stays */
    start_watching_allocations(0);
    for (size_t round = 0; round < full_or_light(20, 2); round++)
        run_on_new_threads(COUNT_OF(problems), run_twice, problems);
    size_t leaked = stop_watching_allocations().live_bytes;
    expect(leaked == 0, "%zu bytes leaked", leaked);
    for (size_t i = 0; i < COUNT_OF(problems); i++) check(problems[i]);
}

TEST(the_stored_size_is_what_a_sparse_matrix_holds) {
    static const float values[20][20] = {{1}, [19] = {[19] = 1}};
    halfk_sparse *matrix;
    start_watching_allocations(0);
    halfk_status status =
        halfk_sparse_create(&(halfk_sparse_source){20, 20, 4, 4, HALFK_F32, .values = values}, &matrix);
    size_t held = stop_watching_allocations().live_bytes;
    expect_ok(status);
    size_t reported = halfk_sparse_stored_size(matrix).bytes;
    halfk_sparse_destroy(matrix);
    expect(reported == held, "it reports %zu bytes and holds %zu", reported, held);
}
