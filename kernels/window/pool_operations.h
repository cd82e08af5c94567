/* The arithmetic of pooling, on one vector. */
#ifndef HALFK_POOL_OPERATIONS_H
#define HALFK_POOL_OPERATIONS_H

#include "contract.h"
#include "lanes.h"
#include "simd/half_max.h"

/* What a body is compiled for. These are constants wherever they are read. */
struct operation {
    enum {
        SUM,
        LONG_SUM, /* of more than POOL_RUN taps */
        MAX_OF_FLOATS,
        MAX_OF_HALVES /* from F16 to F16, which converts nothing */
    } kind;
    halfk_type type; /* of the input */
};

INLINE bool averages(const struct operation op) { return op.kind <= LONG_SUM; }
INLINE size_t lanes_of(const struct operation op) { return op.kind == MAX_OF_HALVES ? 2 * LANES : LANES; }

/* A NaN in either wins. x86's maximum alone would drop one in x. */
INLINE vfloat larger_or_nan(vfloat x, vfloat max) {
#if LANES == 16
    return _mm512_mask_max_ps(x, _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), x, max);
#else
    return (vfloat)((vint)at_least(x, max) | (vint)(x != x)); // NOLINT(misc-redundant-expression)
#endif
}

/* Each operation uses one field. */
struct pooled {
    vfloat floats;
    half_max halves;
};

INLINE struct pooled no_taps(const struct operation op) {
    return (struct pooled){splat(averages(op) ? 0 : -__builtin_inff()), no_halves()};
}

/* An FMA keeps the order of its operands, and so passes on the same NaN on every path. It also leaves AMD's
 * adders free for the conversions. */
INLINE vfloat with_floats(const struct operation op, vfloat so_far, vfloat x) {
    return averages(op) ? accumulate(so_far, splat(1), x) : larger_or_nan(x, so_far);
}

INLINE struct pooled merged(const struct operation op, struct pooled a, struct pooled b) {
    if (op.kind == MAX_OF_HALVES)
        a.halves = merged_halves(a.halves, b.halves);
    else
        a.floats = with_floats(op, a.floats, b.floats);
    return a;
}

INLINE struct pooled with_tap(const struct operation op, struct pooled so_far, const void *tap,
                              size_t lanes) {
    if (op.kind == MAX_OF_HALVES) {
        const vfloat bits = (vfloat)(HAS_MASKS && !__builtin_constant_p(lanes) ? load_bits_part(tap, lanes)
                                                                               : load_bits(tap, lanes));
        so_far.halves = with_halves(so_far.halves, (vushort)load_once(&bits));
        return so_far;
    }
    const vfloat x = load_as(op.type, tap, 0, lanes);
    so_far.floats = with_floats(op, so_far.floats, averages(op) ? x : load_once(&x));
    return so_far;
}

#endif
