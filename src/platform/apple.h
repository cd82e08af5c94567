/* Questions to the kernel of macOS or iOS. */
#ifndef HALFK_APPLE_H
#define HALFK_APPLE_H

#include "common.h"

#include <errno.h>
#include <sys/sysctl.h>

/* A sysctl's number, or 0 if this version of the system lacks the name. */
INLINE size_t system_number(const char *name) {
    int callers_errno = errno;
    uint64_t number = 0; /* little-endian, so it takes a 32-bit answer too */
    size_t size = sizeof number;
    if (sysctlbyname(name, &number, &size, NULL, 0) != 0) number = 0;
    errno = callers_errno;
    return (size_t)number;
}

#endif
