#include "base/file.h"

#include <stdio.h>
#include <string.h>

#include "base/system.h"

/* NULL if it cannot. */
static FILE *open_at(struct file_place place) {
    FILE *file = open_regular_file(place.path);
    if (!file || fseeko(file, (off_t)place.offset, SEEK_SET) == 0) return file;
    fclose(file);
    return NULL;
}

void read_file(struct file_place place, void *data, size_t bytes) {
    FILE *file = open_at(place);
    size_t count = file ? fread(data, 1, bytes, file) : 0;
    if (file) fclose(file);
    if (count < bytes) fail("%s changed while the model was loaded", place.path);
}

bool file_holds(struct file_place place, const void *data, size_t bytes) {
    FILE *file = open_at(place);
    if (!file) return false;
    char block[1 << 16];
    size_t matched = 0;
    while (matched < bytes) {
        size_t count = bytes - matched < sizeof block ? bytes - matched : sizeof block;
        if (fread(block, 1, count, file) < count || memcmp(block, (const char *)data + matched, count) != 0)
            break;
        matched += count;
    }
    fclose(file);
    return matched == bytes;
}
