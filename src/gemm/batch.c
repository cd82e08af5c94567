/* Runs a batch of products as one job, whose tiles are numbered through all the entries. */
#include "arguments.h"
#include "runtime/scheduler.h"
#include "runtime/target.h"
#include "tile.h"

struct batch_job {
    const struct gemm_batch *batch;
    const struct kernels *kernels;
    struct target target;
    size_t tasks;
    double cycles;
    const struct gemm_plan *first_plan; /* kept, since most batches have one entry */
};

static bool is_empty(const halfk_gemm_args *args) { return args->m == 0 || args->n == 0; }

static double cycles_of(const struct kernels *kernels, const halfk_gemm_args *args) {
    return halfk_tile_cycles(halfk_choose_method(kernels, args), args->m, args->n, args->k);
}

/* An entry is cut for its share of the tasks, and finer where whole entries would not come out even. */
static void plan_entry(struct gemm_plan *plan, const struct batch_job *job, const halfk_gemm_args *args) {
    if (is_empty(args)) {
        *plan = (struct gemm_plan){0};
        return;
    }
    size_t tasks = job->tasks;
    if (tasks > 1 && job->batch->count > 1) {
        const double pieces_for_each_task = 4;
        double pieces = pieces_for_each_task * (double)tasks * cycles_of(job->kernels, args) / job->cycles;
        tasks = smaller(tasks, (size_t)(pieces + 0.99));
    }
    halfk_plan_gemm(plan, job->kernels, args, tasks);
}

static void run_tiles(const void *batch_job, struct claims *claims, void *scratch) {
    const struct batch_job *job = batch_job;
    const struct gemm_batch *batch = job->batch;
    struct gemm_entry room;
    room.target = job->target;
    const halfk_gemm_args *args = batch->entry(batch->source, 0, &room);
    const struct gemm_plan *plan = job->first_plan;
    struct gemm_plan later_plan;
    for (size_t tile, entry = 0, entrys_first_tile = 0; claim_tile(claims, &tile);) {
        while (tile - entrys_first_tile >= tiles_in(plan)) {
            entrys_first_tile += tiles_in(plan);
            args = batch->entry(batch->source, ++entry, &room);
            plan_entry(&later_plan, job, args);
            plan = &later_plan;
        }
        halfk_compute_tile(job->kernels, args, plan, halfk_planned_tile(plan, args, tile - entrys_first_tile),
                           scratch);
    }
}

halfk_status halfk_run_gemm_batch(const struct gemm_batch *batch, const halfk_threadpool *threads) {
    TRY(halfk_check_pool(batch->call, threads));
    struct gemm_plan first_plan, later_plan;
    struct target target = halfk_target();
    struct kernels kernels = select_gemm(target);
    struct batch_job context = {
        .batch = batch, .kernels = &kernels, .target = target, .first_plan = &first_plan};
    struct gemm_entry room;
    for (size_t i = 0; i < batch->count; i++) {
        const halfk_gemm_args *args = batch->entry(batch->source, i, &room);
        if (is_empty(args)) continue;
        halfk_status status = halfk_check_gemm(batch->call, batch->names, args);
        if (status != HALFK_OK && batch->count > 1) halfk_blame_entry(i);
        TRY(status);
        if (threads) context.cycles += cycles_of(context.kernels, args);
    }

    context.tasks = halfk_tasks_for(threads, context.cycles);
    struct job job = {.tasks = context.tasks, .run = run_tiles, .context = &context};
    for (size_t i = 0; i < batch->count; i++) {
        struct gemm_plan *plan = i == 0 ? &first_plan : &later_plan;
        plan_entry(plan, &context, batch->entry(batch->source, i, &room));
        job.tiles += tiles_in(plan);
        job.scratch_bytes = larger(job.scratch_bytes, plan->scratch_bytes);
    }
    return halfk_run_job(batch->call, &job, threads);
}

static const halfk_gemm_args *entry_of_array(const void *array, size_t i, struct gemm_entry *room) {
    (void)room;
    return (const halfk_gemm_args *)array + i;
}

static halfk_status run_array(const char *call, const halfk_gemm_args *args, size_t count,
                              const halfk_threadpool *threads) {
    if (count > 0) TRY(check_pointer(call, "args", args));
    if (!fits_in_memory(count, sizeof *args, 1)) return INVALID(call, "count (%zu) overflows", count);
    return halfk_run_gemm_batch(&(struct gemm_batch){call, &halfk_native_names, count, entry_of_array, args},
                                threads);
}

halfk_status halfk_gemm(const halfk_gemm_args *args, const halfk_threadpool *threads) {
    return run_array(__func__, args, 1, threads);
}

halfk_status halfk_gemm_batch(const halfk_gemm_args *args, size_t count, const halfk_threadpool *threads) {
    return run_array(__func__, args, count, threads);
}

const char *halfk_gemm_kernel(const halfk_gemm_args *args) {
    if (!args || halfk_check_gemm(__func__, &halfk_native_names, args) != HALFK_OK) return NULL;
    return choose_kernel(halfk_target(), halfk_gemm_choices)->name;
}
