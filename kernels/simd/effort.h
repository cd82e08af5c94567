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

/* load_f16, for an address with an index register. Intel's 512-bit conversion takes an extra turn of the
 * vector units to read such an address itself. */
INLINE vfloat load_f16_indexed(const void *source) {
#if LANES == 16
    __m256i halves = _mm256_loadu_si256(source);
    __asm__("" : "+v"(halves));
    return _mm512_cvtph_ps(halves);
#else
    return load_f16(source);
#endif
}

/* Loads a vector once. GCC would otherwise load it again in each instruction that uses it. */
INLINE vfloat load_once(const vfloat *source) {
    vfloat x = *source;
#if LANES > 4
    __asm__("" : "+v"(x));
#endif
    return x;
}

#endif
