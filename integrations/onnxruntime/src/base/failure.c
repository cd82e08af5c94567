#include "base/failure.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct {
    jmp_buf *target;
    const char *label, *name;
    char message[MESSAGE_SIZE];
} trap;

const char *guard(void (*body)(void *argument), void *argument) {
    jmp_buf target, *outer = trap.target;
    trap.target = &target;
    if (setjmp(target) == 0) {
        body(argument);
        trap.message[0] = 0;
    }
    trap.target = outer;
    blame(NULL, NULL);
    return trap.message[0] ? trap.message : NULL;
}

void blame(const char *label, const char *name) {
    trap.label = label;
    trap.name = name;
}

void fail(const char *format, ...) {
    char message[MESSAGE_SIZE]; /* an argument may be the last failure's message */
    int used =
        trap.label ? snprintf(message, sizeof message, "%.60s \"%.160s\": ", trap.label, trap.name) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - (size_t)used, format, arguments);
    va_end(arguments);
    memcpy(trap.message, message, sizeof message);
    longjmp(*trap.target, 1);
}

void check_halfk(halfk_status status) {
    if (status != HALFK_OK) fail("%s", halfk_last_error());
}
