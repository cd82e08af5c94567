#include "allocations.h"

#include "check.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

struct block {
    void *address;
    size_t bytes;
};

static atomic_bool watching;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocations seen;
static size_t failing_request;
static struct block live[256];
static size_t live_count;

void start_watching_allocations(size_t failing) {
    seen = (struct allocations){0};
    failing_request = failing;
    live_count = 0;
    watching = true;
}

struct allocations stop_watching_allocations(void) {
    watching = false;
    return seen;
}

/* Notes a new block, or gives it back through `release` if this is the request to fail. */
static void *granted(void *address, size_t bytes, void (*release)(void *)) {
    if (!watching) return address;
    pthread_mutex_lock(&lock);
    if (++seen.requests == failing_request) {
        release(address);
        address = NULL;
    } else {
        expect(live_count < COUNT_OF(live), "more than %zu blocks are allocated at once", live_count);
        live[live_count++] = (struct block){address, bytes};
        seen.live_bytes += bytes;
        if (seen.live_bytes > seen.peak_bytes) seen.peak_bytes = seen.live_bytes;
    }
    pthread_mutex_unlock(&lock);
    return address;
}

static void note_release(const void *address) {
    if (!watching) return;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < live_count; i++) {
        if (live[i].address != address) continue;
        seen.live_bytes -= live[i].bytes;
        live[i] = live[--live_count];
        break;
    }
    pthread_mutex_unlock(&lock);
}

#if defined(_WIN32)

/* A DLL's function is called through a pointer with an __imp_ name. malloc is left alone, since MinGW's own
 * threads and thread-local variables use it. */
extern void *(*__real___imp__aligned_malloc)(size_t bytes, size_t alignment);
extern void (*__real___imp__aligned_free)(void *address);

static void *watched_malloc(size_t bytes, size_t alignment) {
    return granted(__real___imp__aligned_malloc(bytes, alignment), bytes, __real___imp__aligned_free);
}

static void watched_free(void *address) {
    note_release(address);
    __real___imp__aligned_free(address);
}

void *(*__wrap___imp__aligned_malloc)(size_t bytes, size_t alignment) = watched_malloc;
void (*__wrap___imp__aligned_free)(void *address) = watched_free;

#else

void *__real_malloc(size_t bytes), *__wrap_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
int __real_posix_memalign(void **address, size_t alignment, size_t bytes);
int __wrap_posix_memalign(void **address, size_t alignment, size_t bytes);
void __real_free(void *address), __wrap_free(void *address);

void *__wrap_malloc(size_t bytes) { return granted(__real_malloc(bytes), bytes, __real_free); }

void *__wrap_calloc(size_t count, size_t size) {
    return granted(__real_calloc(count, size), count * size, __real_free);
}

int __wrap_posix_memalign(void **address, size_t alignment, size_t bytes) {
    if (__real_posix_memalign(address, alignment, bytes) != 0) return ENOMEM;
    *address = granted(*address, bytes, __real_free);
    return *address ? 0 : ENOMEM;
}

void __wrap_free(void *address) {
    note_release(address);
    __real_free(address);
}

#endif
