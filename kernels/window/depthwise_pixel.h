/* Depthwise convolution of one pixel, at any stride and dilation. */
#ifndef HALFK_DEPTHWISE_PIXEL_H
#define HALFK_DEPTHWISE_PIXEL_H

#include "convolution.h"
#include "taps.h"

INLINE const halfk_f16 *weights_of(const struct convolution *c, const struct taps *taps, size_t row,
                                   size_t column) {
    return c->filter + row * c->filter_row_stride + (taps->skipped_columns + column) * c->channels;
}

INLINE void convolve_slice(const void *convolution, const struct taps *taps, size_t pixel,
                           const struct slice slice) {
    const struct convolution *c = convolution;
    vterm sums[WIDE_SLICE];
    UNROLLED (v, slice.vectors) sums[v] = first_sum(c, slice.channel + v * TERM_LANES, slice.count);
    for (size_t r = 0; r < taps->rows; r++) {
        for (size_t t = 0; t < taps->columns; t++) {
            const halfk_f16 *input = tap_at(taps, r, t) + slice.channel;
            const halfk_f16 *weights = weights_of(c, taps, r, t) + slice.channel;
            UNROLLED (v, slice.vectors)
                sums[v] = add_product(sums[v], load_some_terms(input + v * TERM_LANES, slice.count),
                                      load_some_terms(weights + v * TERM_LANES, slice.count));
        }
    }
    finish_sums(c, sums, 1, slice.vectors, pixel, slice.channel, slice.vectors * slice.count);
}

#endif
