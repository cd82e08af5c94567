/* Direct convolution in int16, with one scale for a whole band. The includer defines CROSSES: whether it
 * trades multiplications for additions, as gemm/int16.h explains. */
#ifndef HALFK_CONV_DIRECT_INT16_H
#define HALFK_CONV_DIRECT_INT16_H

#include "direct_tile.h"
#include "pairs.h"

typedef vpairs vsum;
enum { LOADS = CROSSES ? 2 : 1, HAS_RUNS = true };

/* Two pixels in three keep the adders and the multipliers equally busy. A strip of one vector waits for its
 * loads instead. */
INLINE bool is_crossed(const size_t vectors, const size_t pixel) {
    return CROSSES && vectors > 1 && pixel % 3 != 2;
}

INLINE vsum add_step(const struct strip_shape shape, const size_t pixel, vsum sum, const vint *words,
                     const vfloat *weights, uint32_t lanes) {
    (void)lanes;
    if (is_crossed(shape.vectors, pixel))
        return add_pair_products(sum, (vpairs)((vushort)words[0] + (vushort)weights[LOADS - 1]),
                                 (vpairs)((vushort)words[LOADS - 1] + (vushort)weights[0]));
    UNROLLED (i, LOADS) sum = add_pair_products(sum, (vpairs)words[i], (vpairs)weights[i]);
    return sum;
}

INLINE vsum add_sums(vsum first, vsum second) { return first + second; }

INLINE vfloat add_run(const struct strip_shape shape, const struct direct_tile *tile, size_t run,
                      const size_t pixel, const size_t vector, vsum sum, vfloat before) {
    const struct direct_block *block = tile->block;
    const size_t column = run * block->column_stride + tile->column + vector * LANES;
    if (is_crossed(shape.vectors, pixel))
        sum = sum - (vpairs)load_f32(block->weight_corrections + column) -
              tile->corrections[run * MOST_DIRECT_PIXELS + tile->pixel + pixel - pixel / 3];
    return multiply_add(__builtin_convertvector((vint)sum, vfloat),
                        load_f32(block->weight_steps + column) * block->band_step, before);
}

#include "direct.h"

#endif
