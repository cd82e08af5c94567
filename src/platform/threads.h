/* The little that the library needs of the system's threads. */
#ifndef HALFK_THREADS_H
#define HALFK_THREADS_H

#if defined(_WIN32)
typedef void *once_control; /* an INIT_ONCE, without the macros of <windows.h> */
#define NOT_YET_RUN 0
#else
#include <pthread.h>
typedef pthread_once_t once_control;
#define NOT_YET_RUN PTHREAD_ONCE_INIT
#endif

/* Returns once `function` has run, on this thread or on another. */
void halfk_run_once(once_control *once, void (*function)(void));

/* A thread may keep one block from halfk_allocate_aligned, which is freed when it exits. Taking the block, or
 * NULL, leaves none kept. Keeping a block frees the one that was kept before. */
void *halfk_take_kept_block(void);
void halfk_keep_block(void *block);

#endif
