#include "scheduler.h"

#include "base/error.h"
#include "platform/float_modes.h"
#include "scratch.h"

enum {
    /* A spinning pool forks and joins a few tasks in less time than this, and many in less than the next. */
    CYCLES_FOR_ONE_OF_A_FEW = 10000,
    CYCLES_FOR_ONE_OF_MANY = 24000,
    A_FEW_TASKS = 4,
    CYCLES_FOR_A_SHARE = 2000, /* with `part`, the threads are running already */
    MOST_TASKS = 512,
    STACK_SCRATCH = 8192
};

static bool runs_one_share(const halfk_threadpool *pool) { return pool && !pool->parallel_for; }

halfk_status halfk_check_pool(const char *call, const halfk_threadpool *pool) {
    if (!runs_one_share(pool) || pool->part < or_default(pool->threads, 1)) return HALFK_OK;
    return INVALID(call, "the pool's part (%zu) is not below its threads (%zu)", pool->part,
                   or_default(pool->threads, 1));
}

size_t halfk_tasks_for(const halfk_threadpool *pool, double cycles) {
    if (!pool || pool->threads <= 1) return 1;
    size_t most = smaller(pool->threads, MOST_TASKS);
    double paid = cycles * (runs_one_share(pool) ? 1.0 / CYCLES_FOR_A_SHARE : 1.0 / CYCLES_FOR_ONE_OF_A_FEW);
    if (!runs_one_share(pool) && paid > A_FEW_TASKS) {
        paid = cycles * (1.0 / CYCLES_FOR_ONE_OF_MANY);
        if (paid < A_FEW_TASKS) paid = A_FEW_TASKS;
    }
    return paid >= (double)most ? most : larger((size_t)paid, 1);
}

static void run_tiles(const struct job *job, struct claims *claims, void *scratch) {
    bool flushed_halves = pause_half_flushing();
    job->run(job->context, claims, scratch);
    resume_half_flushing(flushed_halves);
}

struct running_job {
    const struct job *job;
    size_t scratch_stride;
    char *scratch;
    uint64_t callers_control; /* tasks flush subnormals as the caller does, so that the pool cannot show */
    bool is_in_shares;
    size_t tasks, spacing;
    /* One for the job; or one for each share, in its own cache line if there is room, and SIZE_MAX until its
     * task starts. */
    _Alignas(CACHE_LINE) atomic_size_t unclaimed[MOST_TASKS];
};

/* A task that has not started keeps its share, since the pool may be about to give it this very thread. */
static void run_shares(struct running_job *running, size_t task, void *scratch) {
    for (size_t i = 0; i < running->tasks; i++) {
        const size_t owner = (task + i) % running->tasks;
        const struct range share = even_part(running->job->tiles, 1, running->tasks, owner);
        struct claims claims = {share.first, share.first + share.count,
                                .unclaimed = &running->unclaimed[owner * running->spacing], .started = i > 0};
        if (i == 0) atomic_store_explicit(claims.unclaimed, share.first + 1, memory_order_relaxed);
        if (i == 0 || atomic_load_explicit(claims.unclaimed, memory_order_relaxed) < claims.tiles)
            run_tiles(running->job, &claims, scratch);
    }
}

/* Task i starts on tile i, so a thread tends to meet the same data, still in its cache, at every call. */
static void run_task(void *running_job, size_t task) {
    struct running_job *running = running_job;
    struct claims claims = {.next = task, .tiles = running->job->tiles, .unclaimed = running->unclaimed};
    uint64_t own_control = adopt_flush_modes(running->callers_control);
    void *scratch = running->scratch ? running->scratch + task * running->scratch_stride : NULL;
    if (running->is_in_shares)
        run_shares(running, task, scratch);
    else
        run_tiles(running->job, &claims, scratch);
    adopt_flush_modes(own_control);
}

