/* Counts the library's allocations and makes them fail, through the linker's --wrap. */
#ifndef HALFK_TESTS_ALLOCATIONS_H
#define HALFK_TESTS_ALLOCATIONS_H

#include <stddef.h>

struct allocations {
    size_t requests;
    size_t peak_bytes;
    size_t live_bytes;
};

/* Watches every thread. Request number `failing`, counted from 1, returns NULL; 0 lets all succeed. */
void start_watching_allocations(size_t failing);
struct allocations stop_watching_allocations(void);

#endif
