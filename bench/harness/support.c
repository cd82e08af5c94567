#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CACHE_LINE = 64, LONGEST_TEXT = 160 };

typedef struct deferred {
    void (*release)(void *object);
    void *object;
    struct deferred *earlier;
} deferred;

const char *program_name = "bench";
static deferred *latest;
static double row_bytes;

static void complain(const char *kind, const char *format, va_list arguments) {
    fprintf(stderr, "%s: %s: ", program_name, kind);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    complain("warning", format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    complain("error", format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

size_t product(size_t a, size_t b) {
    size_t result;
    if (__builtin_mul_overflow(a, b, &result)) fail("the shape is too big: %zu * %zu overflows", a, b);
    return result;
}

void *allocate(size_t count, size_t size) {
    size_t bytes = product(count, size);
    row_bytes += (double)bytes;
    /* The system may promise more memory than it has, and kill the process that touches it. */
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    size_t padded = (bytes / CACHE_LINE + 2) * CACHE_LINE;
    void *memory = row_bytes < installed && padded > bytes ? aligned_alloc(CACHE_LINE, padded) : NULL;
    if (!memory) fail("the shape is too big: cannot allocate %.3g GB", row_bytes / 1e9);
    defer(free, memory);
    return memset(memory, 0, padded);
}

void *duplicate(const void *source, size_t bytes) { return memcpy(allocate(bytes, 1), source, bytes); }

const char *text(const char *format, ...) {
    char *result = allocate(LONGEST_TEXT, 1);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result, LONGEST_TEXT, format, arguments);
    va_end(arguments);
    return result;
}

void defer(void (*release)(void *object), void *object) {
    deferred *entry = malloc(sizeof *entry);
    if (!entry) fail("out of memory");
    *entry = (deferred){release, object, latest};
    latest = entry;
}

void release_row(void) {
    while (latest) {
        deferred *entry = latest;
        latest = entry->earlier;
        entry->release(entry->object);
        free(entry);
    }
    row_bytes = 0;
}
