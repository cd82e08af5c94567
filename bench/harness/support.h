/* Messages, and memory that lasts until the current row of the table ends. Failures end the program. */
#ifndef BENCH_SUPPORT_H
#define BENCH_SUPPORT_H

#include <halfk/halfk.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

extern const char *program_name;

/* Each prints one line on stderr. */
PRINTF_LIKE void warning(const char *format, ...);
PRINTF_LIKE _Noreturn void fail(const char *format, ...);

/* Fails with halfk's own message unless the call succeeded. */
static inline void require_ok(halfk_status status) {
    if (status != HALFK_OK) fail("%s", halfk_last_error());
}

/* a * b, where it fits. */
size_t product(size_t a, size_t b);

/* Zeroed, aligned to a cache line, and followed by a spare one, since XNNPACK reads past the end. */
void *allocate(size_t count, size_t size);
void *duplicate(const void *source, size_t bytes);
PRINTF_LIKE const char *text(const char *format, ...);

/* Has release_row() call release(object). The last deferred is the first released. */
void defer(void (*release)(void *object), void *object);
void release_row(void);

#endif
