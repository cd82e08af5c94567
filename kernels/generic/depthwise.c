/* Depthwise convolution. Every path adds a pixel's taps in the same order, so the choice never shows. */
#include "finish.h"
#include "taps.h"
#include "terms.h"

struct convolution {
    struct epilogue output; /* without the bias, which the sums start from */
    struct quick_epilogue quick;
    const void *bias;
    const halfk_f16 *filter;
    size_t filter_row_stride;
};

INLINE struct convolution convolution_of(const struct epilogue *output, const halfk_f16 *filter,
                                         size_t taps_across) {
    struct convolution c = {*output, quick_epilogue_of(output), NULL, filter, taps_across * output->ldc};
#if !defined(HALF_ARITHMETIC) /* fp16 sums take it once they are widened */
    c.bias = output->bias;
    c.output.bias = NULL;
#endif
    return c;
}

INLINE vterm first_sum(const struct convolution *c, size_t channel, size_t count) {
    return TERM_PARTS == 1 && c->bias ? (vterm)load_as(c->output.bias_type, c->bias, channel, count)
                                      : zero_terms();
}

INLINE void finish_sums(const struct convolution *c, const vterm *sums, const size_t pixels,
                        const size_t vectors, size_t pixel, size_t channel, size_t count) {
    vfloat wide[2 * REGISTERS];
    UNROLL for (size_t i = 0; i < pixels * vectors * TERM_PARTS; i++) wide[i] =
        widen_terms(sums[i / TERM_PARTS], i % TERM_PARTS);
    finish_registers(&c->output, c->quick, wide, pixels, vectors * TERM_PARTS, pixel, channel, count);
}

/* ---- One pixel at a time: for edges, tables and multipliers ---- */

INLINE const halfk_f16 *weights_of(const struct convolution *c, const struct taps *taps, size_t row,
                                   size_t column) {
    return c->filter + row * c->filter_row_stride + (taps->skipped_columns + column) * c->output.ldc;
}

INLINE void convolve_slice(const void *convolution, const struct taps *taps, size_t pixel,
                           const struct slice slice) {
    const struct convolution *c = convolution;
    vterm sums[MOST_IN_SLICE];
    UNROLL for (size_t v = 0; v < slice.vectors; v++) sums[v] =
        first_sum(c, slice.channel + v * TERM_LANES, slice.count);
    for (size_t r = 0; r < taps->rows; r++) {
        for (size_t t = 0; t < taps->columns; t++) {
            if (is_absent(taps, t)) continue;
            const halfk_f16 *input = tap_at(taps, r, t) + slice.channel;
            const halfk_f16 *weights = weights_of(c, taps, r, t) + slice.channel;
            UNROLL for (size_t v = 0; v < slice.vectors; v++) sums[v] =
                add_product(sums[v], load_some_terms(input + v * TERM_LANES, slice.count),
                            load_some_terms(weights + v * TERM_LANES, slice.count));
        }
    }
    finish_sums(c, sums, 1, slice.vectors, pixel, slice.channel, slice.vectors * slice.count);
}

NOINLINE void convolve_pixels(const struct convolution *c, const struct window_layer *layer,
                              const struct window_row *row, size_t first_column, size_t end_column) {
    for (size_t column = first_column; column < end_column; column++) {
        struct taps taps = taps_in_image(layer, row, column);
        for_each_slice(convolve_slice, TERM_LANES, c, &taps, row->first_pixel + column, row->channels);
    }
}

#if !defined(HALF_ARITHMETIC)

