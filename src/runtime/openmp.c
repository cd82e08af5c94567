/* The only file that uses OpenMP, so that a static link pulls it in only for halfk_openmp_threadpool. */
#include "common.h"

#if defined(_OPENMP)

#include "platform/process.h"

#include <omp.h>
#include <stdatomic.h>

/* OpenMP's idle threads would crash if a dlclose of this library took their code with it. */
static void keep_runtime_loaded(void) {
    static atomic_bool is_kept;
    if (!is_kept && !atomic_exchange(&is_kept, true)) halfk_keep_loaded((void (*)(void))omp_get_max_threads);
}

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
    /* A child has none of OpenMP's threads, and would wait for them for ever. */
    if (count > 1 && !halfk_is_forked_child()) {
        keep_runtime_loaded();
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
