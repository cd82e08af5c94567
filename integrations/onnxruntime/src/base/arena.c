#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/system.h"

enum { SMALLEST_SLAB = 64 << 10, LARGEST_SLAB = 128 << 20, HUGE_PAGE = 2 << 20 };

struct slab {
    struct slab *older;
    size_t bytes;
};

/* Slabs grow with the arena, so that a large model's weights lie on huge pages. A run reads them all once,
 * and would otherwise miss the TLB on every 4 KiB. */
static void start_slab(struct arena *arena, size_t least) {
    size_t room = arena->total < LARGEST_SLAB ? arena->total + SMALLEST_SLAB : LARGEST_SLAB;
    if (room < least) room = least;
    size_t alignment = room < 2 * HUGE_PAGE ? CACHE_LINE : HUGE_PAGE;
    struct slab *slab = map_pages(room + alignment);
    if (!slab) fail("out of memory, for %zu bytes", least);
    *slab = (struct slab){arena->newest, room + alignment};
    char *start = (char *)(slab + 1) + -(uintptr_t)(slab + 1) % alignment;
    *arena = (struct arena){slab, start, room, arena->total + room};
    if (alignment == HUGE_PAGE) ask_for_huge_pages(start, room);
    ASAN_POISON_MEMORY_REGION(start, room);
}

void *allocate(struct arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        fail("out of memory, for %zu items of %zu bytes", count, size);
    size_t alignment = bytes < 8 * CACHE_LINE ? _Alignof(max_align_t) : CACHE_LINE;
    if (arena->left < bytes + alignment + RED_ZONE) start_slab(arena, bytes + alignment + RED_ZONE);
    char *start = arena->next + -(uintptr_t)arena->next % alignment, *end = start + bytes + RED_ZONE;
    arena->left -= (size_t)(end - arena->next);
    arena->next = end;
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    return start;
}

void *duplicate(struct arena *arena, const void *data, size_t bytes) {
    void *copy = allocate(arena, bytes, 1);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *format_string(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = allocate(arena, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void free_arena(struct arena *arena) {
    for (struct slab *slab = arena->newest, *older; slab; slab = older) {
        older = slab->older;
        ASAN_UNPOISON_MEMORY_REGION(slab, slab->bytes);
        unmap_pages(slab, slab->bytes);
    }
    *arena = (struct arena){0};
}
