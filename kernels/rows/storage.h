/* The storage types of a row kernel's input and output, as a parameter of its template. */
#ifndef HALFK_ROWS_STORAGE_H
#define HALFK_ROWS_STORAGE_H

#include "simd/effort.h"
#include "simd/spans.h"

struct storage {
    halfk_type input, output;
    bool only_halves; /* a constant */
};

/* Runs the statement with the types of `args`, which are constants if both are F16, or if both are F32 and
 * `floats_too`. That is worth its code in loops that do little arithmetic. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define WITH_STORAGE(name, args, floats_too, statement)                                                      \
    do {                                                                                                     \
        if ((args).input_type == HALFK_F16 && (args).output_type == HALFK_F16) {                             \
            const struct storage name = {HALFK_F16, HALFK_F16, true};                                        \
            statement;                                                                                       \
        } else if (!PLAIN_LOOPS && (floats_too) && (args).input_type == HALFK_F32 &&                         \
                   (args).output_type == HALFK_F32) {                                                        \
            const struct storage name = {HALFK_F32, HALFK_F32, false};                                       \
            statement;                                                                                       \
        } else {                                                                                             \
            const struct storage name = {(args).input_type, (args).output_type, false};                      \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A step that misses no cache line of the input or the output. */
INLINE size_t elements_per_line(const struct storage storage) {
    return CACHE_LINE / (storage.only_halves ? sizeof(halfk_f16) : sizeof(float));
}

#endif
