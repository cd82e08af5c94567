/* Memory that starts on a cache line. C11's aligned_alloc is missing on Windows, and on Android before
 * API 28. */
#ifndef HALFK_MEMORY_H
#define HALFK_MEMORY_H

#include "common.h"

#include <stdlib.h>

/* halfk_allocate_aligned takes any size, and returns NULL if there is no memory. halfk_free_aligned takes
 * what that gave, or NULL. */
#if defined(_WIN32)

#include <malloc.h>

INLINE void *halfk_allocate_aligned(size_t bytes) { return _aligned_malloc(bytes, CACHE_LINE); }
INLINE void halfk_free_aligned(void *memory) { _aligned_free(memory); }

#else

INLINE void *halfk_allocate_aligned(size_t bytes) {
    void *memory = NULL;
    return posix_memalign(&memory, CACHE_LINE, bytes) == 0 ? memory : NULL;
}

INLINE void halfk_free_aligned(void *memory) { free(memory); }

#endif

#endif
