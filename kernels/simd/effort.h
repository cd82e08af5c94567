/* How much code a kernel set is worth. */
#ifndef HALFK_EFFORT_H
#define HALFK_EFFORT_H

#include "simd/vector.h"

/* The scalar set is a last resort, and each of its conversions is dozens of instructions. It keeps to short
 * loops, where the others unroll. */
#if defined(HALFK_SCALAR_SIMD_H)
enum { PLAIN_LOOPS = 1 };
#else
enum { PLAIN_LOOPS = 0 };
#endif

#endif
