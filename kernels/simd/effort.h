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

/* Hides an integer's or a pointer's value from the optimiser. It would otherwise work out each address and
 * each test of an unrolled loop beforehand, keep them all in memory, and clone the loop for their outcomes.
 */
#define HIDE(variable) __asm__ volatile("" : "+r"(variable))

#endif
