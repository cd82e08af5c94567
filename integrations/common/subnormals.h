/* Trained weights often hold fp32 subnormals, in channels that have died. x86 CPUs are very slow on them, and
 * they lie far below the range that halfk's products promise to keep. So products run with them flushed to
 * zero. */
#ifndef INTEGRATIONS_SUBNORMALS_H
#define INTEGRATIONS_SUBNORMALS_H

#include <stdint.h>

#ifdef __x86_64__
#include <xmmintrin.h>

static inline uint32_t float_modes(void) { return _mm_getcsr(); }
static inline void set_float_modes(uint32_t modes) { _mm_setcsr(modes); }
#else
static inline uint32_t float_modes(void) { return 0; }
static inline void set_float_modes(uint32_t modes) { (void)modes; }
#endif

enum { FLUSH_SUBNORMALS = 0x8040 }; /* FTZ and DAZ */

#endif
