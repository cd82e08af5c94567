/* What differs between Windows and POSIX. Paths are UTF-8 on Windows. */
#ifndef PROVIDER_SYSTEM_H
#define PROVIDER_SYSTEM_H

#include <stdint.h>
#include <stdio.h>

/* Zeroed pages, or NULL. */
void *map_pages(size_t bytes);
void unmap_pages(void *pages, size_t bytes);
void ask_for_huge_pages(void *start, size_t bytes);

/* For reading. NULL unless it is a regular file, since opening a pipe may wait for ever. */
FILE *open_regular_file(const char *path);

size_t usable_cpus(void);

/* On a clock that never goes back. */
int64_t nanoseconds(void);

#endif
