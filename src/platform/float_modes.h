/* A thread's flush-to-zero modes, which decide what becomes of subnormals. C's fenv.h has no name for them.
 */
#ifndef HALFK_FLOAT_MODES_H
#define HALFK_FLOAT_MODES_H

#include "common.h"

#if defined(__x86_64__)

#include <xmmintrin.h>

enum { FLUSH_MODES = 0x8040 /* FTZ and DAZ */, HALF_FLUSH_MODE = 0 };

INLINE uint64_t float_control(void) { return _mm_getcsr(); }
INLINE void set_float_control(uint64_t control) { _mm_setcsr((unsigned)control); }

#elif defined(__aarch64__)

enum { FLUSH_MODES = 1 << 24 /* FZ */, HALF_FLUSH_MODE = 1 << 19 /* FZ16 */ };

INLINE uint64_t float_control(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control;
}

INLINE void set_float_control(uint64_t control) { __asm__ volatile("msr fpcr, %0" ::"r"(control)); }

#else

enum { FLUSH_MODES = 0, HALF_FLUSH_MODE = 0 };

INLINE uint64_t float_control(void) { return 0; }
INLINE void set_float_control(uint64_t control) { (void)control; }

#endif

/* Gives this thread the fp32 flush modes of `control`, and returns its former control word. */
INLINE uint64_t adopt_flush_modes(uint64_t control) {
    uint64_t own = float_control(), differences = (own ^ control) & FLUSH_MODES;
    if (differences) set_float_control(own ^ differences);
    return own;
}

/* Arm's fp16 arithmetic can be told to flush subnormals, which halfk promises to keep. This stops it, and
 * says whether it was on, for resume_half_flushing. */
INLINE bool pause_half_flushing(void) {
    bool was_on = HALF_FLUSH_MODE != 0 && (float_control() & HALF_FLUSH_MODE);
    if (was_on) set_float_control(float_control() ^ HALF_FLUSH_MODE);
    return was_on;
}

INLINE void resume_half_flushing(bool was_on) {
    if (was_on) set_float_control(float_control() | HALF_FLUSH_MODE);
}

#endif
