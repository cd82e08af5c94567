/* Walking along a row a few vectors at a time. A body that tests its options once for each span need not be
 * compiled once for each mix of them. */
#ifndef HALFK_SPANS_H
#define HALFK_SPANS_H

#include "simd/vector.h"

/* The portable set's conversions are too long to repeat. */
enum { SPAN_VECTORS = LANES * REGISTERS > 64 ? 4 : 1, SPAN_ELEMENTS = SPAN_VECTORS * LANES };

/* Neighbouring elements of a row: several whole vectors, or one that may be partial. */
struct span {
    size_t first;
    size_t vectors; /* a constant */
    size_t lanes;   /* that count in each vector */
};

/* Runs the statement for each span of the elements from `begin`, a multiple of LANES, up to `end`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define FOR_SPANS(name, begin, end, statement)                                                               \
    do {                                                                                                     \
        size_t name##_first = (begin), name##_end = (end);                                                   \
        ROLLED for (; name##_first + SPAN_ELEMENTS <= name##_end; name##_first += SPAN_ELEMENTS) {           \
            const struct span name = {name##_first, SPAN_VECTORS, LANES};                                    \
            statement;                                                                                       \
        }                                                                                                    \
        if (SPAN_VECTORS > 1) {                                                                              \
            ROLLED for (; name##_first + LANES <= name##_end; name##_first += LANES) {                       \
                const struct span name = {name##_first, 1, LANES};                                           \
                statement;                                                                                   \
            }                                                                                                \
        }                                                                                                    \
        if (name##_first < name##_end) {                                                                     \
            const struct span name = {name##_first, 1, name##_end % LANES};                                  \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)

/* The same for several rows abreast, in spans that take one vector from each of the `rows`. */
#define FOR_VECTORS(name, rows, begin, end, statement)                                                       \
    do {                                                                                                     \
        size_t name##_first = (begin), name##_end = (end);                                                   \
        ROLLED for (; name##_first + LANES <= name##_end; name##_first += LANES) {                           \
            const struct span name = {name##_first, rows, LANES};                                            \
            statement;                                                                                       \
        }                                                                                                    \
        if (name##_first < name##_end) {                                                                     \
            const struct span name = {name##_first, rows, name##_end % LANES};                               \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Loads `vectors` vectors of `lanes` elements, each `step` elements after the one before. */
INLINE void load_vectors(vfloat *x, halfk_type type, const void *data, size_t first, size_t step,
                         const size_t vectors, size_t lanes) {
    if (__builtin_expect(type == HALFK_F16, true)) {
        const halfk_f16 *start = (const halfk_f16 *)data + first;
        /* On Intel's cores, a 512-bit conversion costs more if its address has an index. */
        if (LANES == 16 && vectors > 1) __asm__("" : "+r"(start));
        UNROLLED (i, vectors) x[i] = load_as(HALFK_F16, start, i * step, lanes);
    } else
        UNROLLED (i, vectors) x[i] = load_as(HALFK_F32, data, first + i * step, lanes);
}

INLINE void store_vectors(const vfloat *x, halfk_type type, void *data, size_t first, size_t step,
                          const size_t vectors, size_t lanes) {
    if (__builtin_expect(type == HALFK_F16, true))
        UNROLLED (i, vectors) store_as(HALFK_F16, data, first + i * step, x[i], lanes);
    else
        UNROLLED (i, vectors) store_as(HALFK_F32, data, first + i * step, x[i], lanes);
}

INLINE void load_span(vfloat *x, halfk_type type, const void *row, const struct span span) {
    load_vectors(x, type, row, span.first, LANES, span.vectors, span.lanes);
}

/* The same for weights, which may also be BF16. */
INLINE void load_weight_span(vfloat *x, halfk_type type, const void *row, const struct span span) {
    if (__builtin_expect(type == HALFK_BF16, false))
        UNROLLED (i, span.vectors) x[i] = load_weights(HALFK_BF16, row, span.first + i * LANES, span.lanes);
    else
        load_span(x, type, row, span);
}

INLINE void store_span(const vfloat *x, halfk_type type, void *row, const struct span span) {
    store_vectors(x, type, row, span.first, LANES, span.vectors, span.lanes);
}

INLINE vint lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vint)load_f32(numbers);
}

/* x, with `filler` in all but its first `lanes`. */
INLINE vfloat padded(vfloat x, size_t lanes, float filler) {
    if (__builtin_constant_p(lanes) && lanes >= LANES) return x;
    return where(lane_numbers() < (int32_t)lanes, x, splat(filler));
}

#endif
