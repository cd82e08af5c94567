#include "base/map.h"

#include <string.h>

static const uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15;

static uint64_t mix(uint64_t state, uint64_t word) {
    state = (state ^ word) * GOLDEN_RATIO;
    state = (state ^ state >> 32) * GOLDEN_RATIO;
    return state ^ state >> 29;
}

static struct digest absorb(struct digest digest, const char *data, size_t bytes) {
    struct digest block = {0};
    memcpy(&block, data, bytes);
    for (size_t i = 0; i < LENGTH(block.words); i++) digest.words[i] = mix(digest.words[i], block.words[i]);
    return digest;
}

struct digest digest_of(const void *data, size_t bytes) {
    struct digest digest = {{bytes + 1, bytes + 2, bytes + 3, bytes + 4}};
    const char *next = data;
    for (; bytes >= sizeof digest; bytes -= sizeof digest, next += sizeof digest)
        digest = absorb(digest, next, sizeof digest);
    return bytes ? absorb(digest, next, bytes) : digest;
}

static struct entry *place_of(const struct map *map, const char *key) {
    struct digest digest = digest_of(key, strlen(key));
    size_t i =
        (size_t)(digest.words[0] + digest.words[1] + digest.words[2] + digest.words[3]) % map->capacity;
    while (map->entries[i].key && strcmp(map->entries[i].key, key) != 0) i = (i + 1) % map->capacity;
    return &map->entries[i];
}

void *find_item(const struct map *map, const char *key) {
    return map->count ? place_of(map, key)->item : NULL;
}

static void grow(struct map *map, struct arena *arena) {
    struct map old = *map;
    size_t capacity = 4 * old.capacity + 13;
    *map = (struct map){NEW(arena, struct entry, capacity), old.count, capacity};
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key) *place_of(map, old.entries[i].key) = old.entries[i];
}

struct entry *entry_for(struct map *map, struct arena *arena, const char *key) {
    if (2 * map->count >= map->capacity) grow(map, arena);
    struct entry *entry = place_of(map, key);
    if (entry->key) return entry;
    entry->key = duplicate(arena, key, strlen(key) + 1);
    map->count++;
    return entry;
}
