/* Results do not depend on who runs the work, or on what else the process is doing. */
#include "problems/gemm.h"
#include "problems/samples.h"
#include "suite.h"

#include <halfk/mlas.h>
#include <stdatomic.h>

static void run_own_share(void *argument, size_t part) {
    struct problem *problem = argument;
    expect_ok(problem->call(problem, &(halfk_threadpool){.threads = 3, .part = part}));
}

static void expect_same_bits_on_every_pool(struct problem *problem, struct source *random, size_t thinning) {
    static const size_t thread_counts[] = {1, 2, 3, 8};
    uint64_t alone = digest_on(problem, ALONE);
    expect_right_outputs(problem);
    /* ThreadSanitizer cannot see how OpenMP's runtime synchronises. */
    for (enum pool_kind kind = PTHREAD_POOL; kind <= (THREAD_SANITIZER ? SHARES : OPENMP_POOL); kind++)
        for (size_t i = 0; i < COUNT_OF(thread_counts); i++)
            if (sweep_takes(random, thinning) || (kind == PTHREAD_POOL && thread_counts[i] == 3))
                expect(digest_on(problem, POOL(kind, thread_counts[i])) == alone, "the bits changed");
    problem_reset(problem);
    run_on_new_threads(3, run_own_share, problem);
    expect(problem_digest(problem) == alone, "the bits changed when three shares ran at once");
}

TEST(small_problems_give_the_same_bits_on_every_pool) {
    struct source random = seeded(1);
    struct problem *problem;
    for (size_t i = 0; (problem = small_sample(i, (struct setting){0})); i++) {
        if (problem->takes_pool) expect_same_bits_on_every_pool(problem, &random, 8);
        problem_destroy(problem);
    }
}

TEST(large_problems_spread_over_tasks_and_give_the_same_bits_on_every_pool) {
    struct source random = seeded(2);
    struct problem *problem;
    for (size_t i = 0; (problem = large_sample(i)); i++) {
        expect_same_bits_on_every_pool(problem, &random, 16);
        if (!light_run) {
            expect_ok(problem_run(problem, POOL(REVERSE_POOL, 8)));
            expect(problem->pool.most_tasks > 1, "the work stayed on one task");
        }
        problem_destroy(problem);
    }
}

TEST(a_pool_may_have_far_more_threads_than_there_is_work) {
    struct problem *problem;
    for (size_t i = 0; (problem = small_sample(i, (struct setting){0})); i++) {
        expect(digest_on(problem, POOL(REVERSE_POOL, SIZE_MAX)) == digest_on(problem, ALONE),
               "the bits changed");
        check_on(problem, POOL(SHARES, full_or_light(300, 20)));
    }
}

/* ---- Many callers ---- */

enum { CALLERS = 4 };

static void check_small_samples(void *argument, size_t caller) {
    struct problem *problem;
    (void)argument;
    for (size_t i = 0; (problem = small_sample(i, (struct setting){.seed = (uint32_t)caller})); i++) {
        expect_ok(problem_run(problem, POOL(PTHREAD_POOL, 4)));
        if (!light_run || i % CALLERS == caller) expect_right_outputs(problem);
        problem_destroy(problem);
    }
}

TEST(many_threads_may_call_at_once) { run_on_new_threads(CALLERS, check_small_samples, NULL); }

struct cap_race {
    atomic_bool finished;
    struct problem *problem;
    uint64_t digests[2];
};

static void change_cap_or_compute(void *argument, size_t thread) {
    struct cap_race *race = argument;
    if (thread == 0) {
        for (size_t i = 0; i < full_or_light(200000, 2000) && !race->finished; i++)
            expect_ok(halfk_set_max_isa(i % 2 ? "scalar" : tested_isa));
        return;
    }
    for (size_t round = 0; round < full_or_light(20, 2); round++) {
        uint64_t digest = digest_on(race->problem, POOL(PTHREAD_POOL, 2));
        expect(digest == race->digests[0] || digest == race->digests[1], "the call mixed two kernel sets");
    }
    race->finished = true;
}

TEST(a_call_keeps_its_kernels_while_another_thread_changes_the_cap) {
    struct cap_race race;
    for (size_t i = 0; (race.problem = small_sample(i, (struct setting){0})); i++) {
        for (size_t capped = 0; capped < 2; capped++) {
            expect_ok(halfk_set_max_isa(capped ? "scalar" : tested_isa));
            race.digests[capped] = digest_on(race.problem, ALONE);
        }
        race.finished = false;
        run_on_new_threads(2, change_cap_or_compute, &race);
        problem_destroy(race.problem);
    }
}

/* ---- Callbacks ---- */

/* Large enough for several tiles and tasks, and fp32 so that any change of kernels shows. */
static struct problem *product_with_callback(void (*during_tile)(void)) {
    return gemm_problem((struct gemm_case){.m = full_or_light(1100, 600),
                                           .n = 130,
                                           .k = full_or_light(100, 40),
                                           .c_type = HALFK_F32,
                                           .reports_tiles = true,
                                           .during_tile = during_tile});
}

