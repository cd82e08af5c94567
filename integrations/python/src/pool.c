#include <Python.h>

#include "pool.h"

#include <stdatomic.h>

#ifdef _WIN32
#include <windows.h>
#define sched_yield SwitchToThread
#else
#include <sched.h>
#endif

enum { MOST_THREADS = 512, YIELDS_BEFORE_SLEEP = 5000 };

struct loop {
    void (*task)(void *argument, size_t i);
    void *argument;
    size_t count;
    atomic_bool is_taken[MOST_THREADS];
};

static void start_loop(struct loop *loop, size_t count, void (*task)(void *, size_t), void *argument) {
    loop->task = task;
    loop->argument = argument;
    loop->count = count;
    for (size_t i = 0; i < count; i++) atomic_init(&loop->is_taken[i], false);
}

/* A thread's own task has its data in that thread's cache. Then it takes those of any threads that are late.
 */
static void take_tasks(struct loop *loop, size_t thread) {
    for (size_t step = 0; step < loop->count; step++) {
        size_t i = (thread + step) % loop->count;
        if (!loop->is_taken[i] && !atomic_exchange(&loop->is_taken[i], true)) loop->task(loop->argument, i);
    }
}

/* ---- The extension's own threads ---- */

enum state { IDLE, ASLEEP, CALLED, WORKING };

static struct worker {
    _Alignas(64) atomic_int state;
    PyThread_type_lock alarm; /* held, except to wake the worker */
} workers[MOST_THREADS - 1];

/* Whoever sets is_busy owns the other two. */
static atomic_bool is_busy;
static size_t started;
static struct loop own_loop;

static bool change_state(struct worker *worker, int from, int to) {
    return worker->state == from && atomic_compare_exchange_strong(&worker->state, &from, to);
}

static void serve(void *argument) {
    struct worker *worker = argument;
    for (size_t yields = 0;; yields++) {
        if (change_state(worker, CALLED, WORKING)) {
            take_tasks(&own_loop, (size_t)(worker - workers) + 1);
            worker->state = IDLE;
            yields = 0;
        } else if (yields >= YIELDS_BEFORE_SLEEP && change_state(worker, IDLE, ASLEEP)) {
            PyThread_acquire_lock(worker->alarm, WAIT_LOCK);
            yields = 0;
        } else {
            sched_yield();
        }
    }
}

static bool start_worker(struct worker *worker) {
    worker->state = IDLE;
    worker->alarm = PyThread_allocate_lock();
    if (!worker->alarm) return false;
    PyThread_acquire_lock(worker->alarm, WAIT_LOCK);
    if (PyThread_start_new_thread(serve, worker) != (unsigned long)-1) return true;
    PyThread_free_lock(worker->alarm);
    return false;
}

static void run_on_own_threads(const halfk_threadpool *pool, size_t count, void (*task)(void *, size_t),
                               void *argument) {
    (void)pool;
    if (count < 2 || atomic_exchange(&is_busy, true)) {
        for (size_t i = 0; i < count; i++) task(argument, i);
        return;
    }
    while (started < count - 1 && start_worker(&workers[started])) started++;
    size_t called = started < count - 1 ? started : count - 1;
    start_loop(&own_loop, count, task, argument);
    for (size_t i = 0; i < called; i++)
        if (atomic_exchange(&workers[i].state, CALLED) == ASLEEP) PyThread_release_lock(workers[i].alarm);
    take_tasks(&own_loop, 0);
    for (size_t i = 0; i < called; i++)
        if (!change_state(&workers[i], CALLED, IDLE))
            while (workers[i].state == WORKING) sched_yield();
    is_busy = false;
}

halfk_threadpool own_pool(size_t threads) {
    return (halfk_threadpool){.threads = threads < MOST_THREADS ? threads : MOST_THREADS,
                              .parallel_for = run_on_own_threads};
}

void forget_own_threads(void) {
    started = 0;
    is_busy = false;
}

/* ---- The host's OpenMP ---- */

static struct openmp openmp;

void share_openmp(struct openmp runtime) { openmp = runtime; }

static void join_loop(void *loop) { take_tasks(loop, (size_t)openmp.thread_number()); }

/* It always asks for all the threads, since GNU's runtime ends those that a region leaves out. */
static void run_on_openmp(const halfk_threadpool *pool, size_t count, void (*task)(void *, size_t),
                          void *argument) {
    struct loop loop;
    start_loop(&loop, count, task, argument);
    openmp.parallel(join_loop, &loop, (unsigned)pool->threads, 0);
}

halfk_threadpool host_pool(size_t threads) {
    halfk_threadpool pool = own_pool(threads);
    if (openmp.parallel) pool.parallel_for = run_on_openmp;
    return pool;
}
