/* Simulates 64 threads that claim a product's planned tiles. The costs here are a core's own, and owe nothing
 * to the planner's: whole register tiles at the multipliers' peak, and bytes at the rate of a shared cache.
 */
#include "gemm/plan.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"
#include "suite.h"

enum { THREADS = 64, PRODUCTS_IN_CYCLE = 32, BYTES_IN_CYCLE = 16, CYCLES_TO_CLAIM = 200 };

static double cycles_for(size_t rows, size_t columns, size_t k) {
    double products = (double)rows * (double)round_up(columns, 16) * (double)k;
    double bytes = 2.0 * (double)(rows * k + k * columns + rows * columns);
    return CYCLES_TO_CLAIM + products / PRODUCTS_IN_CYCLE + bytes / BYTES_IN_CYCLE;
}

static void run_in_turn(const halfk_threadpool *self, size_t count, void (*task)(void *, size_t),
                        void *argument) {
    (void)self;
    for (size_t i = 0; i < count; i++) task(argument, i);
}

/* One thread's time for the whole product, over that of all the threads, up to when the last one ends. */
static double efficiency(struct target target, const halfk_gemm_args *args) {
    struct gemm_plan plan;
    halfk_plan_gemm(&plan, &target, args);
    size_t tasks = halfk_tasks_for(&(halfk_threadpool){.threads = THREADS, .parallel_for = run_in_turn},
                                   halfk_planned_cycles(&plan));
    halfk_share_gemm(&plan, tasks);

    double free_at[THREADS] = {0}, end = 0;
    for (size_t i = 0; i < tiles_in(&plan); i++) {
        size_t first_free = 0;
        for (size_t task = 1; task < tasks; task++)
            if (free_at[task] < free_at[first_free]) first_free = task;
        halfk_tile tile = planned_tile(&plan, i);
        free_at[first_free] += cycles_for(tile.rows, tile.columns, args->k);
        if (free_at[first_free] > end) end = free_at[first_free];
    }
    return cycles_for(args->m, args->n, args->k) / (THREADS * end);
}

TEST(sixty_four_threads_stay_busy_on_large_products) {
    static const size_t shapes[][3] = {{1024, 1024, 1024}, {128, 3072, 768}, {384, 768, 3072},
                                       {32, 4096, 4096},   {8, 4096, 4096},  {1, 4096, 4096},
                                       {100000, 64, 64},   {65536, 1, 1024}};
    struct target target = halfk_target();
    struct tuning tuning = *target.tuning;
    target.tuning = &tuning;
    target.features &= ~(feature_set)(FEATURE_AMX | FEATURE_SME); /* whose costs are not those above */
    for (tuning.l2_bytes = 512 << 10; tuning.l2_bytes <= 2 << 20; tuning.l2_bytes *= 2) {
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            static const struct packed_header header = {
                .form = "halfk k16 fp16"}; /* the planner reads no further */
            halfk_gemm_args args = {.m = shapes[i][0],
                                    .n = shapes[i][1],
                                    .k = shapes[i][2],
                                    .b = {&header, .layout = HALFK_PACKED}};
            double share = efficiency(target, &args);
            expect(share >= 0.85,
                   "%zux%zux%zu with an L2 of %zu bytes: %.1f%% of the threads' time is useful", args.m,
                   args.n, args.k, tuning.l2_bytes, 100 * share);
        }
    }
}
