#ifndef PROVIDER_LOG_H
#define PROVIDER_LOG_H

#include "base/failure.h"

enum log_level { LOG_NOTHING, LOG_INFO, LOG_VERBOSE };

struct logger {
    enum log_level level; /* the most that it writes */
    void (*write)(const void *context, enum log_level level, const char *line);
    const void *context;
};

void log_line(const struct logger *logger, enum log_level level, const char *format, ...) PRINTF_LIKE(3);

#endif
