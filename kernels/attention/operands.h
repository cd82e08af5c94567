/* Reading the caller's rows. */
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

#endif
