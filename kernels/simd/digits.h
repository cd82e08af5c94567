/* An int16 as two signed digits, 256 high + low, for the instructions that multiply bytes. */
#ifndef HALFK_SIMD_DIGITS_H
#define HALFK_SIMD_DIGITS_H

#include "pairs.h"

enum { LARGEST_OF_DIGITS = 127 * 256 + 127 };

/* Each lane has four values, whose bytes are in the order 0, 2, 1, 3. */
struct digits {
    vpairs high, low;
};

/* `first` has each lane's values 0 and 1, and `second` its 2 and 3. */
INLINE struct digits to_digits(vpairs first, vpairs second) {
    const vushort x = (vushort)first, y = (vushort)second;
    return (struct digits){(vpairs)((x + 128) >> 8 | ((y + 128) & 0xFF00)), (vpairs)((x & 0xFF) | y << 8)};
}

INLINE void digits_to_floats(struct digits digits, vfloat *x) {
    UNROLLED (i, 4) {
        const int shift = 24 - 8 * (int)(i % 2 * 2 + i / 2);
        const vint high = (vint)(digits.high << shift) >> 24, low = (vint)(digits.low << shift) >> 24;
        x[i] = __builtin_convertvector(high * 256 + low, vfloat);
    }
}

#endif
