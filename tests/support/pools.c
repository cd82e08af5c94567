#include "pools.h"

#include "pthread_pool.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_THREADS = 8 };

const char *pool_name(enum pool_kind kind) {
    static const char *const names[] = {"no pool", "pthread pool", "reverse pool", "shares", "OpenMP"};
    return names[kind];
}

struct pool draw_pool(struct source *source) {
    enum pool_kind kind = (enum pool_kind)draw_below(source, OPENMP_POOL);
    return POOL(kind, draw_below(source, MOST_THREADS + 1));
}

static struct engine_pool *engine;

static void stop_engine(void) { engine_pool_destroy(engine); }

static void start_engine(void) {
    engine = engine_pool_create(MOST_THREADS);
    expect(engine, "cannot start the pthread pool");
    atexit(stop_engine);
}

static void run_in_reverse(const halfk_threadpool *self, size_t count, void (*task)(void *, size_t),
                           void *argument) {
    struct pool *pool = self->context;
    expect(count <= 1 || count <= self->threads, "%zu tasks for %zu threads", count, self->threads);
    if (count > pool->most_tasks) pool->most_tasks = count;
    while (count-- > 0) task(argument, count);
}

halfk_threadpool pool_for_halfk(struct pool *pool) {
    static pthread_once_t engine_started = PTHREAD_ONCE_INIT;
    halfk_threadpool threads = {0};
    if (pool->kind == OPENMP_POOL) return halfk_openmp_threadpool(pool->threads);
    if (pool->kind == REVERSE_POOL)
        threads = (halfk_threadpool){.parallel_for = run_in_reverse, .context = pool};
    if (pool->kind == PTHREAD_POOL) {
        pthread_once(&engine_started, start_engine);
        threads = engine_pool_for_halfk(engine);
    }
    threads.threads = pool->threads;
    return threads;
}

struct new_thread {
    pthread_t thread;
    void (*job)(void *, size_t);
    void *argument;
    size_t index;
};

static void *run_job(void *argument) {
    const struct new_thread *self = argument;
    self->job(self->argument, self->index);
    return NULL;
}

void run_on_new_threads(size_t count, void (*job)(void *, size_t), void *argument) {
    struct new_thread threads[MOST_THREADS];
    expect(count <= MOST_THREADS, "%zu threads are too many", count);
    for (size_t i = 0; i < count; i++) {
        threads[i] = (struct new_thread){.job = job, .argument = argument, .index = i};
        expect(pthread_create(&threads[i].thread, NULL, run_job, &threads[i]) == 0, "cannot start a thread");
    }
    for (size_t i = 0; i < count; i++) pthread_join(threads[i].thread, NULL);
}

#if ADDRESS_SANITIZER
#include <sanitizer/lsan_interface.h>

/* LLVM's OpenMP runtime loses a block of its own when a team grows. This also hides a leak in a task that it
 * runs, but the other pools run the same tasks. */
const char *__lsan_default_suppressions(void) { return "leak:libomp.so"; }
#endif
