#include "cold.h"
#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64, LEAST_CACHE = 32 << 20, CACHES_TO_FILL = 3 };

/* From Linux, since the C library may add up the caches of a whole AMD socket. */
static size_t last_cache_bytes(void) {
    char kibibytes[32] = "";
    FILE *file = fopen("/sys/devices/system/cpu/cpu0/cache/index3/size", "r");
    if (!file) return LEAST_CACHE;
    size_t bytes = fgets(kibibytes, sizeof kibibytes, file) ? (size_t)strtoul(kibibytes, NULL, 10) << 10 : 0;
    fclose(file);
    return bytes > LEAST_CACHE ? bytes : LEAST_CACHE;
}

static size_t in_whole_lines(size_t bytes) { return (bytes / CACHE_LINE + 1) * CACHE_LINE; }

size_t cold_copies(size_t bytes) {
    return options.cold ? CACHES_TO_FILL * last_cache_bytes() / in_whole_lines(bytes) + 1 : 1;
}

rotation rotate(const void *weights, size_t bytes) {
    rotation r = {.first = weights, .stride = in_whole_lines(bytes), .count = cold_copies(bytes)};
    if (r.count == 1) return r;
    char *copies = allocate(r.count, r.stride);
    for (size_t i = 0; i < r.count; i++) memcpy(copies + i * r.stride, weights, bytes);
    r.first = copies;
    return r;
}
