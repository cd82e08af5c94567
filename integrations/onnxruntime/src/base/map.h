/* A hash table from strings to pointers. */
#ifndef PROVIDER_MAP_H
#define PROVIDER_MAP_H

#include "base/arena.h"

struct entry {
    const char *key;
    void *item;
};

/* It starts zeroed. */
struct map {
    struct entry *entries;
    size_t count, capacity;
};

/* NULL if there is none. */
void *find_item(const struct map *map, const char *key);

/* Adds the entry, with a copy of the key and no item, if there is none. It may move when the next is added.
 */
struct entry *entry_for(struct map *map, struct arena *arena, const char *key);

/* Wide enough to stand for the bytes themselves. */
struct digest {
    uint64_t words[4];
};
struct digest digest_of(const void *data, size_t bytes);

#endif
