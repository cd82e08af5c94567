/* Scaling runs to int16, which the integer methods share. */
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

/* How a method packs A. */
struct row_format {
    struct limits limits;
    size_t word_bytes; /* of a packed row, which its headers follow */
    bool corrects;     /* without it, the corrections are left 0 */
};

/* Scales every run of up to LANES rows, from the `first`. */
void KERNEL_OF(PAIRS_SET, scale_a)(const struct row_format *format, const struct a_rows *a, size_t first,
                                   struct packed_rows *packed);

/* As a method's pack_b. */
bool KERNEL_OF(PAIRS_SET, scale_b)(struct limits limits, struct b_block b, halfk_type type, size_t depth,
                                   size_t panels, char *packed, size_t panel_stride);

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

enum folding { ADD_FLOATS, LARGEST_FLOAT, ADD_WORDS };

/* Lane i of the result reduces all the lanes of x[i]. */
INLINE vfloat fold_each(const enum folding how, const vfloat *x) {
    vfloat folded[LANES];
    UNROLLED (i, LANES) folded[i] = x[i];
    UNROLLED_FROM (i, 1, LANES) { /* the vectors wait in a queue, and each two join its end as one */
        vfloat first = folded[(2 * i - 2) % LANES], second = folded[(2 * i - 1) % LANES];
        vfloat even = even_lanes(first, second), odd = odd_lanes(first, second);
        folded[(i - 1) % LANES] = how == ADD_FLOATS      ? even + odd
                                  : how == LARGEST_FLOAT ? at_least(even, odd)
                                                         : (vfloat)((vpairs)even + (vpairs)odd);
    }
    return folded[LANES - 2];
}

#endif
