/* The depthwise register tile: a run of neighbouring pixels, one vector of channels at a time. */
#ifndef HALFK_DEPTHWISE_TILE_H
#define HALFK_DEPTHWISE_TILE_H

#include "depthwise_row.h"

enum { LINE_CHANNELS = CACHE_LINE / sizeof(halfk_f16), LINE_VECTORS = LINE_CHANNELS / TERM_LANES };

INLINE void start_sums(const struct tile_shape shape, vterm *sums, const struct tile *tile, size_t channel) {
    vterm first = first_sum(&tile->c, channel, TERM_LANES);
    UNROLLED (p, shape.pixels) sums[p] = first;
}

/* At stride 2 most of a tile's input is new, and CPUs do not see a stream in its order. So each vector
 * fetches its share of the next tile's last two rows. */
INLINE void prefetch_next_tile(const struct tile_shape shape, const struct tile *tile, size_t channel) {
    const size_t columns = shape.pixels * shape.stride, half = sizeof(halfk_f16);
    if (shape.stride != 2 || shape.taps == 0) return;
    UNROLLED (r, 2) {
        size_t share =
            (tile->tap_rows - 1 - r) * tile->tap_row_stride + columns * (tile->c.channels + channel);
        UNROLLED_BY (i, columns * TERM_LANES, LINE_CHANNELS) prefetch_to_l1(tile->input, (share + i) * half);
    }
}

INLINE void convolve_vector(const struct tile_shape shape, const struct tile *tile, size_t channel) {
    vterm sums[LONG_TILE];
    prefetch_next_tile(shape, tile, channel);
    start_sums(shape, sums, tile, channel);
    ROLLED for (size_t r = 0; r < tile->tap_rows; r++) add_row(shape, sums, tile, r, channel);
    finish_sums(&tile->c, sums, shape.pixels, 1, tile->pixel, channel, TERM_LANES);
}

/* A cache line of channels, a row of taps at a time. The sums wait in memory between rows, but each line of
 * input is used up at once. */
INLINE void convolve_line(const struct tile_shape shape, const struct tile *tile, size_t first_channel) {
    vterm waiting[LINE_VECTORS][LONG_TILE];
    ROLLED for (size_t r = 0; r < tile->tap_rows; r++) {
        ROLLED for (size_t v = 0; v < LINE_VECTORS; v++) {
            size_t channel = first_channel + v * TERM_LANES;
            vterm sums[LONG_TILE];
            if (r == 0)
                start_sums(shape, sums, tile, channel);
            else
                UNROLLED (p, shape.pixels) sums[p] = waiting[v][p];
            add_row(shape, sums, tile, r, channel);
            if (r + 1 == tile->tap_rows)
                finish_sums(&tile->c, sums, shape.pixels, 1, tile->pixel, channel, TERM_LANES);
            else
                UNROLLED (p, shape.pixels) waiting[v][p] = sums[p];
        }
    }
}

/* Pixels whose size has a large power of two in it share a few cache sets, and push each other out before
 * their next vector's turn. With narrow vectors, the widest tuned window gains from going by lines anyway. */
INLINE bool goes_by_lines(const struct tile_shape shape, const struct tile *tile) {
    enum { CACHE_WAY_BYTES = 4096, L1_BYTES = 40 << 10 };
    size_t pixel_bytes = tile->c.channels * sizeof(halfk_f16);
    size_t bytes_a_line_blocks = smaller(pixel_bytes & -pixel_bytes, CACHE_WAY_BYTES);
    size_t taps = shape.taps ? shape.taps : (size_t)tile->across->taps;
    size_t inputs_and_weights = (shape.pixels - 1) * shape.stride + 2 * taps;
    bool is_crowded = tile->tap_rows * inputs_and_weights * bytes_a_line_blocks >= L1_BYTES;
    return (is_crowded || (shape.taps == MOST_TUNED_TAPS && LINE_VECTORS > 2)) && shape.stride > 0 &&
           LINE_VECTORS > 1;
}

INLINE void convolve_channels(const struct tile_shape shape, const struct tile *tile, struct range channels) {
    size_t next = channels.first, end = next + channels.count;
    if (goes_by_lines(shape, tile))
        for (; next + LINE_CHANNELS <= end; next += LINE_CHANNELS) convolve_line(shape, tile, next);
    for (; next < end; next += TERM_LANES)
        convolve_vector(shape, tile, smaller(next, end - TERM_LANES)); /* the last overlaps the one before */
}

/* The channels fill at least a vector, and there is at least one row of taps. */
INLINE void convolve_tile(const struct tile_shape shape, const struct tile *tile, struct range channels) {
    /* Three taps are so little work that the usual tile gains from code without the rare cases. */
    bool is_inside = tile->inside.first == 0 && tile->inside.end >= (ptrdiff_t)span_of(shape);
    if (shape.taps == 3 && shape.pixels == LONG_TILE && is_inside && tile->c.quick.applies)
        convolve_channels((struct tile_shape){shape.taps, shape.stride, shape.pixels, 0}, tile, channels);
    else
        convolve_channels(shape, tile, channels);
}

#endif
