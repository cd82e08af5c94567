/* Weights that come from DRAM. A model reads each layer's weights once between two uses, and by then the
 * caches have lost them. Under --cold, each contender gets enough copies to do the same, and uses them in
 * turn. */
#ifndef BENCH_COLD_H
#define BENCH_COLD_H

#include "support.h"

typedef struct {
    const char *first;
    size_t stride, count, next;
} rotation;

/* How many copies of weights of that size overflow the caches: 1 without --cold. */
size_t cold_copies(size_t bytes);

/* The weights must hold no pointer into themselves. Without --cold they are not copied. */
rotation rotate(const void *weights, size_t bytes);

static inline size_t next_index(rotation *r) {
    size_t index = r->next;
    r->next = index + 1 < r->count ? index + 1 : 0;
    return index;
}

static inline const void *next_copy(rotation *r) { return r->first + next_index(r) * r->stride; }

#endif
