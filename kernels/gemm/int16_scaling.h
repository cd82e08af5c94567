/* The scale that turns a run into int16. */
#ifndef HALFK_INT16_SCALING_H
#define HALFK_INT16_SCALING_H

#include "int16_layout.h"
#include "pairs.h"

#include <math.h>
#include <string.h>

/* What a scaled run may reach. */
struct limits {
    float norm, largest;
};

struct scales {
    vfloat forward, inverse;
};

/* Each lane is a run. The squares are those of its values times `prescale`. */
struct measures {
    vfloat squares, largest, prescale;
};

/* A sum of squares starts here, so that it is never subnormal, which is slow. */
#define LEAST_SQUARES 0x1p-120f

/* A power of two that brings a run's squares within fp32's range. It is nearly always 1. */
INLINE vfloat prescale_for(vfloat largest) {
    vint is_tiny = (vint)(largest < 0x1p-50f) & (vint)(largest > 0.0f);
    return where((vint)(largest > 0x1p55f), splat(0x1p-64f), where(is_tiny, splat(0x1p70f), splat(1)));
}

INLINE bool are_all_one(vfloat prescale) { return !large_halves((vpairs)prescale ^ (vpairs)splat(1), 1); }

/* An infinity or a NaN makes the inverse NaN, and so every sum that the run is in. */
INLINE struct scales scales_for(const struct limits limits, struct measures run) {
    vfloat inverse = at_least(splat(0x1p-120f), run.largest * (1 / limits.largest));
    if (limits.norm < INFINITY) {
        vfloat by_norm = square_root(run.squares) * (1 / limits.norm);
        inverse = at_least(inverse, are_all_one(run.prescale) ? by_norm : by_norm / run.prescale);
    }
    return (struct scales){1 / inverse, multiply_add(run.squares, splat(0), inverse)};
}

/* Leaves round(x * scale) in the low 16 bits of each lane. */
INLINE vfloat quantise(vfloat x, vfloat scale) { return multiply_add(x, scale, splat(0x1.8p23f)); }

#endif
