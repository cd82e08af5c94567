/* All the families' samples (family.h) as two lists, each of which returns NULL past its end. */
#ifndef HALFK_TESTS_SAMPLES_H
#define HALFK_TESTS_SAMPLES_H

#include "problem.h"

/* Every entry point and each of its main paths, at ragged sizes. The setting must be tame. */
struct problem *small_sample(size_t index, struct setting setting);

/* The calls that take a pool, with enough work for several tasks. */
struct problem *large_sample(size_t index);

/* One that needs scratch memory. */
struct problem *large_gemm_sample(void);

#endif
