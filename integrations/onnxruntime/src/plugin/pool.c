#include "plugin/pool.h"

#include <sched.h>

#include "base/system.h"

/* In microseconds. A busy machine may keep a thread from answering, so a census that falls short of the limit
 * is repeated, at ever longer intervals. */
enum { TIME_TO_ANSWER = 2000, SHORTEST_INTERVAL = 200000 };

static int64_t now(void) { return nanoseconds() / 1000; }

static void parallel_for(const halfk_threadpool *pool, size_t count, void (*task)(void *, size_t),
                         void *argument) {
    /* Its only errors are exceptions that a task throws. */
    ort->ReleaseStatus(ort->KernelContext_ParallelFor(pool->context, task, count, 0, argument));
}

struct roll_call {
    size_t limit;
    int64_t deadline;
    atomic_size_t present;
};

/* A thread that has answered waits, so that it cannot answer twice. */
static void answer(void *argument, size_t task) {
    (void)task;
    struct roll_call *call = argument;
    if (now() >= call->deadline) return;
    atomic_fetch_add(&call->present, 1);
    while (atomic_load(&call->present) < call->limit && now() < call->deadline) sched_yield();
}

static void take_census(struct census *census, const halfk_threadpool *pool) {
    int64_t start = now(), due = atomic_load(&census->next), unset = 0;
    if (start < due) return;
    atomic_compare_exchange_strong(&census->first, &unset, start);
    if (!atomic_compare_exchange_strong(&census->next, &due,
                                        2 * start - atomic_load(&census->first) + SHORTEST_INTERVAL))
        return;
    struct roll_call call = {pool->threads, start + TIME_TO_ANSWER, 0};
    parallel_for(pool, pool->threads, answer, &call);
    if (call.present > census->threads) census->threads = call.present;
}

halfk_threadpool pool_for(const OrtKernelContext *context, struct census *census, size_t limit) {
    halfk_threadpool pool = {.threads = limit, .parallel_for = parallel_for, .context = (void *)context};
    if (limit > 1 && atomic_load(&census->threads) < limit) take_census(census, &pool);
    pool.threads = atomic_load(&census->threads);
    return pool;
}
