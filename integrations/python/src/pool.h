/* The threads that halfk's calls run on. */
#ifndef EXTENSION_POOL_H
#define EXTENSION_POOL_H

#include <halfk/halfk.h>

/* The extension's own threads, which start when first needed. A call that finds them busy runs alone. */
halfk_threadpool own_pool(size_t threads);

/* For a forked child, which has none of them. */
void forget_own_threads(void);

/* GOMP_parallel and omp_get_thread_num, which GNU's, LLVM's and Intel's OpenMP runtimes all export. */
struct openmp {
    void (*parallel)(void (*body)(void *), void *argument, unsigned threads, unsigned flags);
    int (*thread_number)(void);
};

/* The threads of the runtime that was last given to share_openmp(), or else the extension's own. */
halfk_threadpool host_pool(size_t threads);
void share_openmp(struct openmp runtime);

#endif
