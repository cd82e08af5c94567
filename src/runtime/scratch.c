#include "scratch.h"

#include "platform/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct block {
    size_t capacity;
    _Alignas(CACHE_LINE) char bytes[];
};

static pthread_key_t cache;
static atomic_bool has_cache;

/* The destructor is libc's own, so a thread may outlive a module that this library was linked into. */
static void create_cache(void) { has_cache = pthread_key_create(&cache, free) == 0; }

/* A process has few keys, and may load and unload such a module any number of times. */
__attribute__((destructor)) static void delete_cache(void) {
    if (!atomic_exchange(&has_cache, false)) return;
    free(pthread_getspecific(cache));
    pthread_key_delete(cache);
}

static struct block *take_cached(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_cache);
    struct block *block = has_cache ? pthread_getspecific(cache) : NULL;
    if (block) pthread_setspecific(cache, NULL);
    return block;
}

void *halfk_take_scratch(size_t bytes) {
    struct block *block = take_cached();
    if (block && block->capacity >= bytes) return block->bytes;
    free(block);
    block = halfk_allocate_aligned(sizeof *block + bytes);
    if (!block) return NULL;
    block->capacity = bytes;
    return block->bytes;
}

void halfk_return_scratch(void *scratch) {
    struct block *block = (struct block *)((char *)scratch - offsetof(struct block, bytes));
    free(take_cached()); /* a callback's */
    if (!has_cache || pthread_setspecific(cache, block) != 0) free(block);
}
