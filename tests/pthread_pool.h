/* A small pthread pool of the kind that an engine already has, and its adapter to halfk. */
#ifndef HALFK_TESTS_PTHREAD_POOL_H
#define HALFK_TESTS_PTHREAD_POOL_H

#include <halfk/halfk.h>

struct engine_pool;

/* `threads` counts the caller, which works too. Returns NULL on failure. */
struct engine_pool *engine_pool_create(size_t threads);
void engine_pool_destroy(struct engine_pool *pool);
size_t engine_pool_threads(const struct engine_pool *pool);

/* Runs job(argument, i) for every i < count, and waits. A call that finds the pool busy works alone, so jobs
 * may use the pool too. */
void engine_pool_run(struct engine_pool *pool, size_t count, void (*job)(void *, size_t), void *argument);

halfk_threadpool engine_pool_for_halfk(struct engine_pool *pool);

#endif
