#include "scratch.h"

#include "platform/memory.h"
#include "platform/threads.h"

struct block {
    size_t capacity;
    _Alignas(CACHE_LINE) char bytes[];
};

void *halfk_take_scratch(size_t bytes) {
    struct block *block = halfk_take_kept_block();
    if (block && block->capacity >= bytes) return block->bytes;
    halfk_free_aligned(block);
    block = halfk_allocate_aligned(sizeof *block + bytes);
    if (!block) return NULL;
    block->capacity = bytes;
    return block->bytes;
}

void halfk_return_scratch(void *scratch) {
    halfk_keep_block((char *)scratch - offsetof(struct block, bytes));
}
