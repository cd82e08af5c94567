#include "support/arena.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support/failure.h"

struct allocation {
    struct allocation *older;
    max_align_t data[];
};

static void *adopt(struct arena *arena, struct allocation *allocation, size_t count, size_t size) {
    if (!allocation) fail("out of memory, for %zu items of %zu bytes", count, size);
    allocation->older = arena->newest;
    arena->newest = allocation;
    return allocation->data;
}

void *allocate(struct arena *arena, size_t count, size_t size) {
    bool fits = count <= PTRDIFF_MAX / size;
    return adopt(arena, fits ? calloc(1, sizeof(struct allocation) + count * size) : NULL, count, size);
}

/* Tensors are cut from slabs that grow with the arena, so that a large model's weights lie on huge pages. A
 * run reads them all once, and would otherwise miss the TLB on every 4 KiB. */
static void start_slab(struct arena *arena, size_t least) {
    enum { HUGE_PAGE = 2 << 20, LARGEST_SLAB = 128 << 20 };
    size_t bytes = arena->slab_total < LARGEST_SLAB ? arena->slab_total : LARGEST_SLAB;
    if (bytes < least) bytes = least;
    size_t alignment = bytes < HUGE_PAGE ? CACHE_LINE : HUGE_PAGE;
    char *start = adopt(arena, malloc(sizeof(struct allocation) + bytes + alignment), bytes, 1);
    arena->slab = start + -(uintptr_t)start % alignment;
    arena->slab_left = bytes;
    arena->slab_total += bytes;
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE) madvise(arena->slab, bytes, MADV_HUGEPAGE);
#endif
}

void *allocate_aligned(struct arena *arena, size_t bytes) {
    bytes += -bytes % CACHE_LINE;
    if (!arena->slab || arena->slab_left < bytes) start_slab(arena, bytes);
    arena->slab += bytes;
    arena->slab_left -= bytes;
    return arena->slab - bytes;
}

char *copy_string(struct arena *arena, const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(allocate(arena, size, 1), text, size);
}

void free_arena(struct arena *arena) {
    while (arena->newest) {
        struct allocation *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
}
