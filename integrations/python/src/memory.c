/* malloc gives large blocks back to the system, and faulting them in again can take longer than the layer
 * that fills them. So the last few that were returned are kept. */
#include "memory.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

enum {
    CACHE_LINE = 64,
    HUGE_PAGE = 2 << 20,
    LEAST_WORTH_KEEPING = 64 << 10,
    MOST_BLOCKS_KEPT = 32,
    MOST_BYTES_KEPT = 128 << 20
};

/* It lies just before the memory that it describes. */
struct block {
    void *allocation;
    size_t bytes;
};

/* Oldest first. A thread that finds them in use goes to malloc, so none waits, not even in a forked child. */
static struct block *kept[MOST_BLOCKS_KEPT];
static size_t kept_count, kept_bytes;
static atomic_bool is_in_use;

static struct block *take_kept(size_t i) {
    struct block *block = kept[i];
    for (kept_count--; i < kept_count; i++) kept[i] = kept[i + 1];
    kept_bytes -= block->bytes;
    return block;
}

/* The newest that fits is the likeliest to be in the cache still. */
static struct block *reuse(size_t bytes) {
    if (bytes < LEAST_WORTH_KEEPING || atomic_exchange(&is_in_use, true)) return NULL;
    struct block *block = NULL;
    for (size_t i = kept_count; !block && i-- > 0;)
        if (kept[i]->bytes >= bytes && kept[i]->bytes / 2 <= bytes) block = take_kept(i);
    is_in_use = false;
    return block;
}

static void ask_for_huge_pages(char *start, size_t bytes) {
#ifdef __linux__
    size_t skipped = -(uintptr_t)start % HUGE_PAGE;
    if (bytes >= skipped + HUGE_PAGE)
        madvise(start + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)start, (void)bytes;
#endif
}

void *allocate_memory(size_t bytes) {
    char *allocation = bytes <= PTRDIFF_MAX ? malloc(sizeof(struct block) + CACHE_LINE + bytes) : NULL;
    if (!allocation) return NULL;
    char *memory = allocation + sizeof(struct block);
    memory += -(uintptr_t)memory % CACHE_LINE;
    ((struct block *)memory)[-1] = (struct block){allocation, bytes};
    ask_for_huge_pages(memory, bytes);
    return memory;
}

void free_memory(void *memory) {
    if (memory) free(((struct block *)memory)[-1].allocation);
}

void *take_memory(size_t bytes) {
    struct block *block = reuse(bytes);
    return block ? block + 1 : allocate_memory(bytes);
}

void return_memory(void *memory) {
    if (!memory) return;
    struct block *block = (struct block *)memory - 1;
    if (block->bytes < LEAST_WORTH_KEEPING || block->bytes > MOST_BYTES_KEPT ||
        atomic_exchange(&is_in_use, true)) {
        free(block->allocation);
        return;
    }
    while (kept_count == MOST_BLOCKS_KEPT || kept_bytes + block->bytes > MOST_BYTES_KEPT)
        free(take_kept(0)->allocation);
    kept[kept_count++] = block;
    kept_bytes += block->bytes;
    is_in_use = false;
}
