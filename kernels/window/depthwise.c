/* Depthwise convolution: covers a row of the output with register tiles, and the rest pixel by pixel. */
#include "depthwise_pixel.h"
#include "depthwise_tile.h"

/* ---- One pixel at a time: for edges and multipliers ---- */

NOINLINE void convolve_pixels(const struct convolution *c, const struct window_layer *layer,
                              const struct window_row *row, size_t first_column, size_t end_column) {
    for (size_t column = first_column; column < end_column; column++) {
        struct taps taps = taps_in_image(layer, row, column);
        for_each_slice(convolve_slice, TERM_LANES, WIDE_SLICE, c, &taps, row->first_pixel + column,
                       row->channels);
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

#endif

/* ---- A row of tiles ---- */

/* Covers as much of the columns as is worth it, and returns where it stopped. The last tile may overlap. */
INLINE size_t convolve_tiles(const struct tile_shape shape, const struct convolution *c,
                             const struct window_layer *layer, const struct window_row *row, size_t first,
                             size_t next, size_t end) {
    const size_t least_worth_a_tile = shape.pixels == LONG_TILE ? SHORT_TILE + 1 : 2;
    struct tile tile = {*c, &layer->across, row->tap_rows, .tap_row_stride = layer->tap_row_stride};
    for (; end - first >= shape.pixels && next + least_worth_a_tile <= end; next += shape.pixels) {
        size_t column = smaller(next, end - shape.pixels);
        ptrdiff_t start = window_start(&layer->across, column);
        tile.pixel = row->first_pixel + column;
        tile.inside = (struct inside){start < 0 ? -start : 0, layer->across.size - start};
        tile.input = row->input + (start < 0 ? 0 : (size_t)start * c->channels);
        convolve_tile(shape, &tile, row->channels);
    }
    return smaller(next, end);
}

INLINE void convolve_row_as(const size_t taps, const size_t stride, const struct convolution *c,
                            const struct window_layer *layer, const struct window_row *row) {
    /* Tiles can take the columns whose windows stick out of the image by no more than the margin. */
    const size_t margin = taps == 0 && stride ? ANY_MARGIN : taps / 2;
    const struct axis *across = &layer->across;
    size_t pad = (size_t)across->pad_before, extent = (size_t)((across->taps - 1) * across->dilation + 1);
    size_t overhang = smaller(margin, extent - 1), step = stride ? stride : (size_t)across->stride;
    size_t room = pad + (size_t)across->size + overhang, row_end = row->columns.first + row->columns.count;
    size_t first = larger(row->columns.first, pad > overhang ? divide_up(pad - overhang, step) : 0);
    size_t end = smaller(row_end, room >= extent ? (room - extent) / step + 1 : 0);
    if (first >= end) first = end = row->columns.first;

    size_t next = convolve_tiles((struct tile_shape){taps, stride, LONG_TILE, margin}, c, layer, row, first,
                                 first, end);
    next = convolve_tiles((struct tile_shape){taps, stride, SHORT_TILE, margin}, c, layer, row, first, next,
                          end);
    if (row->columns.first < first) convolve_pixels(c, layer, row, row->columns.first, first);
    if (next < row_end) convolve_pixels(c, layer, row, next, row_end);
}

static void convolve_row(const struct window_layer *layer, const struct window_row *row) {
    const struct axis *across = &layer->across;
    struct epilogue output = layer->output;
    struct convolution c = convolution_of(&output, row->filter, (size_t)across->taps);
    c.channels = layer->input_channels * layer->multiplier;
    c.filter_row_stride = (size_t)across->taps * c.channels;
#if !defined(HALF_ARITHMETIC)
    if (layer->multiplier > 1 || layer->input_ld != c.channels || output.ldc != c.channels ||
        output.residual) {
        convolve_multiplied(&c, layer, row);
        return;
    }
#endif
    const bool is_scalar = LANES == 4 && REGISTERS == 16;
    if (is_scalar || row->channels.count < TERM_LANES || row->tap_rows == 0) {
        convolve_pixels(&c, layer, row, row->columns.first, row->columns.first + row->columns.count);
        return;
    }
    ptrdiff_t taps = across->taps, stride = across->dilation == 1 ? across->stride : 0;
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
    else if (stride == 1)
        convolve_row_as(0, 1, &c, layer, row);
    else if (stride == 2)
        convolve_row_as(0, 2, &c, layer, row);
    else
        convolve_row_as(0, 0, &c, layer, row);
}

const struct window_kernels KERNEL(depthwise) = {.row = convolve_row};
