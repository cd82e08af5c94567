/* The only file that uses OpenMP, so that a static link pulls it in only for halfk_openmp_threadpool. */
#include "common.h"

#if defined(_OPENMP)

#include <omp.h>
#include <pthread.h>

/* A child has none of OpenMP's threads, and would wait for them for ever. */
static bool is_forked_child;

static void note_fork(void) { is_forked_child = true; }

/* At load, since the program itself may use OpenMP and fork before it first asks for a pool. */
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

static size_t default_threads(void) { return (size_t)omp_get_max_threads(); }

/* GNU's runtime ends and restarts threads whenever the team's size changes, so keep it steady. */
static int team_size(const halfk_threadpool *pool, size_t tasks) {
    return (int)smaller(or_default(pool->threads, 1), larger(tasks, default_threads()));
}

#else

static size_t default_threads(void) { return 1; }

#endif

static void parallel_for(const halfk_threadpool *self, size_t count, void (*task)(void *argument, size_t i),
                         void *argument) {
    (void)self;
#if defined(_OPENMP)
    if (!is_forked_child && count > 1) {
#pragma omp parallel num_threads(team_size(self, count))
        for (size_t i = (size_t)omp_get_thread_num(); i < count; i += (size_t)omp_get_num_threads())
            task(argument, i);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++) task(argument, i);
}

halfk_threadpool halfk_openmp_threadpool(size_t threads) {
#if !defined(_OPENMP)
    threads = 1;
#endif
    return (halfk_threadpool){.threads = or_default(threads, default_threads()),
                              .parallel_for = parallel_for};
}
