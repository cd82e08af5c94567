/* Armv8.0 NEON. scalar/simd.h has the contract. */
#ifndef HALFK_NEON_SIMD_H
#define HALFK_NEON_SIMD_H

#include "common.h"

#include <arm_neon.h>
#include <string.h>

#define BASE_SET neon
#define LANES 4
#define REGISTERS 32
#define GEMM_ROWS 5
#define GEMM_LANES 4

typedef float32x4_t vfloat;
typedef int32x4_t vint;
typedef int16x8_t vshort;
typedef uint16x8_t vushort;
typedef uint16x8_t vrows;

INLINE vfloat splat(float x) { return vdupq_n_f32(x); }

INLINE vfloat load_f32(const void *source) {
    vfloat x;
    memcpy(&x, source, sizeof x);
    return x;
}

INLINE void store_f32(void *destination, vfloat x) { memcpy(destination, &x, sizeof x); }

INLINE vfloat load_f16(const void *source) {
    float16x4_t halves;
    memcpy(&halves, source, sizeof halves);
    return vcvt_f32_f16(halves);
}

INLINE void store_f16(void *destination, vfloat x) {
    float16x4_t halves = vcvt_f16_f32(x);
    memcpy(destination, &halves, sizeof halves);
}

INLINE vfloat load_bf16(const void *source) {
    uint16x4_t halves;
    memcpy(&halves, source, sizeof halves);
    return (vfloat)vshll_n_u16(halves, 16);
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
INLINE vfloat accumulate(vfloat sum, vfloat a, vfloat b) { return vfmaq_f32(sum, a, b); }
INLINE vfloat at_least(vfloat limit, vfloat x) { return vmaxq_f32(limit, x); }
INLINE vfloat at_most(vfloat limit, vfloat x) { return vminq_f32(limit, x); }
INLINE vfloat square_root(vfloat x) { return vsqrtq_f32(x); }

/* With the intrinsic, GCC takes factors through integer registers, and moves the sums about. */
INLINE vfloat accumulate_by_lane(vfloat sum, vfloat b, vfloat factors, const size_t lane) {
    switch (lane) {
    case 0: __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(b), "w"(factors)); break;
    case 1: __asm__("fmla %0.4s, %1.4s, %2.s[1]" : "+w"(sum) : "w"(b), "w"(factors)); break;
    case 2: __asm__("fmla %0.4s, %1.4s, %2.s[2]" : "+w"(sum) : "w"(b), "w"(factors)); break;
    default: __asm__("fmla %0.4s, %1.4s, %2.s[3]" : "+w"(sum) : "w"(b), "w"(factors));
    }
    return sum;
}

INLINE vfloat permute(vfloat x, vint indices) {
    return (vfloat)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(indices * 0x04040404 + 0x03020100));
}

INLINE vfloat even_lanes(vfloat a, vfloat b) { return vuzp1q_f32(a, b); }
INLINE vfloat odd_lanes(vfloat a, vfloat b) { return vuzp2q_f32(a, b); }

INLINE vfloat load_quad(const float *source) { return load_f32(source); }

INLINE void store_quad_sums(float *destination, const vfloat *x) {
    store_f32(destination, vpaddq_f32(vpaddq_f32(x[0], x[1]), vpaddq_f32(x[2], x[3])));
}

INLINE float sum_lanes(vfloat x) { return vaddvq_f32(x); }
INLINE float largest_lane(vfloat x) { return vmaxvq_f32(x); }
INLINE void store_four_sums(float *destination, const vfloat *x) { store_quad_sums(destination, x); }

INLINE vshort signed_max(vshort a, vshort b) { return vmaxq_s16(a, b); }
INLINE vushort unsigned_min(vushort a, vushort b) { return vminq_u16(a, b); }

INLINE vrows load_rows(const char *source, size_t set_stride) {
    (void)set_stride;
    return (vrows)load_f32(source);
}

INLINE vrows zip_lower(vrows a, vrows b) { return vzip1q_u16(a, b); }
INLINE vrows zip_upper(vrows a, vrows b) { return vzip2q_u16(a, b); }

#include "simd/parts_by_copy.h"

#endif
