/* The message behind halfk_last_error. */
#ifndef HALFK_ERROR_H
#define HALFK_ERROR_H

#include "common.h"
#include "platform/format.h"

/* Sets this thread's message to "call: ...". */
void halfk_set_error(const char *call, const char *format, ...) __attribute__((cold)) PRINTF_LIKE(2);

/* Says which entry of a batch the message is about. */
void halfk_blame_entry(size_t entry) __attribute__((cold));

/* Each sets the message, and is the status to return. */
#define INVALID(call, ...) (halfk_set_error(call, __VA_ARGS__), HALFK_INVALID_ARGUMENT)
#define UNSUPPORTED(call, ...) (halfk_set_error(call, __VA_ARGS__), HALFK_UNSUPPORTED)
#define OUT_OF_MEMORY(call, bytes)                                                                           \
    (halfk_set_error(call, "no memory for %zu bytes", bytes), HALFK_OUT_OF_MEMORY)

/* Returns from the calling function if the status is an error. */
#define TRY(expression)                                                                                      \
    do {                                                                                                     \
        halfk_status tried = (expression);                                                                   \
        if (tried != HALFK_OK) return tried;                                                                 \
    } while (0)

#endif
