/* A running maximum of halves, which converts nothing. NaN wins. */
#ifndef HALFK_HALF_MAX_H
#define HALFK_HALF_MAX_H

#include "simd/vector.h"

#if defined(HALF_ARITHMETIC)

typedef vterm half_max;

INLINE half_max no_halves(void) { return (vterm)((vushort){0} + 0xFC00 /* -infinity */); }
INLINE half_max with_halves(half_max max, vushort tap) { return larger_terms(max, (vterm)tap); }
INLINE half_max merged_halves(half_max a, half_max b) { return larger_terms(a, b); }
INLINE vushort largest_halves(half_max max) { return (vushort)max; }

#else

/* As signed integers, the halves with no sign bit are in order, with their NaNs on top. Those with one are in
 * reverse order as unsigned integers, and adding NAN_COUNT wraps their NaNs round to the bottom. */
enum { NAN_COUNT = 0x3FF };

typedef struct {
    vshort positive;
    vushort negative;
} half_max;

INLINE half_max no_halves(void) { return (half_max){(vshort){0} - 1, (vushort){0} + 0xFFFF}; }

INLINE half_max with_halves(half_max max, vushort tap) {
    return (half_max){signed_max(max.positive, (vshort)tap), unsigned_min(max.negative, tap + NAN_COUNT)};
}

INLINE half_max merged_halves(half_max a, half_max b) {
    return (half_max){signed_max(a.positive, b.positive), unsigned_min(a.negative, b.negative)};
}

INLINE vushort largest_halves(half_max max) {
    vushort negative = max.negative - NAN_COUNT;
    /* Taking NAN_COUNT off again borrows only for a NaN, which is when the top bit turns on. */
    vshort takes_negative = (max.positive | (vshort)(negative & ~max.negative)) >> 15;
    return (vushort)where((vint)takes_negative, (vfloat)negative, (vfloat)max.positive);
}

#endif

#endif
