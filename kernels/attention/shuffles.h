/* Transposes, and reductions of many vectors at once. Each works first within quads of lanes, where shuffles
 * are cheapest, and then among the quads. */
#ifndef HALFK_ATTENTION_SHUFFLES_H
#define HALFK_ATTENTION_SHUFFLES_H

#include "simd/vector.h"

enum { QUADS = LANES / 4 };

/* Within each quad, the lanes of the lower or the upper halves of a and b in turn. */
INLINE vfloat zip(vfloat a, vfloat b, const bool upper) {
#if LANES == 16
    return upper ? _mm512_unpackhi_ps(a, b) : _mm512_unpacklo_ps(a, b);
#elif LANES == 8
    return upper ? _mm256_unpackhi_ps(a, b) : _mm256_unpacklo_ps(a, b);
#else
    return upper ? (vfloat){a[2], b[2], a[3], b[3]} : (vfloat){a[0], b[0], a[1], b[1]};
#endif
}

INLINE vfloat swap_halves_of_quads(vfloat x) {
#if LANES == 16
    return _mm512_shuffle_ps(x, x, _MM_SHUFFLE(1, 0, 3, 2));
#elif LANES == 8
    return _mm256_shuffle_ps(x, x, _MM_SHUFFLE(1, 0, 3, 2));
#else
    return (vfloat){x[2], x[3], x[0], x[1]};
#endif
}

/* The even or the odd quads of a, and then those of b. */
INLINE vfloat unzip_quads(vfloat a, vfloat b, const bool odd) {
#if LANES == 16
    return odd ? _mm512_shuffle_f32x4(a, b, 0xDD) : _mm512_shuffle_f32x4(a, b, 0x88);
#elif LANES == 8
    return odd ? _mm256_permute2f128_ps(a, b, 0x31) : _mm256_permute2f128_ps(a, b, 0x20);
#else
    return odd ? b : a;
#endif
}

/* Transposes LANES vectors. */
INLINE void transpose_square(vfloat *x) {
    vfloat y[LANES];
    UNROLLED (round, 2) {
        UNROLLED (i, LANES) y[i] = zip(x[i / 4 * 4 + i % 4 / 2], x[i / 4 * 4 + i % 4 / 2 + 2], i % 2);
        UNROLLED (i, LANES) x[i] = y[i];
    }
    UNROLL for (size_t quads = QUADS; quads > 1; quads /= 2) {
        UNROLLED (i, LANES) {
            const size_t first = i % (LANES / 2) / 4 * 8 + i % 4;
            y[i] = unzip_quads(x[first], x[(first + 4) % LANES], i >= LANES / 2);
        }
        UNROLLED (i, LANES) x[i] = y[i];
    }
}

enum reduction { SUM, LARGEST };

INLINE vfloat combine(const enum reduction how, vfloat a, vfloat b) {
    return how == SUM ? a + b : at_least(a, b);
}

/* Lane i of each quad of the result reduces that quad of x[i]. */
INLINE vfloat reduce_within_quads(const enum reduction how, const vfloat x[4]) {
    vfloat even = combine(how, zip(x[0], x[2], false), zip(x[0], x[2], true));
    vfloat odd = combine(how, zip(x[1], x[3], false), zip(x[1], x[3], true));
    return combine(how, zip(even, odd, false), zip(even, odd, true));
}

/* Quad i of the result reduces the quads of x[i], lane by lane. */
INLINE vfloat reduce_quads(const enum reduction how, const vfloat x[QUADS]) {
    vfloat y[QUADS];
    UNROLLED (i, QUADS) y[i] = x[i];
    UNROLL for (size_t count = QUADS / 2; count > 0; count /= 2) UNROLLED (i, count) y[i] =
        combine(how, unzip_quads(y[2 * i], y[2 * i + 1], false), unzip_quads(y[2 * i], y[2 * i + 1], true));
    return y[0];
}

#endif
