/* Runs a batch of products as one job. Their tiles are numbered through all the entries, and a task claims a
 * span of them at a time. An entry that is like the one before it is neither checked in full nor planned. */
#include "runtime/scheduler.h"
#include "runtime/target.h"
#include "shared_a.h"
#include "tile.h"

enum { CLAIMS_FOR_EACH_TASK = 4 }; /* in a batch, so that the tasks end together */

struct batch_job {
    const struct gemm_batch *batch;
    struct target target;
    struct gemm_plan first; /* of the first entry */
    bool is_uniform;        /* every entry is like the first */
    double cycles, longest_entry;
    size_t tasks, tiles, span;
};

/* Goes through the entries in order. The one before the present one is kept, to compare them. */
struct entry_walk {
    const struct batch_job *job;
    const halfk_gemm_args *args;
    struct gemm_entry rooms[2];
};

static bool is_empty(const halfk_gemm_args *args) { return args->m == 0 || args->n == 0; }

INLINE void visit(struct entry_walk *walk, size_t i) {
    const struct gemm_batch *batch = walk->job->batch;
    if (!batch->entry) {
        walk->args = (const halfk_gemm_args *)batch->source + i;
        return;
    }
    struct gemm_entry *room = &walk->rooms[i % 2];
    room->target = walk->job->target;
    walk->args = batch->entry(batch->source, i, room);
}

/* Moves on to entry i, the next one, and says whether the last one's check and plan hold for it. */
INLINE bool visit_like(struct entry_walk *walk, size_t i) {
    const halfk_gemm_args *before = walk->args;
    visit(walk, i);
    return i > 0 && (is_empty(before) ? is_empty(walk->args) : is_like(walk->args, before));
}

static void plan_alone(struct gemm_plan *plan, const struct target *target, const halfk_gemm_args *args) {
    if (is_empty(args))
        *plan = (struct gemm_plan){0};
    else
        halfk_plan_gemm(plan, target, args);
}

/* An entry is cut for its share of the claims. */
static void share_entry(struct gemm_plan *plan, const struct batch_job *job) {
    if (job->tasks == 1 || tiles_in(plan) == 0) return;
    double claims = CLAIMS_FOR_EACH_TASK * (double)job->tasks * halfk_planned_cycles(plan) / job->cycles;
    halfk_share_gemm(plan, smaller(job->tasks, (size_t)(claims + 0.99)));
}

static halfk_status check_and_weigh(struct batch_job *job, bool weighs) {
    const struct gemm_batch *batch = job->batch;
    struct entry_walk walk;
    walk.job = job;
    walk.args = NULL;
    double cycles = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (!visit_like(&walk, i)) {
            halfk_status status =
                is_empty(walk.args) ? HALFK_OK : halfk_check_gemm(batch->call, batch->names, walk.args);
            if (status != HALFK_OK && batch->count > 1) halfk_blame_entry(i);
            TRY(status);
            job->is_uniform = i == 0;
            struct gemm_plan later, *plan = i == 0 ? &job->first : &later;
            if (i == 0 || weighs) plan_alone(plan, &job->target, walk.args);
            if (weighs) cycles = is_empty(walk.args) ? 0 : halfk_planned_cycles(plan);
            if (cycles > job->longest_entry) job->longest_entry = cycles;
        }
        job->cycles += cycles;
    }
    return HALFK_OK;
}

/* Counts the tiles of a batch whose entries differ, and returns the scratch that the largest needs. */
static size_t count_tiles(struct batch_job *job) {
    struct entry_walk walk = {.job = job};
    struct gemm_plan plan = {0};
    size_t scratch_bytes = 0;
    for (size_t i = 0; i < job->batch->count; i++) {
        if (!visit_like(&walk, i)) {
            plan_alone(&plan, &job->target, walk.args);
            share_entry(&plan, job);
            scratch_bytes = larger(scratch_bytes, plan.scratch_bytes);
        }
        job->tiles += tiles_in(&plan);
    }
    return scratch_bytes;
}

INLINE size_t end_of_span(const struct batch_job *job, size_t claim) {
    return smaller((claim + 1) * job->span, job->tiles);
}