static void expect_harmless(void (*during_tile)(void)) {
    struct problem *plain = product_with_callback(NULL), *problem = product_with_callback(during_tile);
    uint64_t expected = digest_on(plain, ALONE);
    problem_destroy(plain);
    for (enum pool_kind kind = NO_POOL; kind <= PTHREAD_POOL; kind++) {
        expect_ok(halfk_set_max_isa(tested_isa));
        expect(digest_on(problem, POOL(kind, 3)) == expected, "the callback changed the result");
    }
    problem_destroy(problem);
}

static atomic_int nested_calls_left;

/* It needs scratch memory while the outer call holds its own. */
static void multiply_in_callback(void) {
    if (nested_calls_left-- <= 0) return;
    struct gemm_case spec = {.m = 40, .n = 70, .k = 300, .b_layout = HALFK_TRANSPOSED};
    check_on(gemm_problem(spec), POOL(PTHREAD_POOL, 2));
}

TEST(a_callback_may_call_halfk) {
    nested_calls_left = (int)full_or_light(1000, 12);
    expect_harmless(multiply_in_callback);
}

static void cap_to_scalar(void) { expect_ok(halfk_set_max_isa("scalar")); }

TEST(a_callback_may_change_the_cap) { expect_harmless(cap_to_scalar); }

static void cap_and_run(const halfk_threadpool *self, size_t count, void (*task)(void *, size_t),
                        void *argument) {
    *(bool *)self->context = true;
    cap_to_scalar();
    for (size_t i = 0; i < count; i++) task(argument, i);
}

TEST(a_built_in_processor_keeps_its_calls_kernels) {
    enum { SIZE = 256, K = 32 };
    static halfk_f16 operand[SIZE * K], c[SIZE * SIZE];
    static float outputs[2][SIZE * SIZE];
    for (size_t i = 0; i < COUNT_OF(operand); i++) operand[i] = halfk_to_f16((float)(i % 23) / 16 - 0.7f);
    bool capped = false;
    halfk_threadpool pool = {.threads = 2, .parallel_for = cap_and_run, .context = &capped};
    for (size_t i = 0; i < 2; i++) {
        MLAS_HALF_GEMM_2FLOAT_PROCESSOR to_float = MlasHalfGemm2FloatProcessor(
            (MLAS_ACTIVATION){.ActivationKind = MlasLogisticActivation}, outputs[i], SIZE);
        MLAS_HALF_GEMM_DATA_PARAMS params = {.A = operand,
                                             .B = operand,
                                             .C = c,
                                             .ldb = SIZE,
                                             .OutputProcessor = &to_float.Base,
                                             .Precision = HALFK_STRICT};
        expect_ok(MlasHalfGemmBatch(SIZE, SIZE, K, 1, &params, i ? &pool : NULL));
    }
    expect(capped, "the pool was not used");
    for (size_t i = 0; i < SIZE * SIZE; i++) expect(outputs[0][i] == outputs[1][i], "output %zu changed", i);
}

/* ---- OpenMP ---- */

static struct problem *product_for_openmp(void) {
    if (THREAD_SANITIZER) skip_test("ThreadSanitizer cannot see how OpenMP's runtime synchronises");
    return gemm_problem((struct gemm_case){.m = 200, .n = full_or_light(520, 130), .k = 200, .packed = true});
}

TEST(openmp_chooses_a_thread_count_when_given_none) {
    check_on(product_for_openmp(), POOL(OPENMP_POOL, 0));
    expect(halfk_openmp_threadpool(0).threads >= 1, "the pool has no thread");
}

static void run_on_openmp(void *problems, size_t i) {
    expect_ok(problem_run(((struct problem **)problems)[i], POOL(OPENMP_POOL, 4)));
}

/* A nested region gets fewer threads than it asks for. */
TEST(a_call_inside_an_openmp_region_is_complete) {
    struct problem *problems[] = {product_for_openmp(), product_for_openmp()};
    halfk_threadpool outer = halfk_openmp_threadpool(COUNT_OF(problems));
    expect(outer.parallel_for, "the pool has no parallel_for");
    outer.parallel_for(&outer, COUNT_OF(problems), run_on_openmp, problems);
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        expect_right_outputs(problems[i]);
        problem_destroy(problems[i]);
    }
}

#if !defined(_WIN32)

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void count_task(void *counter, size_t i) {
    (void)i;
    ++*(atomic_int *)counter;
}

TEST(a_forked_child_does_not_hang_on_the_openmp_pool) {
    enum { SECONDS_THAT_MEAN_A_HANG = 120 };
    struct problem *problem = product_for_openmp();
    uint64_t expected = digest_on(problem, POOL(OPENMP_POOL, 2));
    /* Used directly too, so that OpenMP has threads to lose whatever the library makes of the product. */
    halfk_threadpool made_before = halfk_openmp_threadpool(2);
    atomic_int tasks = 0;
    made_before.parallel_for(&made_before, 2, count_task, &tasks);

    pid_t child = fork();
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(SECONDS_THAT_MEAN_A_HANG);
        made_before.parallel_for(&made_before, 2, count_task, &tasks);
        bool succeeded = problem_run(problem, POOL(OPENMP_POOL, 2)) == HALFK_OK;
        _exit(succeeded && tasks == 4 && problem_digest(problem) == expected ? 0 : 1);
    }
    int status = -1;
    expect(child > 0 && waitpid(child, &status, 0) == child, "cannot fork");
    expect(status == 0, "the child's wait status is %#x", status);
    problem_destroy(problem);
}

#endif
