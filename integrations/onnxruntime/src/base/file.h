#ifndef PROVIDER_FILE_H
#define PROVIDER_FILE_H

#include "base/failure.h"

/* Where some bytes are stored. */
struct file_place {
    const char *path;
    uint64_t offset;
};

/* Fails unless it reads them all. */
void read_file(struct file_place place, void *data, size_t bytes);

bool file_holds(struct file_place place, const void *data, size_t bytes);

#endif