NOINLINE void fork_and_join(const struct job *job, bool is_in_shares, size_t scratch_stride, char *scratch,
                            const halfk_threadpool *pool) {
    const size_t tasks = smaller(job->tasks, job->tiles);
    struct running_job running; /* most of its counters are never used */
    running.job = job;
    running.scratch_stride = scratch_stride;
    running.scratch = scratch;
    running.callers_control = float_control();
    running.is_in_shares = is_in_shares;
    running.tasks = tasks;
    running.spacing = smaller(CACHE_LINE / sizeof *running.unclaimed, MOST_TASKS / larger(tasks, 1));
    atomic_init(running.unclaimed, tasks);
    for (size_t i = 0; is_in_shares && i < tasks; i++)
        atomic_init(&running.unclaimed[i * running.spacing], SIZE_MAX);
    pool->parallel_for(pool, tasks, run_task, &running);
}

static halfk_status run_on_pool(const char *call, const struct job *job, bool is_in_shares, size_t tasks,
                                const halfk_threadpool *pool) {
    const size_t stride = round_up(job->scratch_bytes, CACHE_LINE), bytes = tasks * stride;
    char *scratch = bytes > 0 ? halfk_take_scratch(bytes) : NULL;
    if (bytes > 0 && !scratch) return OUT_OF_MEMORY(call, bytes);
    fork_and_join(job, is_in_shares, stride, scratch, pool);
    if (scratch) halfk_return_scratch(scratch);
    return HALFK_OK;
}

halfk_status halfk_run_two_jobs(const char *call, const struct job jobs[2], size_t shared_bytes,
                                char **shared, const halfk_threadpool *pool) {
    const size_t stride = round_up(larger(jobs[0].scratch_bytes, jobs[1].scratch_bytes), CACHE_LINE);
    const size_t own_bytes = larger(jobs[0].tasks, jobs[1].tasks) * stride;
    char *scratch = halfk_take_scratch(own_bytes + shared_bytes);
    if (!scratch) return OUT_OF_MEMORY(call, own_bytes + shared_bytes);
    *shared = scratch + own_bytes;
    for (size_t i = 0; i < 2; i++) fork_and_join(&jobs[i], false, stride, scratch, pool);
    halfk_return_scratch(scratch);
    return HALFK_OK;
}

/* Apart, so that a job without scratch leaves the stack to the jobs that it runs in turn. */
NOINLINE void run_on_stack(const struct job *job, struct claims *claims) {
    _Alignas(CACHE_LINE) char scratch[STACK_SCRATCH];
    run_tiles(job, claims, scratch);
}

static halfk_status run_here(const char *call, const struct job *job, struct claims *claims) {
    if (job->scratch_bytes <= STACK_SCRATCH) {
        job->scratch_bytes > 0 ? run_on_stack(job, claims) : run_tiles(job, claims, &(char){0});
        return HALFK_OK;
    }
    void *scratch = halfk_take_scratch(job->scratch_bytes);
    if (!scratch) return OUT_OF_MEMORY(call, job->scratch_bytes);
    run_tiles(job, claims, scratch);
    halfk_return_scratch(scratch);
    return HALFK_OK;
}

INLINE halfk_status run_job(const char *call, const struct job *job, bool is_in_shares,
                            const halfk_threadpool *pool) {
    size_t tasks = smaller(job->tasks, job->tiles), part = runs_one_share(pool) ? pool->part : 0;
    if (part >= tasks) return HALFK_OK;
    if (tasks > 1 && !runs_one_share(pool)) return run_on_pool(call, job, is_in_shares, tasks, pool);
    if (is_in_shares) {
        const struct range share = even_part(job->tiles, 1, tasks, part);
        return run_here(call, job, &(struct claims){share.first, share.first + share.count, .tasks = 1});
    }
    return run_here(call, job, &(struct claims){.next = part, .tiles = job->tiles, .tasks = tasks});
}

halfk_status halfk_run_job(const char *call, const struct job *job, const halfk_threadpool *pool) {
    return run_job(call, job, false, pool);
}

halfk_status halfk_run_job_in_shares(const char *call, const struct job *job, const halfk_threadpool *pool) {
    return run_job(call, job, true, pool);
}
