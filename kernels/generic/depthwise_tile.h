/* The depthwise register tile: a run of neighbouring pixels, one vector of channels at a time. */
#ifndef HALFK_DEPTHWISE_TILE_H
#define HALFK_DEPTHWISE_TILE_H

#include "convolution.h"

/* A tuned tile converts each input once for all its pixels. With 0 taps it is the general tile, for any
 * window, which converts each weight once. */
struct tile_shape {
    size_t taps, stride, pixels;
    size_t margin; /* the columns of input at each end that may be padding */
};

enum {
    MOST_TUNED_TAPS = 7,
    LONG_TILE = REGISTERS >= 32 ? 14 : 7,
    SHORT_TILE = LONG_TILE / 2 + LONG_TILE % 2,
    LINE_CHANNELS = CACHE_LINE / sizeof(halfk_f16),
    LINE_VECTORS = LINE_CHANNELS / TERM_LANES
};

struct tile {
    struct convolution c;
    const struct axis *across;
    size_t tap_rows, tap_row_stride;
    size_t pixel;
    /* Of a tuned tile's columns of input, those inside the image, and the first of them. */
    size_t first_column, end_column;
    const halfk_f16 *input;
};

INLINE size_t span_of(const struct tile_shape shape) {
    return (shape.pixels - 1) * shape.stride + shape.taps;
}

INLINE bool is_padding(const struct tile_shape shape, const struct tile *tile, const size_t i) {
    return (i < shape.margin && i < tile->first_column) ||
           (i >= span_of(shape) - shape.margin && i >= tile->end_column);
}

/* Adds column `i` of the input to each pixel whose window has it. */
INLINE void add_column(const struct tile_shape shape, vterm *sums, const vterm *weights, vterm x,
                       const size_t i) {
    UNROLLED (t, shape.taps) {
        size_t pixel = (i - t) / shape.stride;
        if (t <= i && (i - t) % shape.stride == 0 && pixel < shape.pixels)
            sums[pixel] = add_product(sums[pixel], x, weights[t]);
    }
}

INLINE void add_tuned_row(const struct tile_shape shape, vterm *sums, const struct tile *tile,
                          const halfk_f16 *input, const halfk_f16 *filter) {
    /* Spare registers let the loads run ahead of their use, which in-order cores need. */
    const size_t span = span_of(shape), lead = REGISTERS >= 32 && shape.margin == 0 ? 6 : 0;
    vterm weights[MOST_TUNED_TAPS], x[2 * LONG_TILE + MOST_TUNED_TAPS];
    UNROLLED (t, shape.taps) weights[t] = load_terms(filter + t * tile->c.channels);
    UNROLLED (i, span + lead) {
        if (lead == 0 && is_padding(shape, tile, i)) continue;
        if (i < span) {
            x[i] = load_terms(input);
            input += tile->c.channels;
        }
        if (i >= lead) add_column(shape, sums, weights, x[i - lead], i - lead);
    }
}

INLINE void add_general_row(const struct tile_shape shape, vterm *sums, const struct tile *tile,
                            const halfk_f16 *input, const halfk_f16 *filter) {
    size_t channels = tile->c.channels;
    size_t pixel_stride = (size_t)tile->across->stride * channels,
           tap_stride = (size_t)tile->across->dilation * channels;
    size_t t = 0, taps = (size_t)tile->across->taps;
    /* A long row of neighbouring taps is several tuned ones. */
    const struct tile_shape piece = {5, 1, shape.pixels, 0};
    size_t in_pieces = pixel_stride == channels && tap_stride == channels ? taps : 0;
    ROLLED for (; t + piece.taps <= in_pieces; t += piece.taps)
        add_tuned_row(piece, sums, tile, input + t * channels, filter + t * channels);
    ROLLED for (; t < taps; t++) {
        vterm weights = load_terms(filter + t * channels);
        UNROLLED (p, shape.pixels)
            sums[p] = add_product(sums[p], load_terms(input + t * tap_stride + p * pixel_stride), weights);
    }
}

INLINE void add_row(const struct tile_shape shape, vterm *sums, const struct tile *tile, size_t row,
                    size_t channel) {
    const halfk_f16 *input = tile->input + row * tile->tap_row_stride + channel;
    const halfk_f16 *filter = tile->c.filter + row * tile->c.filter_row_stride + channel;
    if (shape.taps)
        add_tuned_row(shape, sums, tile, input, filter);
    else
        add_general_row(shape, sums, tile, input, filter);
}

INLINE void start_sums(const struct tile_shape shape, vterm *sums, const struct tile *tile, size_t channel) {
    vterm first = first_sum(&tile->c, channel, TERM_LANES);
    UNROLLED (p, shape.pixels) sums[p] = first;
}

/* At stride 2 most of a tile's input is new, and CPUs do not see a stream in its order. So each vector
 * fetches its share of the next tile's last two rows. */
INLINE void prefetch_next_tile(const struct tile_shape shape, const struct tile *tile, size_t channel) {
    const size_t columns = shape.pixels * shape.stride, half = sizeof(halfk_f16);
    if (shape.stride != 2) return;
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
 * their next vector's turn. The widest window, with its long rows, gains from going by lines anyway. */
INLINE bool goes_by_lines(const struct tile_shape shape, const struct tile *tile) {
    enum { CACHE_WAY_BYTES = 4096, L1_BYTES = 40 << 10 };
    size_t pixel_bytes = tile->c.channels * sizeof(halfk_f16);
    size_t bytes_a_line_blocks = smaller(pixel_bytes & -pixel_bytes, CACHE_WAY_BYTES);
    bool is_crowded = tile->tap_rows * (span_of(shape) + shape.taps) * bytes_a_line_blocks >= L1_BYTES;
    return (is_crowded || shape.taps == MOST_TUNED_TAPS) && shape.taps > 0 && LINE_VECTORS > 1;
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
    bool is_usual = tile->c.quick.applies && tile->first_column == 0 && tile->end_column >= span_of(shape);
    if (shape.taps == 3 && shape.pixels == LONG_TILE && is_usual)
        convolve_channels((struct tile_shape){shape.taps, shape.stride, shape.pixels, 0}, tile, channels);
    else
        convolve_channels(shape, tile, channels);
}

#endif
