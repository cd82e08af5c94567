#include "support/failure.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_SIZE = 512 };

const OrtApi *ort;

static _Thread_local struct {
    jmp_buf *target;
    const char *type, *name;
    OrtStatus *status;
} trap;

OrtStatus *guard(void (*body)(void *argument), void *argument) {
    jmp_buf target, *outer = trap.target;
    trap.target = &target;
    if (setjmp(target) == 0) {
        body(argument);
        trap.status = NULL;
    }
    trap.target = outer;
    blame(NULL, NULL);
    return trap.status;
}

void blame(const char *type, const char *name) {
    trap.type = type;
    trap.name = name;
}

_Noreturn static void unwind(OrtStatus *status) {
    trap.status = status;
    longjmp(*trap.target, 1);
}

void fail(const char *format, ...) {
    char message[MESSAGE_SIZE];
    int used = trap.type
                   ? snprintf(message, sizeof message, "halfk: %.60s \"%.160s\": ", trap.type, trap.name)
                   : snprintf(message, sizeof message, "halfk: ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - (size_t)used, format, arguments);
    va_end(arguments);
    unwind(ort->CreateStatus(ORT_FAIL, message));
}

void check_ort(OrtStatus *status) {
    if (status) unwind(status);
}

void check_halfk(halfk_status status) {
    if (status != HALFK_OK) fail("%s", halfk_last_error());
}

bool is_logged(const OrtLogger *logger, OrtLoggingLevel level) {
    OrtLoggingLevel lowest;
    check_ort(ort->Logger_GetLoggingSeverityLevel(logger, &lowest));
    return level >= lowest;
}

void log_line(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) {
    if (!is_logged(logger, level)) return;
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    check_ort(ort->Logger_LogMessage(logger, level, message, "halfk", 0, "provider"));
}
