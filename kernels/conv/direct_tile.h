/* What the register tile of a direct convolution shares with the arithmetic inside it. */
#ifndef HALFK_CONV_DIRECT_TILE_H
#define HALFK_CONV_DIRECT_TILE_H

#include "contract.h"
#include "gemm/cursor.h"

enum { PIXELS = REGISTERS >= 32 ? 10 : 6, WORD = sizeof(uint32_t) };

/* These are constants wherever a tile is inlined. */
struct strip_shape {
    size_t lanes_per_output, vectors;
};

INLINE size_t columns_of(const struct strip_shape shape) {
    return shape.vectors * LANES / shape.lanes_per_output;
}

INLINE size_t vectors_of_outputs(const struct strip_shape shape) {
    return larger(columns_of(shape) / LANES, 1);
}

struct direct_tile {
    const struct direct_block *block;
    const char *weights; /* of the strip */
    size_t pixel, column;
    const uint32_t *corrections; /* of the windows, for crossing: [run][MOST_DIRECT_PIXELS] */
};

INLINE void store_first_lanes(float *destination, vfloat x, const size_t lanes) {
    if (lanes >= LANES)
        store_f32(destination, x);
    else
        __builtin_memcpy(destination, &x, lanes * sizeof(float));
}

#endif