static void run_uniform_tiles(const void *batch_job, struct claims *claims, void *scratch) {
    const struct batch_job *job = batch_job;
    size_t each = tiles_in(&job->first);
    ASSUME(each > 0);
    struct entry_walk walk;
    walk.job = job;
    for (size_t claim; claim_tile(claims, &claim);) {
        for (size_t tile = claim * job->span, end = end_of_span(job, claim); tile < end; tile++) {
            size_t entry = each == 1 ? tile : tile / each;
            visit(&walk, entry);
            halfk_compute_tile(&job->first, walk.args, tile - entry * each, NULL, scratch);
        }
    }
}

static void run_mixed_tiles(const void *batch_job, struct claims *claims, void *scratch) {
    const struct batch_job *job = batch_job;
    struct entry_walk walk = {.job = job};
    struct gemm_plan plan = job->first;
    visit(&walk, 0);
    for (size_t claim, entry = 0, entrys_first_tile = 0; claim_tile(claims, &claim);) {
        for (size_t tile = claim * job->span, end = end_of_span(job, claim); tile < end; tile++) {
            while (tile - entrys_first_tile >= tiles_in(&plan)) {
                entrys_first_tile += tiles_in(&plan);
                if (visit_like(&walk, ++entry)) continue;
                plan_alone(&plan, &job->target, walk.args);
                share_entry(&plan, job);
            }
            halfk_compute_tile(&plan, walk.args, tile - entrys_first_tile, NULL, scratch);
        }
    }
}

halfk_status halfk_run_gemm_batch(const struct gemm_batch *batch, const halfk_threadpool *threads) {
    if (threads) TRY(halfk_check_pool(batch->call, threads));
    if (batch->count == 0) return HALFK_OK;
    struct batch_job job; /* clearing its plan would take as long as a tiny product */
    job.batch = batch;
    job.target = batch->target ? *batch->target : halfk_target();
    job.cycles = job.longest_entry = 0;
    TRY(check_and_weigh(&job, threads && threads->threads > 1));

    job.tasks = threads ? halfk_tasks_for(threads, job.cycles) : 1;
    if (batch->count > 1 || job.tasks == 1 || !threads->parallel_for) {
        share_entry(&job.first, &job);
    } else if (halfk_share_gemm_and_a(&job.first, job.tasks)) {
        struct entry_walk walk = {.job = &job};
        visit(&walk, 0);
        return halfk_run_with_shared_a(batch->call, &job.first, walk.args, job.tasks, threads);
    }
    job.tiles = job.is_uniform ? batch->count * tiles_in(&job.first) : 0;
    size_t scratch_bytes = job.is_uniform ? job.first.scratch_bytes : count_tiles(&job);
    job.span = larger(job.tiles, 1);
    if (job.tasks > 1)
        job.span = larger((size_t)(job.cycles / job.longest_entry) / (CLAIMS_FOR_EACH_TASK * job.tasks), 1);
    return halfk_run_job(batch->call,
                         &(struct job){.tiles = divide_up(job.tiles, job.span),
                                       .tasks = job.tasks,
                                       .scratch_bytes = scratch_bytes,
                                       .run = job.is_uniform ? run_uniform_tiles : run_mixed_tiles,
                                       .context = &job},
                         threads);
}

static halfk_status run_array(const char *call, const halfk_gemm_args *args, size_t count,
                              const halfk_threadpool *threads) {
    if (count > 0) TRY(check_pointer(call, "args", args));
    if (!fits_in_memory(count, sizeof *args, 1)) return INVALID(call, "count (%zu) overflows", count);
    return halfk_run_gemm_batch(&(struct gemm_batch){call, &halfk_native_names, count, .source = args},
                                threads);
}

halfk_status halfk_gemm(const halfk_gemm_args *args, const halfk_threadpool *threads) {
    return run_array(__func__, args, 1, threads);
}

halfk_status halfk_gemm_batch(const halfk_gemm_args *args, size_t count, const halfk_threadpool *threads) {
    return run_array(__func__, args, count, threads);
}

const char *halfk_gemm_kernel(const halfk_gemm_args *args) {
    if (check_pointer(__func__, "args", args) != HALFK_OK) return NULL;
    if (is_empty(args)) return "none";
    if (halfk_check_gemm(__func__, &halfk_native_names, args) != HALFK_OK) return NULL;
    struct gemm_plan plan;
    const struct target target = halfk_target();
    halfk_plan_gemm(&plan, &target, args);
    return plan.route == BY_ZEROS ? "none" : plan.choice->name;
}
