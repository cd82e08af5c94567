/* A swath: a few neighbouring vectors of each row of a matrix, the last of which may be ragged. */
#ifndef HALFK_SWATHS_H
#define HALFK_SWATHS_H

#include "simd/vector.h"

/* Whether part of a vector is as quick to move as the whole. */
enum { HAS_MASKS = LANES == 16 };

/* Hides a variable's value, or the compiler would keep a pointer for every address that is made from it, and
 * run out of registers. */
#define OPAQUE(variable) __asm__("" : "+r"(variable))

struct swath {
    size_t vectors;    /* a constant */
    size_t last_lanes; /* at most LANES */
};

/* With masks, a last vector that may be ragged takes no branch. */
INLINE bool is_masked(const struct swath swath, const size_t v) {
    return HAS_MASKS && v + 1 == swath.vectors &&
           !(__builtin_constant_p(swath.last_lanes) && swath.last_lanes == LANES);
}

INLINE size_t lanes_of(const struct swath swath, const size_t v) {
    return v + 1 < swath.vectors ? LANES : swath.last_lanes;
}

INLINE vfloat load_of_swath(const halfk_type type, const void *row, const struct swath swath,
                            const size_t v) {
    if (!is_masked(swath, v)) return load_weights(type, row, v * LANES, lanes_of(swath, v));
    const void *source = element_at(row, type, v * LANES);
    return type == HALFK_F16   ? load_f16_part(source, swath.last_lanes)
           : type == HALFK_F32 ? load_f32_part(source, swath.last_lanes)
                               : load_bf16_part(source, swath.last_lanes);
}

INLINE void store_halves_masked(void *destination, vfloat x, size_t count) {
#if LANES == 16
    __m256i halves = to_halves(x);
    __asm__("" : "+v"(halves)); /* a conversion that does its own store takes half as long again */
    _mm256_mask_storeu_epi16(destination, (__mmask16)first_lanes(count), halves);
#else
    store_f16_part(destination, x, count);
#endif
}

INLINE void store_to_swath(const halfk_type type, void *row, const struct swath swath, const size_t v,
                           vfloat x) {
    if (!is_masked(swath, v))
        store_as(type, row, v * LANES, x, lanes_of(swath, v));
    else if (type == HALFK_F16)
        store_halves_masked(output_at(row, type, v * LANES), x, swath.last_lanes);
    else
        store_f32_part(output_at(row, type, v * LANES), x, swath.last_lanes);
}

/* One row, of F16 or F32. */
INLINE void load_swath(vfloat *x, halfk_type type, const void *row, const struct swath swath) {
    if (type == HALFK_F16)
        UNROLLED (v, swath.vectors) x[v] = load_of_swath(HALFK_F16, row, swath, v);
    else
        UNROLLED (v, swath.vectors) x[v] = load_of_swath(HALFK_F32, row, swath, v);
}

INLINE void store_swath(const vfloat *x, halfk_type type, void *row, const struct swath swath) {
    if (type == HALFK_F16)
        UNROLLED (v, swath.vectors) store_to_swath(HALFK_F16, row, swath, v, x[v]);
    else
        UNROLLED (v, swath.vectors) store_to_swath(HALFK_F32, row, swath, v, x[v]);
}

/* The same where it may also be BF16, from element `first`. */
INLINE void load_weight_swath(vfloat *x, halfk_type type, const void *row, size_t first,
                              const struct swath swath) {
    if (type == HALFK_F32)
        UNROLLED (v, swath.vectors)
            x[v] = load_of_swath(HALFK_F32, element_at(row, HALFK_F32, first), swath, v);
    else if (type == HALFK_F16)
        UNROLLED (v, swath.vectors)
            x[v] = load_of_swath(HALFK_F16, element_at(row, HALFK_F16, first), swath, v);
    else
        UNROLLED (v, swath.vectors)
            x[v] = load_of_swath(HALFK_BF16, element_at(row, HALFK_BF16, first), swath, v);
}

#endif
