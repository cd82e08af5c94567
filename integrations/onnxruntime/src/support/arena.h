/* Memory that is all freed at once. */
#ifndef PROVIDER_ARENA_H
#define PROVIDER_ARENA_H

#include <stddef.h>

enum { CACHE_LINE = 64 };

struct arena {
    struct allocation *newest;
    char *slab; /* what is left of the newest one */
    size_t slab_left, slab_total;
};

/* Zeroed, and never NULL. */
void *allocate(struct arena *arena, size_t count, size_t size);
#define NEW(arena, type, count) ((type *)allocate(arena, count, sizeof(type)))

/* For tensors: it starts on a cache line, and is not zeroed. */
void *allocate_aligned(struct arena *arena, size_t bytes);

char *copy_string(struct arena *arena, const char *text);

void free_arena(struct arena *arena);

#endif
