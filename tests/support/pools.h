/* The ways in which a caller can lend its threads. */
#ifndef HALFK_TESTS_POOLS_H
#define HALFK_TESTS_POOLS_H

#include "draw.h"

enum pool_kind {
    NO_POOL,
    PTHREAD_POOL,
    REVERSE_POOL, /* runs the tasks one by one, last first, on the calling thread */
    SHARES,       /* no parallel_for: one call for each `part` */
    OPENMP_POOL
};

struct pool {
    enum pool_kind kind;
    size_t threads;
    size_t most_tasks; /* the reverse pool notes here the largest count that it was given */
};

#define ALONE ((struct pool){.kind = NO_POOL})
#define POOL(pool_kind, count) ((struct pool){.kind = (pool_kind), .threads = (count)})

const char *pool_name(enum pool_kind kind);

/* Any kind but OpenMP, whose idle threads spin. */
struct pool draw_pool(struct source *source);

/* Not for NO_POOL. The result refers to `pool`. */
halfk_threadpool pool_for_halfk(struct pool *pool);

/* Runs job(argument, i) for every i < count, each on a new thread, and waits for them to exit. */
void run_on_new_threads(size_t count, void (*job)(void *argument, size_t i), void *argument);

#endif
