#include "compute/workspace.h"

/* A spare buffer serves a tensor of down to an eighth of its size. An image shrinks from layer to layer, and
 * would otherwise need new buffers of every size. */
enum { CLASSES_TO_BORROW_FROM = 3 };

static uint64_t class_capacity(size_t size_class) { return (uint64_t)CACHE_LINE << size_class; }

size_t capacity_of(const struct buffer *buffer) {
    return buffer ? (size_t)class_capacity(buffer->size_class) : 0;
}

static struct buffer *take_spare(struct workspace *workspace, size_t size_class) {
    for (size_t i = size_class; i <= size_class + CLASSES_TO_BORROW_FROM && i < SIZE_CLASSES; i++) {
        struct buffer *buffer = workspace->spare[i];
        if (!buffer) continue;
        workspace->spare[i] = buffer->next;
        return buffer;
    }
    return NULL;
}

struct buffer *take_buffer(struct workspace *workspace, size_t bytes) {
    size_t size_class = 0;
    while (size_class < SIZE_CLASSES && class_capacity(size_class) < bytes) size_class++;
    if (size_class == SIZE_CLASSES || class_capacity(size_class) > PTRDIFF_MAX)
        fail("out of memory, for %zu bytes", bytes);
    struct buffer *buffer = take_spare(workspace, size_class);
    if (!buffer) {
        buffer = NEW(&workspace->arena, struct buffer, 1);
        buffer->size_class = size_class;
        buffer->data = allocate(&workspace->arena, capacity_of(buffer), 1);
        ASAN_POISON_MEMORY_REGION(buffer->data, capacity_of(buffer));
    }
    ASAN_UNPOISON_MEMORY_REGION(buffer->data, bytes);
    buffer->holders = 1;
    buffer->next = workspace->taken;
    return workspace->taken = buffer;
}

void end_step(struct workspace *workspace) {
    while (workspace->taken) {
        struct buffer *buffer = workspace->taken;
        workspace->taken = buffer->next;
        release_buffer(workspace, buffer);
    }
}

void hold_buffer(struct buffer *buffer) {
    if (buffer) buffer->holders++;
}

void release_buffer(struct workspace *workspace, struct buffer *buffer) {
    if (!buffer || --buffer->holders) return;
    ASAN_POISON_MEMORY_REGION(buffer->data, capacity_of(buffer));
    buffer->next = workspace->spare[buffer->size_class];
    workspace->spare[buffer->size_class] = buffer;
}
