/* Errors. fail() unwinds to the nearest guard(), so all memory belongs to an arena, and nothing may fail
 * under a lock or inside a callback from halfk. */
#ifndef PROVIDER_FAILURE_H
#define PROVIDER_FAILURE_H

#include <halfk/halfk.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#if defined(__MINGW32__) && !defined(__clang__) /* there GCC's printf means Microsoft's, which has no %zu */
#define PRINTF_LIKE(position) __attribute__((format(gnu_printf, position, (position) + 1)))
#else
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#endif

enum { MESSAGE_SIZE = 512 };

/* Runs body(argument). Returns NULL, or the message of its failure, which lasts until the thread's next. */
const char *guard(void (*body)(void *argument), void *argument);

_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);

/* Names the node that this thread's next failure is about. */
void blame(const char *label, const char *name);

void check_halfk(halfk_status status);

#endif
