/* Adds one row of taps to the sums of a run of neighbouring pixels, for one vector of channels. */
#ifndef HALFK_DEPTHWISE_ROW_H
#define HALFK_DEPTHWISE_ROW_H

#include "convolution.h"

/* A tuned tile converts each input once for all its pixels. With 0 taps, a tile takes any number of them, in
 * tuned pieces. With a stride of 0 too, it is the general tile, for any stride and dilation. */
struct tile_shape {
    size_t taps, stride, pixels;
    size_t margin; /* the columns of input at each end that may be padding */
};

enum {
    MOST_TUNED_TAPS = 7,
    PIECE_TAPS = 5,
    LONG_TILE = REGISTERS >= 32 ? 14 : 7,
    SHORT_TILE = LONG_TILE / 2 + LONG_TILE % 2,
    ANY_MARGIN = HALFK_MAX_WINDOW_EXTENT
};

/* Of the columns under a run of pixels, those that lie in the image. */
struct inside {
    ptrdiff_t first, end;
};

struct tile {
    struct convolution c;
    const struct axis *across;
    size_t tap_rows, tap_row_stride;
    size_t pixel;
    struct inside inside;
    const halfk_f16 *input; /* the first column inside */
};

INLINE size_t span_of(const struct tile_shape shape) {
    return (shape.pixels - 1) * shape.stride + shape.taps;
}

INLINE bool is_padding(const struct tile_shape shape, struct inside inside, const size_t i) {
    return (i < shape.margin && (ptrdiff_t)i < inside.first) ||
           (i + shape.margin >= span_of(shape) && (ptrdiff_t)i >= inside.end);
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

/* `input` is the first column inside. */
INLINE void add_tuned_row(const struct tile_shape shape, vterm *sums, size_t channels, struct inside inside,
                          const halfk_f16 *input, const halfk_f16 *filter) {
    /* Spare registers let the loads run ahead of their use, which in-order cores need. */
    const size_t span = span_of(shape), lead = REGISTERS >= 32 && shape.margin == 0 ? 6 : 0;
    vterm weights[MOST_TUNED_TAPS], x[2 * LONG_TILE + MOST_TUNED_TAPS];
    UNROLLED (t, shape.taps) weights[t] = load_terms(filter + t * channels);
    UNROLLED (i, span + lead) {
        if (lead == 0 && is_padding(shape, inside, i)) continue;
        if (i < span) {
            x[i] = load_terms(input);
            input += channels;
        }
        if (i >= lead) add_column(shape, sums, weights, x[i - lead], i - lead);
    }
}

/* Adds `taps` taps of a row, from tap `t` on. */
INLINE void add_piece(const struct tile_shape shape, const size_t taps, vterm *sums, const struct tile *tile,
                      ptrdiff_t t, const halfk_f16 *input, const halfk_f16 *filter) {
    const struct tile_shape piece = {taps, shape.stride, shape.pixels, ANY_MARGIN};
    const size_t channels = tile->c.channels;
    struct inside inside = {tile->inside.first - t, tile->inside.end - t};
    size_t passed = inside.first < 0 ? (size_t)-inside.first : 0;
    add_tuned_row(piece, sums, channels, inside, input + passed * channels, filter + (size_t)t * channels);
}

INLINE void add_row_in_pieces(const struct tile_shape shape, vterm *sums, const struct tile *tile,
                              const halfk_f16 *input, const halfk_f16 *filter) {
    /* Before `t` and from `end` on, a tap lies in the padding for every pixel. */
    ptrdiff_t t = tile->inside.first - (ptrdiff_t)((shape.pixels - 1) * shape.stride);
    ptrdiff_t end = (ptrdiff_t)smaller((size_t)tile->across->taps, (size_t)tile->inside.end);
    ROLLED for (t = t < 0 ? 0 : t; t + PIECE_TAPS <= end; t += PIECE_TAPS)
        add_piece(shape, PIECE_TAPS, sums, tile, t, input, filter);
    UNROLLED_FROM (rest, 1, PIECE_TAPS)
        if (end - t == (ptrdiff_t)rest) add_piece(shape, rest, sums, tile, t, input, filter);
}

INLINE void add_general_row(const struct tile_shape shape, vterm *sums, const struct tile *tile,
                            const halfk_f16 *input, const halfk_f16 *filter) {
    size_t channels = tile->c.channels;
    size_t pixel_stride = (size_t)tile->across->stride * channels,
           tap_stride = (size_t)tile->across->dilation * channels;
    ROLLED for (size_t t = 0; t < (size_t)tile->across->taps; t++) {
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
        add_tuned_row(shape, sums, tile->c.channels, tile->inside, input, filter);
    else if (shape.stride)
        add_row_in_pieces(shape, sums, tile, input, filter);
    else
        add_general_row(shape, sums, tile, input, filter);
}

#endif
