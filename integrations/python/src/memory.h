/* Memory for results, copies and packed weights. Any thread may call these, without the GIL. */
#ifndef EXTENSION_MEMORY_H
#define EXTENSION_MEMORY_H

#include <stddef.h>

/* Aligned to a cache line; NULL if there is none. NULL may be freed. */
void *allocate_memory(size_t bytes);
void free_memory(void *memory);

/* The same, for memory that will soon be returned, and that may then be kept for the next taker. */
void *take_memory(size_t bytes);
void return_memory(void *memory);

#endif
