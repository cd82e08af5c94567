/* The property that the seeded tests and the fuzzer both check: a drawn valid call matches the reference, and
 * the same call with drawn flaws is refused and writes nothing. */
#ifndef HALFK_TESTS_PROPERTIES_H
#define HALFK_TESTS_PROPERTIES_H

#include "support/draw.h"

/* The families are "gemm", "mlas", "depthwise", "pooling", "sparse", "lyra", "vectors" and "sizes". A case
 * takes a few megabytes and milliseconds at most. */
void check_drawn_case(const char *family, struct source *source);

#endif
