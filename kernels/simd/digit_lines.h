/* Digits as I8MM multiplies them: a vector is two lines, rows or columns, of eight values of k each.
 *
 * A *step* of four lines is four vectors: the high digits of lines 0 and 1, those of lines 2 and 3, and then
 * the low digits likewise. They take the place of the four vectors of words that they were made from. */
#ifndef HALFK_SIMD_DIGIT_LINES_H
#define HALFK_SIMD_DIGIT_LINES_H

#include "digits.h"
#include "i8mm.h"

enum { LINE_DEPTH = 8 };
enum plane { HIGH_PLANE, LOW_PLANE };

/* The first or the second halves of a and b. */
INLINE vpairs zip_lines(vpairs a, vpairs b, const size_t half) {
    return (vpairs)(vwords){((vwords)a)[half], ((vwords)b)[half]};
}

/* `digits` are the step's first four values of k, and its last four. */
INLINE void store_step(const struct digits digits[2], void *step, size_t stride) {
    UNROLLED (i, 4) {
        const vpairs first = i < 2 ? digits[0].high : digits[0].low,
                     last = i < 2 ? digits[1].high : digits[1].low;
        const size_t line = i % 2 * 2;
        store_f32((char *)step + i * stride,
                  (vfloat)(vpairs){first[line], last[line], first[line + 1], last[line + 1]});
    }
}

/* Of two lines, in one plane of a step of several neighbouring fours. */
INLINE vpairs load_lines(const void *step, size_t stride, const enum plane plane, const size_t pair) {
    return (vpairs)load_f32((const char *)step + (2 * plane + pair % 2) * stride + pair / 2 * sizeof(vpairs));
}

/* A vector of one row's sums, from those of add_line_products. They have `pairs` of columns for each two
 * rows.
 */
INLINE vint row_of_sums(const vpairs *sums, const size_t pairs, const size_t row, const size_t vector) {
    const vpairs *two = sums + row / 2 * pairs + 2 * vector;
    return (vint)zip_lines(two[0], two[1], row % 2);
}

#endif
