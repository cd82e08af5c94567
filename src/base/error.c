#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[256];

const char *halfk_last_error(void) { return message; }

void halfk_set_error(const char *call, const char *format, ...) {
    char cause[sizeof message - 48]; /* apart, since an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    snprintf(message, sizeof message, "%.40s: %s", call, cause);
}

void halfk_blame_entry(size_t entry) {
    size_t length = strlen(message);
    snprintf(message + length, sizeof message - length, ", in entry %zu", entry);
}
