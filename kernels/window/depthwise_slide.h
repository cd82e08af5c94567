/* Depthwise convolution with a small square window, whose weights all fit in registers.
 *
 * So little arithmetic cannot hide a tile's conversions. Here a band of a few output rows slides along the
 * block instead. Each column of inputs is converted once, and added to every sum that needs it: those of all
 * the band's rows, and those of the next few outputs in each row. */
#ifndef HALFK_DEPTHWISE_SLIDE_H
#define HALFK_DEPTHWISE_SLIDE_H

#include "depthwise_lanes.h"

enum {
    WIDEST_SLIDE = 3,
    TALLEST_BAND = REGISTERS >= 32 ? 4 : 3,
    LONGEST_SLIDE = 28 /* its lines stay in L1 until the next vector of channels takes their other part */
};

/* Constants wherever they are read. */
struct band_shape {
    size_t taps, stride, rows;
};

struct band {
    const struct depthwise_block *block;
    size_t pixel, outputs;  /* the first output's row in the epilogue's matrices; the outputs in each row */
    ptrdiff_t start;        /* the position along the block of the first output's first tap */
    size_t rows;            /* at most the shape's. The sums of the rest are thrown away. */
    unsigned inside;        /* a bit for each input row that is not padding */
    const halfk_f16 *input; /* the first of those rows */
};

struct slide {
    vterm weights[WIDEST_SLIDE][WIDEST_SLIDE];
    vterm sums[WIDEST_SLIDE][TALLEST_BAND]; /* of the present output and the next ones, in each row */
};

/* With 16 registers, some weights have to stay in memory, from where only multiply_add can take them. */
INLINE vterm add_weighted(vterm sum, vterm x, vterm weight) {
    return SUMS_ARE_FP32 ? (vterm)multiply_add((vfloat)x, (vfloat)weight, (vfloat)sum)
                         : add_product(sum, x, weight);
}

/* Adds the column under the present output's tap `tap`. It lies under earlier taps of the next outputs. */
INLINE void add_column(struct slide *slide, const struct band_shape shape, const struct band *band,
                       const struct lanes *lanes, ptrdiff_t start, const size_t tap) {
    const struct depthwise_block *block = band->block;
    size_t position = (size_t)start + tap;
    if (__builtin_expect(position >= block->along.size, 0)) return;
    const halfk_f16 *input = band->input + lanes->first + position * block->along.input_step;
    unsigned inside = band->inside;
    UNROLLED (y, (shape.rows - 1) * shape.stride + shape.taps) {
        HIDE(inside);
        HIDE(input);
        if (__builtin_expect(!(inside & 1u << y), 0)) continue;
        vterm x = load_input(lanes, input);
        input += block->across.input_step;
        UNROLLED (row, shape.rows) {
            size_t line = y - row * shape.stride; /* wraps round above the row's window */
            if (line >= shape.taps) continue;
            UNROLLED (next, tap / shape.stride + 1)
                slide->sums[next][row] =
                    add_weighted(slide->sums[next][row], x, slide->weights[line][tap - next * shape.stride]);
        }
    }
}

INLINE void slide_lanes(const struct band_shape shape, const struct band *band, const struct lanes *lanes) {
    const struct depthwise_block *block = band->block;
    const struct block_axis *along = &block->along, *across = &block->across;
    const size_t live = (shape.taps - 1) / shape.stride + 1, shared_taps = shape.taps - shape.stride;
    _Alignas(vfloat) float totals[TALLEST_BAND][LONGEST_SLIDE + 1][TERM_LANES];
    struct slide slide;
    UNROLLED (line, shape.taps)
        UNROLLED (tap, shape.taps)
            slide.weights[line][tap] = load_terms(block->filter + line * across->filter_step +
                                                  tap * along->filter_step + lanes->channel);
    UNROLLED (i, live * shape.rows) slide.sums[i / shape.rows][i % shape.rows] = first_sum(lanes);

    ptrdiff_t start = band->start;
    halfk_f16 *output = output_of(block, lanes, band->pixel);
    UNROLLED (tap, shared_taps) add_column(&slide, shape, band, lanes, start, tap);
    ROLLED for (size_t i = 0; i < band->outputs; i++, start += (ptrdiff_t)shape.stride) {
        UNROLLED_FROM (tap, shared_taps, shape.taps) add_column(&slide, shape, band, lanes, start, tap);
        enum ending ending = lanes->ending;
        HIDE(ending);
        if (ending == IN_MEMORY)
            UNROLLED (row, shape.rows) keep_totals(lanes, slide.sums[0][row], totals[row][i]);
        else
            finish_in_registers(lanes, slide.sums[0], shape.rows, band->rows,
                                output + i * along->pixel_step * block->output.ldc,
                                across->pixel_step * block->output.ldc);
        UNROLLED (next, live)
            UNROLLED (row, shape.rows)
                slide.sums[next][row] = next + 1 < live ? slide.sums[next + 1][row] : first_sum(lanes);
    }
    if (lanes->ending != IN_MEMORY) return;
    ROLLED for (size_t row = 0; row < band->rows; row++)
        finish_in_memory(block, lanes, totals[row][0], band->pixel + row * across->pixel_step, band->outputs);
}

INLINE void convolve_band(const struct depthwise_block *block, const struct band_shape shape,
                          struct range rows, const bool spreads) {
    const struct block_axis *along = &block->along, *across = &block->across;
    ptrdiff_t top = start_of(across, rows.first);
    struct range inputs = inside(across, top, (rows.count - 1) * shape.stride + shape.taps);
    struct band band = {.block = block,
                        .rows = rows.count,
                        .inside = ((1u << inputs.count) - 1) << inputs.first,
                        .input = block->input +
                                 (inputs.count ? (size_t)top + inputs.first : 0) * across->input_step};
    struct lanes lanes = lanes_of(block, spreads);
    ROLLED for (size_t first = 0; first < along->outputs; first += band.outputs) {
        band.pixel = rows.first * across->pixel_step + first * along->pixel_step;
        band.outputs = next_run(along->outputs - first, LONGEST_SLIDE / shape.stride);
        band.start = start_of(along, first);
        ROLLED for (size_t channel = 0; channel < block->channels; channel += TERM_LANES) {
            move_lanes(&lanes, block, channel);
            slide_lanes(shape, &band, &lanes);
        }
    }
}

INLINE bool is_square(const struct depthwise_block *block, size_t taps, size_t stride) {
    return block->along.taps == taps && block->across.taps == taps && block->along.stride == stride &&
           block->across.stride == stride;
}

INLINE void convolve_in_bands(const struct depthwise_block *block, const size_t taps, const size_t stride,
                              const bool spreads) {
    ROLLED for (size_t first = 0, rows; first < block->across.outputs; first += rows) {
        rows = next_run(block->across.outputs - first, TALLEST_BAND);
        if (rows == TALLEST_BAND || spreads)
            convolve_band(block, (struct band_shape){taps, stride, TALLEST_BAND}, (struct range){first, rows},
                          spreads);
        else
            convolve_band(block, (struct band_shape){taps, stride, TALLEST_BAND - 1},
                          (struct range){first, rows}, spreads);
    }
}

#endif
