/* The arithmetic in which GEMM and depthwise multiply and add: fp32 here, or fp16 in an instruction set whose
 * simd.h defines HALF_ARITHMETIC and these same names. One body thus serves every precision. */
#ifndef HALFK_TERMS_H
#define HALFK_TERMS_H

#include "simd/vector.h"

#if defined(HALF_ARITHMETIC)

#define TERM_PARTS 2 /* the fp32 vectors that a vector of terms widens to */

INLINE vterm load_terms_part(const void *source, size_t count) {
    return (vterm)load_bits_part(source, count);
}

INLINE vfloat load_factors(const halfk_f16 *a, size_t count) {
    return to_factors(load_bits_part(a, smaller(count, LANES)));
}

#else

#define TERM_PARTS 1

typedef vfloat vterm;

/* These load halves. */
INLINE vterm load_terms(const void *source) { return load_f16(source); }
INLINE vterm load_terms_part(const void *source, size_t count) { return load_f16_part(source, count); }

/* From B, where a vector that is wider than a panel goes on in the next. */
INLINE vterm load_panel_terms(const char *source, size_t panel_stride) {
    (void)panel_stride;
    return load_f16(source);
}

INLINE vterm add_product(vterm sum, vterm a, vterm b) { return accumulate(sum, a, b); }

INLINE vfloat widen_terms(vterm x, size_t part) {
    (void)part;
    return x;
}

/* Up to LANES values of A, as the 32-bit words that packed A holds. */
INLINE vfloat load_factors(const halfk_f16 *a, size_t count) { return load_as(HALFK_F16, a, 0, count); }

#endif

/* sum + b times one of A's words. Where GEMM_LANES is 1, every lane of `factors` holds that word. */
#if GEMM_LANES == 1
INLINE vterm add_lane_product(vterm sum, vterm b, vfloat factors, const size_t lane) {
    (void)lane;
    return add_product(sum, b, (vterm)factors);
}
#elif !defined(HALF_ARITHMETIC)
INLINE vterm add_lane_product(vterm sum, vterm b, vfloat factors, const size_t lane) {
    return accumulate_by_lane(sum, b, factors, lane);
}
#endif

#define TERM_LANES (LANES * TERM_PARTS)

INLINE vterm zero_terms(void) { return (vterm)splat(0); }

INLINE vterm load_some_terms(const void *source, size_t count) {
    return count >= TERM_LANES ? load_terms(source) : load_terms_part(source, count);
}

#endif