/* With a multiplier, a vector of outputs reads fewer inputs, and spreads them over its lanes. */
NOINLINE void convolve_multiplied(const struct convolution *c, const struct window_layer *layer,
                                  const struct window_row *row) {
    size_t end = row->channels.first + row->channels.count;
    for (size_t channel = row->channels.first; channel < end; channel += LANES) {
        size_t first_input = channel / layer->multiplier, repeats = channel % layer->multiplier;
        vint sources = {0};
        for (int lane = 0, source = 0; lane < LANES; lane++) {
            sources[lane] = source;
            if (++repeats == layer->multiplier) repeats = 0, source++;
        }
        for (size_t column = row->columns.first; column < row->columns.first + row->columns.count; column++) {
            struct taps taps = taps_in_image(layer, row, column);
            vfloat sum = first_sum(c, channel, end - channel);
            for (size_t r = 0; r < taps.rows; r++) {
                for (size_t t = 0; t < taps.columns; t++) {
                    vfloat inputs = load_as(HALFK_F16, tap_at(&taps, r, t), first_input,
                                            layer->input_channels - first_input);
                    vfloat weights = load_as(HALFK_F16, weights_of(c, &taps, r, t), channel, end - channel);
                    sum = multiply_add(permute(inputs, sources), weights, sum);
                }
            }
            finish_sums(c, &sum, 1, 1, row->first_pixel + column, channel, end - channel);
        }
    }
}

static void convolve_table(const struct window_table *table, const struct epilogue *output) {
    const struct convolution c = convolution_of(output, table->filter, table->taps);
    for (size_t pixel = 0; pixel < table->pixels; pixel++) {
        struct taps taps = taps_in_table(table, pixel);
        for_each_slice(convolve_slice, LANES, &c, &taps, pixel, (struct range){0, c.output.ldc});
    }
}

#endif

/* ---- Tiles: a run of neighbouring pixels, one vector of channels at a time ---- */

/* A tuned tile converts each input once for all its pixels. With 0 taps it is the general tile, for any
 * window that lies wholly inside the image, which converts each weight once. */
struct tile_shape {
    size_t taps, stride, pixels;
};

enum {
    MOST_TUNED_TAPS = 7,
    LONG_TILE = REGISTERS >= 32 ? 14 : 7,
    SHORT_TILE = LONG_TILE / 2 + LONG_TILE % 2
};

/* Up to half a window's columns at each end of a tuned tile may be padding. */
struct tile_place {
    size_t first_column, end_column; /* of the tile's inputs, those inside the image */
    size_t offset;                   /* of the first of them, in an image row */
};

INLINE void add_tuned_row(const struct tile_shape shape, vterm *sums, const halfk_f16 *input,
                          const halfk_f16 *filter, size_t channels, struct tile_place place) {
    const size_t span = (shape.pixels - 1) * shape.stride + shape.taps, margin = shape.taps / 2;
    vterm weights[MOST_TUNED_TAPS];
    UNROLL for (size_t t = 0; t < shape.taps; t++) weights[t] = load_terms(filter + t * channels);
    UNROLL for (size_t i = 0; i < span; i++) {
        if ((i < margin && i < place.first_column) || (i >= span - margin && i >= place.end_column)) continue;
        vterm x = load_terms(input);
        UNROLL for (size_t t = 0; t < shape.taps; t++) {
            size_t pixel = (i - t) / shape.stride;
            if (t <= i && (i - t) % shape.stride == 0 && pixel < shape.pixels)
                sums[pixel] = add_product(sums[pixel], x, weights[t]);
        }
        input += channels;
    }
}

INLINE void add_general_row(const struct tile_shape shape, vterm *sums, const halfk_f16 *input,
                            const halfk_f16 *filter, size_t channels, const struct axis *across) {
    size_t pixel_stride = (size_t)across->stride * channels, tap_stride = (size_t)across->dilation * channels;
    for (size_t t = 0; t < (size_t)across->taps; t++) {
        vterm weights = load_terms(filter + t * channels);
        UNROLL for (size_t p = 0; p < shape.pixels; p++) sums[p] =
            add_product(sums[p], load_terms(input + t * tap_stride + p * pixel_stride), weights);
    }
}

