/* The conversions, as the public calls and the MLAS ones enter them. */
#ifndef HALFK_VECTORS_H
#define HALFK_VECTORS_H

#include "common.h"

/* Converts from F16 or F32 to the other. The names are the call's, its source's and its destination's. */
void halfk_run_conversion(const char *const names[3], halfk_type from, const void *source, void *destination,
                          size_t count);

#endif
