/* The portable layer, and the contract of every other simd.h. It uses the compiler's generic vectors, which
 * become the baseline's SIMD instructions where there are any, and plain arithmetic elsewhere.
 *
 * Vectors also take C's operators. Loads and stores need no alignment at all. */
#ifndef HALFK_SCALAR_SIMD_H
#define HALFK_SCALAR_SIMD_H

#include "half.h"

#include <string.h>

#define BASE_SET scalar /* whose kernels serve the sets that build on this header */
#define LANES 4
#define REGISTERS 16
#define GEMM_ROWS 4  /* of the largest register tile */
#define GEMM_LANES 1 /* the values of A that one register feeds to FMAs: 1 where a load can broadcast */

/* ---- fp32 lanes ---- */

typedef uint16_t four_halves __attribute__((vector_size(8)));

INLINE vfloat splat(float x) { return (vfloat){x, x, x, x}; }

INLINE vfloat load_f32(const void *source) {
    vfloat x;
    memcpy(&x, source, sizeof x);
    return x;
}

INLINE void store_f32(void *destination, vfloat x) { memcpy(destination, &x, sizeof x); }

INLINE vfloat load_f16(const void *source) {
    four_halves halves;
    memcpy(&halves, source, sizeof halves);
    return from_half_bits(__builtin_convertvector(halves, vint));
}

INLINE void store_f16(void *destination, vfloat x) {
    four_halves halves = __builtin_convertvector(to_half_bits(x), four_halves);
    memcpy(destination, &halves, sizeof halves);
}

INLINE vfloat load_bf16(const void *source) {
    four_halves halves;
    memcpy(&halves, source, sizeof halves);
    return (vfloat)(__builtin_convertvector(halves, vunsigned) << 16);
}

/* a * b + c, which the other sets round only once. */
#define MULTIPLY_ADD_ROUNDS_TWICE
INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return a * b + c; }

/* The same, for a register tile, whose sums should stay where they are. */
INLINE vfloat accumulate(vfloat sum, vfloat a, vfloat b) { return a * b + sum; }

INLINE vfloat limited(vint passes, vfloat limit, vfloat x) {
    x = (vfloat)choose(passes, (vint)limit, (vint)x);
    PIN(x);
    return x;
}

/* A NaN in x is kept. */
INLINE vfloat at_least(vfloat limit, vfloat x) { return limited(x < limit, limit, x); }
INLINE vfloat at_most(vfloat limit, vfloat x) { return limited(x > limit, limit, x); }

INLINE vfloat square_root(vfloat x) {
    for (size_t i = 0; i < LANES; i++) x[i] = __builtin_sqrtf(x[i]);
    return x;
}

/* Lane i is x[indices[i]]. */
INLINE vfloat permute(vfloat x, vint indices) {
    return (vfloat){x[indices[0]], x[indices[1]], x[indices[2]], x[indices[3]]};
}

/* The even, or the odd, lanes of a and then of b. */
INLINE vfloat even_lanes(vfloat a, vfloat b) { return (vfloat){a[0], a[2], b[0], b[2]}; }
INLINE vfloat odd_lanes(vfloat a, vfloat b) { return (vfloat){a[1], a[3], b[1], b[3]}; }

/* Four floats, repeated to fill the lanes. */
INLINE vfloat load_quad(const float *source) { return load_f32(source); }

/* Takes 16 lanes, in 16 / LANES vectors, and stores the sum of each four neighbours. */
INLINE void store_quad_sums(float *destination, const vfloat *x) {
    for (size_t i = 0; i < 4; i++) destination[i] = (x[i][0] + x[i][1]) + (x[i][2] + x[i][3]);
}

INLINE float sum_lanes(vfloat x) { return (x[0] + x[1]) + (x[2] + x[3]); }

/* With a NaN among the lanes, the result is any of them. */
INLINE float largest_lane(vfloat x) {
    x = at_least(x, (vfloat){x[2], x[3], x[0], x[1]});
    return x[0] > x[1] ? x[0] : x[1];
}

/* Stores the sum of all lanes of each of four vectors. */
INLINE void store_four_sums(float *destination, const vfloat *x) { store_quad_sums(destination, x); }

/* ---- 16-bit lanes, twice as many ---- */

typedef int16_t vshort __attribute__((vector_size(16)));
typedef uint16_t vushort __attribute__((vector_size(16)));

INLINE vshort signed_max(vshort a, vshort b) { return (vshort)choose((vint)(a > b), (vint)a, (vint)b); }
INLINE vushort unsigned_min(vushort a, vushort b) { return (vushort)choose((vint)(a < b), (vint)a, (vint)b); }

/* ---- Rows of halves, for transposing: one or more sets of 8, each from its own row ---- */

typedef vushort vrows;

/* Set i comes from source + i * set_stride. */
INLINE vrows load_rows(const char *source, size_t set_stride) {
    (void)set_stride;
    return (vrows)load_f32(source);
}

/* Within each set, the lanes of the lower or the upper halves of a and b in turn. */
INLINE vrows zip_lower(vrows a, vrows b) { return (vrows){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]}; }
INLINE vrows zip_upper(vrows a, vrows b) { return (vrows){a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]}; }

/* ---- The first `count` lanes: load_f32_part, store_f32_part, the same for f16 and bits, load_bf16_part ----
 */

#include "simd/parts_by_copy.h"

#endif
