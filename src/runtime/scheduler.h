/* Shares numbered tiles among tasks, for every family. Tasks never wait for each other. */
#ifndef HALFK_SCHEDULER_H
#define HALFK_SCHEDULER_H

#include "common.h"

#include <stdatomic.h>

/* One task's source of tiles. They come in rising order. */
struct claims {
    size_t next, tiles, tasks;
    atomic_size_t *unclaimed; /* NULL: every `tasks`-th tile is this task's */
    bool started;
};

INLINE bool claim_tile(struct claims *claims, size_t *tile) {
    if (claims->started)
        claims->next = claims->unclaimed
                           ? atomic_fetch_add_explicit(claims->unclaimed, 1, memory_order_relaxed)
                           : claims->next + claims->tasks;
    claims->started = true;
    *tile = claims->next;
    return claims->next < claims->tiles;
}

struct job {
    size_t tiles, tasks;  /* at most halfk_tasks_for's */
    size_t scratch_bytes; /* for each task */
    void (*run)(const void *context, struct claims *claims, void *scratch);
    const void *context;
};

halfk_status halfk_check_pool(const char *call, const halfk_threadpool *pool);

/* The tasks that this much work pays for: at least 1. */
size_t halfk_tasks_for(const halfk_threadpool *pool, double cycles);

/* Fails only for want of memory, and then before any tile has run. */
halfk_status halfk_run_job(const char *call, const struct job *job, const halfk_threadpool *pool);

/* The same, but each task takes a share of neighbouring tiles, and then helps the others, with another call
 * of `run` for each. A thread then tends to read what it wrote in the layer before. */
halfk_status halfk_run_job_in_shares(const char *call, const struct job *job, const halfk_threadpool *pool);

/* Runs one job and then another, on a pool that has parallel_for. Both may use the memory that it sets
 * *shared to. */
halfk_status halfk_run_two_jobs(const char *call, const struct job jobs[2], size_t shared_bytes,
                                char **shared, const halfk_threadpool *pool);

#endif
