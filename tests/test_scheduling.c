/* Simulates 64 threads that claim a product's planned tiles. A tile's cost includes packing its rows of A and
 * reading its columns of B, so a finer cut does some work twice. */
#include "gemm/plan.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"
#include "suite.h"

enum { THREADS = 64 };

/* Shares of all the threads' time, up to when the last one ends. */
struct outcome {
    double busy;
    double useful; /* without what is done twice */
};

static void run_in_turn(const halfk_threadpool *self, size_t count, void (*task)(void *, size_t),
                        void *argument) {
    (void)self;
    for (size_t i = 0; i < count; i++) task(argument, i);
}

static struct outcome simulate(const struct kernels *kernels, const halfk_gemm_args *args) {
    const struct gemm_method *method = halfk_choose_method(kernels, args);
    double needed = halfk_tile_cycles(method, args->m, args->n, args->k);
    size_t tasks =
        halfk_tasks_for(&(halfk_threadpool){.threads = THREADS, .parallel_for = run_in_turn}, needed);
    struct gemm_plan plan;
    halfk_plan_gemm(&plan, kernels, args, tasks);

    double free_at[THREADS] = {0}, spent = 0, end = 0;
    for (size_t i = 0; i < tiles_in(&plan); i++) {
        size_t first_free = 0;
        for (size_t task = 1; task < tasks; task++)
            if (free_at[task] < free_at[first_free]) first_free = task;
        halfk_tile tile = halfk_planned_tile(&plan, args, i);
        double cycles = halfk_tile_cycles(method, tile.rows, tile.columns, args->k);
        spent += cycles;
        free_at[first_free] += cycles;
        if (free_at[first_free] > end) end = free_at[first_free];
    }
    return (struct outcome){spent / (THREADS * end), needed / (THREADS * end)};
}

/* fp16 FMA and AMX multiply faster but pack no faster, so for them only idleness is held to the bound. */
static void expect_busy(const struct kernels *kernels, int level, halfk_precision precision) {
    static const size_t shapes[][3] = {{1024, 1024, 1024}, {128, 3072, 768}, {384, 768, 3072},
                                       {32, 4096, 4096},   {8, 4096, 4096},  {1, 4096, 4096}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        halfk_gemm_args args = {.m = shapes[i][0],
                                .n = shapes[i][1],
                                .k = shapes[i][2],
                                .b.layout = HALFK_PACKED,
                                .precision = precision};
        struct outcome outcome = simulate(kernels, &args);
        bool sums_in_fp32 = halfk_choose_method(kernels, &args) == kernels->gemm;
        expect((sums_in_fp32 ? outcome.useful : outcome.busy) >= 0.9,
               "level %d, %zux%zux%zu: the threads are %.1f%% busy, and %.1f%% useful", level, args.m, args.n,
               args.k, 100 * outcome.busy, 100 * outcome.useful);
    }
}

/* No kernel runs, so every level in the build is planned for, whatever this CPU has. */
TEST(sixty_four_threads_stay_busy_on_large_products) {
    struct kernels kernels = select_gemm(halfk_target());
    for (size_t l2_bytes = 512 << 10; l2_bytes <= 2 << 20; l2_bytes *= 2) {
        describe_case("an L2 of %zu bytes", l2_bytes);
        kernels.l2_bytes = l2_bytes;
        expect_busy(&kernels, 0, HALFK_ACCURATE);
    }
}
