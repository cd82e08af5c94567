#include "runtime/workspace.h"

#include <stdlib.h>

#include "support/arena.h"
#include "support/failure.h"

/* Shows AddressSanitizer which bytes are in use. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

/* Sizes are powers of two, so a tensor that grows with each run keeps its buffer. The unused end of a large
 * one is never touched, and costs only address space. */
enum { SIZE_CLASSES = 48 };

struct buffer {
    struct buffer *next; /* among the spare ones of its size, or those taken in this step */
    struct buffer *older;
    size_t holders, size_class;
    void *data;
};

struct workspace {
    struct arena arena;
    struct workspace *next;
    struct buffer *spare[SIZE_CLASSES]; /* the last one released comes first, as it may still be in cache */
    struct buffer *taken, *newest;
};

static uint64_t capacity(size_t size_class) { return (uint64_t)CACHE_LINE << size_class; }

static void make_spare(struct workspace *workspace, struct buffer *buffer) {
    ASAN_POISON_MEMORY_REGION(buffer->data, capacity(buffer->size_class));
    buffer->next = workspace->spare[buffer->size_class];
    workspace->spare[buffer->size_class] = buffer;
}

struct workspace *borrow_workspace(struct workspaces *all) {
    pthread_mutex_lock(&all->lock);
    struct workspace *workspace = all->idle;
    if (workspace) all->idle = workspace->next;
    pthread_mutex_unlock(&all->lock);
    return workspace ? workspace : calloc(1, sizeof *workspace);
}

void return_workspace(struct workspaces *all, struct workspace *workspace) {
    *workspace = (struct workspace){.arena = workspace->arena, .newest = workspace->newest};
    for (struct buffer *buffer = workspace->newest; buffer; buffer = buffer->older)
        make_spare(workspace, buffer);
    pthread_mutex_lock(&all->lock);
    workspace->next = all->idle;
    all->idle = workspace;
    pthread_mutex_unlock(&all->lock);
}

void free_workspaces(struct workspaces *all) {
    while (all->idle) {
        struct workspace *workspace = all->idle;
        all->idle = workspace->next;
        free_arena(&workspace->arena);
        free(workspace);
    }
    pthread_mutex_destroy(&all->lock);
}

struct buffer *take_buffer(struct workspace *workspace, size_t bytes) {
    size_t size_class = 0;
    while (size_class < SIZE_CLASSES && capacity(size_class) < bytes) size_class++;
    if (size_class == SIZE_CLASSES || capacity(size_class) > PTRDIFF_MAX)
        fail("out of memory, for %zu bytes", bytes);
    struct buffer *buffer = workspace->spare[size_class];
    if (buffer) {
        workspace->spare[size_class] = buffer->next;
    } else {
        void *data = allocate_aligned(&workspace->arena, (size_t)capacity(size_class));
        buffer = NEW(&workspace->arena, struct buffer, 1);
        *buffer = (struct buffer){.older = workspace->newest, .size_class = size_class, .data = data};
        workspace->newest = buffer;
        ASAN_POISON_MEMORY_REGION(data, capacity(size_class));
    }
    ASAN_UNPOISON_MEMORY_REGION(buffer->data, bytes);
    buffer->holders = 1;
    buffer->next = workspace->taken;
    return workspace->taken = buffer;
}

void *buffer_data(struct buffer *buffer) { return buffer->data; }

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
    if (buffer && --buffer->holders == 0) make_spare(workspace, buffer);
}
