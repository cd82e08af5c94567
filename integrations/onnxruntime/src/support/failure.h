/* Errors. fail() unwinds to the nearest guard(), so all memory belongs to an arena or a workspace, and
 * nothing may fail under a lock or inside a callback from halfk. */
#ifndef PROVIDER_FAILURE_H
#define PROVIDER_FAILURE_H

#include <halfk/halfk.h>
#include <onnxruntime_c_api.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Set once, as the library is registered. */
extern const OrtApi *ort;

/* Runs body(argument). Returns NULL, or the status of its failure. */
OrtStatus *guard(void (*body)(void *argument), void *argument);

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Names the node that this thread's next failure is about. */
void blame(const char *type, const char *name);

void check_ort(OrtStatus *status);
void check_halfk(halfk_status status);

bool is_logged(const OrtLogger *logger, OrtLoggingLevel level);
void log_line(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
