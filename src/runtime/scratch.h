/* Scratch memory, which a calling thread keeps from one call to the next, and frees when it exits. */
#ifndef HALFK_SCRATCH_H
#define HALFK_SCRATCH_H

#include "common.h"

/* Aligned to a cache line, or NULL. The thread's cache stays empty meanwhile, so a callback gets its own. */
void *halfk_take_scratch(size_t bytes);
void halfk_return_scratch(void *scratch);

#endif
