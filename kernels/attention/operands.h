/* Reading the caller's rows, and turning them into columns. */
#ifndef HALFK_ATTENTION_OPERANDS_H
#define HALFK_ATTENTION_OPERANDS_H

#include "contract.h"
#include "simd/effort.h"

INLINE vfloat convert_lanes(enum reading reading, const char *row, size_t index, size_t count) {
    if (reading == AS_HALVES) return load_as(HALFK_F16, row, index, count);
    vfloat x = load_as(HALFK_F32, row, index, count);
    return reading == AS_FLOATS ? x : rounded_to_half(x);
}

NOINLINE __attribute__((unused)) vfloat convert_lanes_apart(enum reading reading, const char *row,
                                                            size_t index, size_t count) {
    return convert_lanes(reading, row, index, count);
}

/* `count` lanes from element `index`, and zeros for the rest. The portable set's rounding and partial loads
 * are too long to repeat. */
INLINE vfloat read_lanes(enum reading reading, const char *row, size_t index, size_t count) {
    if (PLAIN_LOOPS && (reading == AS_ROUNDED_FLOATS || count < LANES))
        return convert_lanes_apart(reading, row, index, count);
    return convert_lanes(reading, row, index, count);
}

/* Runs the statement with `name` as a constant that equals `value`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define WITH_READING(name, value, statement)                                                                 \
    do {                                                                                                     \
        if ((value) == AS_HALVES) {                                                                          \
            const enum reading name = AS_HALVES;                                                             \
            statement;                                                                                       \
        } else if ((value) == AS_FLOATS) {                                                                   \
            const enum reading name = AS_FLOATS;                                                             \
            statement;                                                                                       \
        } else {                                                                                             \
            const enum reading name = AS_ROUNDED_FLOATS;                                                     \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The lanes of the lower or the upper halves of a and b in turn. AVX2 does that within each 128 bits. */
INLINE vfloat zip(vfloat a, vfloat b, const bool upper) {
#if LANES == 16
    const vint lower = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return _mm512_permutex2var_ps(a, (__m512i)(upper ? lower + 8 : lower), b);
#elif LANES == 8
    return upper ? _mm256_unpackhi_ps(a, b) : _mm256_unpacklo_ps(a, b);
#else
    return upper ? (vfloat){a[2], b[2], a[3], b[3]} : (vfloat){a[0], b[0], a[1], b[1]};
#endif
}

/* Transposes LANES vectors. */
INLINE void transpose_square(vfloat *x) {
    const size_t side = LANES / (LANES == 8 ? 2 : 1);
    vfloat y[LANES];
    UNROLLED (round, (size_t)__builtin_ctz((unsigned)side)) {
        UNROLLED (i, LANES) {
            const size_t first = i / side * side + i % side / 2;
            y[i] = zip(x[first], x[first + side / 2], i % 2);
        }
        UNROLLED (i, LANES) x[i] = y[i];
    }
#if LANES == 8
    UNROLLED (i, 4) x[i] = _mm256_permute2f128_ps(y[i], y[i + 4], 0x20);
    UNROLLED (i, 4) x[i + 4] = _mm256_permute2f128_ps(y[i], y[i + 4], 0x31);
#endif
}

#endif