INLINE void convolve_tile(const struct tile_shape shape, const struct convolution *c,
                          const struct window_layer *layer, const struct window_row *row, size_t column) {
    const struct axis across = layer->across;
    size_t channels = layer->input_channels, end = row->channels.first + row->channels.count;
    ptrdiff_t start = window_start(&across, column);
    struct tile_place place = {start < 0 ? (size_t)-start : 0, (size_t)(across.size - start),
                               start < 0 ? 0 : (size_t)start * channels};
    for (size_t next = row->channels.first; next < end; next += TERM_LANES) {
        size_t channel = smaller(next, end - TERM_LANES); /* the last vector overlaps the one before */
        vterm sums[LONG_TILE], first = first_sum(c, channel, TERM_LANES);
        UNROLL for (size_t p = 0; p < shape.pixels; p++) sums[p] = first;
        ROLLED for (size_t r = 0; r < row->tap_rows; r++) {
            const halfk_f16 *input = row->input + r * layer->tap_row_stride + place.offset + channel;
            const halfk_f16 *filter = c->filter + r * c->filter_row_stride + channel;
            if (shape.taps)
                add_tuned_row(shape, sums, input, filter, channels, place);
            else
                add_general_row(shape, sums, input, filter, channels, &across);
        }
        finish_sums(c, sums, shape.pixels, 1, row->first_pixel + column, channel, TERM_LANES);
    }
}

/* Covers as much of the columns as is worth it, and returns where it stopped. The last tile may overlap. */
INLINE size_t convolve_tiles(const struct tile_shape shape, const struct convolution *c,
                             const struct window_layer *layer, const struct window_row *row, size_t first,
                             size_t next, size_t end) {
    size_t least_worth_a_tile = shape.pixels == LONG_TILE ? SHORT_TILE + 1 : 2;
    for (; end - first >= shape.pixels && next + least_worth_a_tile <= end; next += shape.pixels)
        convolve_tile(shape, c, layer, row, smaller(next, end - shape.pixels));
    return smaller(next, end);
}

INLINE void convolve_row_as(const size_t taps, const size_t stride, const struct convolution *c,
                            const struct window_layer *layer, const struct window_row *row) {
    /* Tiles can take the columns whose windows stick out of the image by no more than the margin. */
    const struct axis *across = &layer->across;
    size_t step = taps ? stride : (size_t)across->stride, margin = taps / 2;
    size_t pad = (size_t)across->pad_before, extent = (size_t)((across->taps - 1) * across->dilation + 1);
    size_t room = pad + (size_t)across->size + margin, row_end = row->columns.first + row->columns.count;
    size_t first = larger(row->columns.first, pad > margin ? divide_up(pad - margin, step) : 0);
    size_t end = smaller(row_end, room >= extent ? (room - extent) / step + 1 : 0);
    if (first >= end) first = end = row->columns.first;

    size_t next =
        convolve_tiles((struct tile_shape){taps, stride, LONG_TILE}, c, layer, row, first, first, end);
    next = convolve_tiles((struct tile_shape){taps, stride, SHORT_TILE}, c, layer, row, first, next, end);
    if (row->columns.first < first) convolve_pixels(c, layer, row, row->columns.first, first);
    if (next < row_end) convolve_pixels(c, layer, row, next, row_end);
}

static void convolve_row(const struct window_layer *layer, const struct window_row *row) {
    const struct axis *across = &layer->across;
    const struct convolution c = convolution_of(&layer->output, row->filter, (size_t)across->taps);
#if !defined(HALF_ARITHMETIC)
    if (layer->multiplier > 1) {
        convolve_multiplied(&c, layer, row);
        return;
    }
#endif
    if (row->channels.count < TERM_LANES) {
        convolve_pixels(&c, layer, row, row->columns.first, row->columns.first + row->columns.count);
        return;
    }
    ptrdiff_t taps = across->dilation == 1 ? across->taps : 0, stride = across->stride;
    if (taps == 3 && stride == 1)
        convolve_row_as(3, 1, &c, layer, row);
    else if (taps == 3 && stride == 2)
        convolve_row_as(3, 2, &c, layer, row);
    else if (taps == 5 && stride == 1)
        convolve_row_as(5, 1, &c, layer, row);
    else if (taps == 5 && stride == 2)
        convolve_row_as(5, 2, &c, layer, row);
    else if (taps == 7 && stride == 1)
        convolve_row_as(7, 1, &c, layer, row);
    else
        convolve_row_as(0, 0, &c, layer, row);
}

#if defined(HALF_ARITHMETIC)
const struct window_kernels KERNEL(depthwise) = {convolve_row, NULL};
#else
const struct window_kernels KERNEL(depthwise) = {convolve_row, convolve_table};
#endif
