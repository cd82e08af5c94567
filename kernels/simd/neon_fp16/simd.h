/* Armv8.2 adds arithmetic on halves. simd/terms.h has the contract. Nothing here needs FMLAL. */
#ifndef HALFK_NEON_FP16_SIMD_H
#define HALFK_NEON_FP16_SIMD_H

#include "simd/neon/simd.h"

#define HALF_ARITHMETIC

typedef float16x8_t vterm;

INLINE vterm load_terms(const void *source) { return (vterm)load_f32(source); }
INLINE vterm add_product(vterm sum, vterm a, vterm b) { return vfmaq_f16(sum, a, b); }

INLINE vterm load_panel_terms(const char *source, size_t panel_stride) {
    (void)panel_stride;
    return load_terms(source);
}

INLINE vfloat widen_terms(vterm x, size_t part) {
    return part ? vcvt_high_f32_f16(x) : vcvt_f32_f16(vget_low_f16(x));
}

INLINE vfloat to_factors(vushort halves) { return (vfloat)vzip1q_u16(halves, halves); }

/* With the intrinsic, GCC takes each factor through an integer register. */
INLINE vterm add_lane_product(vterm sum, vterm b, vfloat factors, const size_t lane) {
    switch (lane) {
    case 0: __asm__("fmla %0.8h, %1.8h, %2.h[0]" : "+w"(sum) : "w"(b), "x"(factors)); break;
    case 1: __asm__("fmla %0.8h, %1.8h, %2.h[2]" : "+w"(sum) : "w"(b), "x"(factors)); break;
    case 2: __asm__("fmla %0.8h, %1.8h, %2.h[4]" : "+w"(sum) : "w"(b), "x"(factors)); break;
    default: __asm__("fmla %0.8h, %1.8h, %2.h[6]" : "+w"(sum) : "w"(b), "x"(factors));
    }
    return sum;
}

/* A NaN in either wins. */
INLINE vterm larger_terms(vterm a, vterm b) { return vmaxq_f16(a, b); }

#endif
