/* Memory that is all freed at once, and then goes straight back to the system. */
#ifndef PROVIDER_ARENA_H
#define PROVIDER_ARENA_H

#include "base/failure.h"

enum { CACHE_LINE = 64 };

/* It starts zeroed. */
struct arena {
    struct slab *newest;
    char *next; /* in the newest slab */
    size_t left, total;
};

/* Zeroed, and never NULL. All but the smallest allocations start on a cache line. */
void *allocate(struct arena *arena, size_t count, size_t size);
#define NEW(arena, type, count) ((type *)allocate(arena, count, sizeof(type)))

void *duplicate(struct arena *arena, const void *data, size_t bytes);
char *format_string(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);

void free_arena(struct arena *arena);

/* These show AddressSanitizer which bytes are in use. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
enum { RED_ZONE = 0 };
#endif

#endif
