#include "pthread_pool.h"

#include <pthread.h>
#include <stdlib.h>

/* adapter: begin */
static void run_on_engine(const halfk_threadpool *self, size_t count, void (*task)(void *argument, size_t i),
                          void *argument) {
    engine_pool_run(self->context, count, task, argument); /* returns when every task has */
}

halfk_threadpool engine_pool_for_halfk(struct engine_pool *pool) {
    return (halfk_threadpool){
        .threads = engine_pool_threads(pool),
        .parallel_for = run_on_engine,
        .context = pool,
    };
}
/* adapter: end */

struct engine_pool {
    pthread_mutex_t lock; /* guards every field but the workers */
    pthread_cond_t jobs_posted, jobs_finished;
    void (*job)(void *, size_t);
    void *argument;
    size_t count, started, finished;
    bool busy, closing;
    size_t worker_count;
    pthread_t workers[];
};

/* Enters and leaves with the lock held. */
static void run_posted_jobs(struct engine_pool *pool) {
    while (pool->started < pool->count) {
        size_t i = pool->started++;
        pthread_mutex_unlock(&pool->lock);
        pool->job(pool->argument, i);
        pthread_mutex_lock(&pool->lock);
        if (++pool->finished == pool->count) pthread_cond_signal(&pool->jobs_finished);
    }
}

static void *work(void *argument) {
    struct engine_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    for (run_posted_jobs(pool); !pool->closing; run_posted_jobs(pool))
        pthread_cond_wait(&pool->jobs_posted, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct engine_pool *engine_pool_create(size_t threads) {
    struct engine_pool *pool = calloc(1, sizeof *pool + threads * sizeof(pthread_t));
    if (!pool) return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->jobs_posted, NULL);
    pthread_cond_init(&pool->jobs_finished, NULL);
    for (; pool->worker_count + 1 < threads; pool->worker_count++) {
        if (pthread_create(&pool->workers[pool->worker_count], NULL, work, pool) != 0) {
            engine_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void engine_pool_destroy(struct engine_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->jobs_posted);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i], NULL);
    pthread_cond_destroy(&pool->jobs_finished);
    pthread_cond_destroy(&pool->jobs_posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

size_t engine_pool_threads(const struct engine_pool *pool) { return pool->worker_count + 1; }

void engine_pool_run(struct engine_pool *pool, size_t count, void (*job)(void *, size_t), void *argument) {
    pthread_mutex_lock(&pool->lock);
    if (pool->busy) {
        pthread_mutex_unlock(&pool->lock);
        for (size_t i = 0; i < count; i++) job(argument, i);
        return;
    }
    pool->busy = true;
    pool->job = job;
    pool->argument = argument;
    pool->count = count;
    pool->started = pool->finished = 0;
    pthread_cond_broadcast(&pool->jobs_posted);
    run_posted_jobs(pool);
    while (pool->finished < count) pthread_cond_wait(&pool->jobs_finished, &pool->lock);
    pool->busy = false;
    pthread_mutex_unlock(&pool->lock);
}
