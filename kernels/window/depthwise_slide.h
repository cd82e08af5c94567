/* Depthwise convolution with a small square window.
 *
 * So little arithmetic cannot hide a tile's conversions. Here a band of a few output rows slides along the
 * block instead. Each column of inputs is converted once, and added to every sum that needs it: those of all
 * the band's rows, and those of the next few outputs in each row. */
#ifndef HALFK_DEPTHWISE_SLIDE_H
#define HALFK_DEPTHWISE_SLIDE_H

#include "depthwise_lanes.h"

enum {
    WIDEST_SLIDE = 5,
    WIDEST_IN_REGISTERS = 3, /* a wider window's weights stay in L1, as fp32 */
    TALLEST_BAND = REGISTERS >= 32 ? 4 : 3,
    LONGEST_SLIDE = 28 /* its lines stay in L1 until the next vector of channels takes their other part */
};

/* Constants wherever they are read. */
struct band_shape {
    size_t taps, stride; /* in both directions */
    size_t rows;
};

struct band {
    const struct depthwise_block *block;
    size_t pixel, outputs; /* the first output's row in the epilogue's matrices; the outputs in each row */
    ptrdiff_t start;       /* the position along the block of the first output's first tap */
    size_t rows;           /* at most the shape's. The sums of the rest are thrown away. */
    unsigned inside;       /* a bit for each input row that is not padding */
    uintptr_t corner;      /* the address of position 0 in the first input row, even if that is padding */
};

struct slide {
    vterm (*weights)[WIDEST_SLIDE];
    vterm sums[WIDEST_SLIDE][TALLEST_BAND]; /* of the present output and the next ones, in each row */
};

/* With 16 registers, some weights have to stay in memory, from where only multiply_add can take them. */
INLINE vterm add_weighted(vterm sum, vterm x, vterm weight) {
    return SUMS_ARE_FP32 ? (vterm)multiply_add((vfloat)x, (vfloat)weight, (vfloat)sum)
                         : add_product(sum, x, weight);
}

INLINE size_t input_rows(const struct band_shape shape) {
    return (shape.rows - 1) * shape.stride + shape.taps;
}

/* The outputs of a row that read the column under this tap: the present one, and perhaps the next few. */
INLINE size_t readers_of(const struct band_shape shape, const size_t tap) { return tap / shape.stride + 1; }

/* A walk down a column of inputs. The address is an integer, since padding lies outside the image. */
struct column {
    uintptr_t address, step;
    unsigned inside;
};

/* Loads row `y`, unless it is padding, and moves on to the next. */
INLINE bool take_input(struct column *column, const struct lanes *lanes, const size_t y, vterm *x) {
    if (y > 0) column->address += column->step;
    HIDE(column->address);
    HIDE(column->inside);
    if (__builtin_expect(!(column->inside & 1u << y), 0)) return false;
    *x = spread(lanes, load_terms_as(lanes->type,
                                     (const void *)column->address)); // NOLINT(performance-no-int-to-ptr)
    return true;
}

/* With the weights in registers, each input is converted and then used up. */
INLINE void add_by_inputs(struct slide *slide, const struct band_shape shape, struct column column,
                          const struct lanes *lanes, const size_t tap) {
    UNROLLED (y, input_rows(shape)) {
        vterm x;
        if (!take_input(&column, lanes, y, &x)) continue;
        UNROLLED (row, shape.rows) {
            size_t line = y - row * shape.stride; /* wraps round above the row's window */
            if (line >= shape.taps) continue;
            UNROLLED (next, readers_of(shape, tap))
                slide->sums[next][row] =
                    add_weighted(slide->sums[next][row], x, slide->weights[line][tap - next * shape.stride]);
        }
    }
}

/* With the weights in memory, the whole column is converted, and then each weight is loaded and used up. */
INLINE void add_by_weights(struct slide *slide, const struct band_shape shape, struct column column,
                           const struct lanes *lanes, const size_t tap) {
    vterm x[2 * (TALLEST_BAND - 1) + WIDEST_SLIDE];
    UNROLLED (y, input_rows(shape))
        if (!take_input(&column, lanes, y, &x[y])) x[y] = zero_terms();
    vterm(*weights)[WIDEST_SLIDE] = slide->weights;
    HIDE(weights);
    UNROLLED (line, shape.taps) {
        UNROLLED (next, readers_of(shape, tap)) {
            vterm weight = (vterm)load_once((const vfloat *)&weights[line][tap - next * shape.stride]);
            UNROLLED (row, shape.rows)
                slide->sums[next][row] =
                    add_product(slide->sums[next][row], x[row * shape.stride + line], weight);
        }
    }
}

/* Adds the column under the present output's tap `tap`. It lies under earlier taps of the next outputs. */
INLINE void add_column(struct slide *slide, const struct band_shape shape, const struct band *band,
                       const struct lanes *lanes, ptrdiff_t start, const size_t tap) {
    const struct block_axis *along = &band->block->along, *across = &band->block->across;
    size_t position = (size_t)start + tap;
    if (__builtin_expect(position >= along->size, 0)) return;
    const struct column column = {band->corner +
                                      (lanes->first + position * along->input_step) * size_of(lanes->type),
                                  across->input_step * size_of(lanes->type), band->inside};
    if (shape.taps <= WIDEST_IN_REGISTERS)
        add_by_inputs(slide, shape, column, lanes, tap);
    else
        add_by_weights(slide, shape, column, lanes, tap);
}

INLINE void slide_lanes(const struct band_shape shape, const struct band *band, const struct lanes *lanes) {
    const struct depthwise_block *block = band->block;
    const struct block_axis *along = &block->along, *across = &block->across;
    const size_t live = (shape.taps - 1) / shape.stride + 1, shared_taps = shape.taps - shape.stride;
    _Alignas(vfloat) float totals[TALLEST_BAND][LONGEST_SLIDE + 1][TERM_LANES];
    vterm weights[WIDEST_SLIDE][WIDEST_SLIDE];
    struct slide slide;
    slide.weights = weights;
    UNROLLED (line, shape.taps)
        load_taps(block->filter_type, weights[line], shape.taps,
                  element_at(block->filter, block->filter_type, line * across->filter_step + lanes->channel),
                  along->filter_step * size_of(block->filter_type));
    UNROLLED (i, live * shape.rows) slide.sums[i / shape.rows][i % shape.rows] = first_sum(lanes);

    ptrdiff_t start = band->start;
    void *output = output_of(block, lanes, band->pixel);
    UNROLLED (tap, shared_taps) add_column(&slide, shape, band, lanes, start, tap);
    ROLLED for (size_t i = 0; i < band->outputs; i++, start += (ptrdiff_t)shape.stride) {
        UNROLLED_FROM (tap, shared_taps, shape.taps) add_column(&slide, shape, band, lanes, start, tap);
        enum ending ending = lanes->ending;
        HIDE(ending);
        if (ending == IN_MEMORY)
            UNROLLED (row, shape.rows) keep_totals(lanes, slide.sums[0][row], totals[row][i]);
        else
            finish_in_registers(lanes, slide.sums[0], shape.rows, band->rows,
                                output_at(output, lanes->type, i * along->pixel_step * block->output.ldc),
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
                          struct range rows, const struct variant variant) {
    const struct block_axis *along = &block->along, *across = &block->across;
    ptrdiff_t top = start_of(across, rows.first);
    struct range inputs = inside(across, top, (rows.count - 1) * shape.stride + shape.taps);
    struct band band = {.block = block,
                        .rows = rows.count,
                        .inside = ((1u << inputs.count) - 1) << inputs.first,
                        .corner = (uintptr_t)block->input +
                                  (size_t)top * across->input_step * size_of(variant.type)};
    struct lanes lanes = lanes_of(block, variant);
    ASSUME(block->channels >= TERM_LANES);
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
                              const struct variant variant) {
    ROLLED for (size_t first = 0, rows; first < block->across.outputs; first += rows) {
        rows = next_run(block->across.outputs - first, TALLEST_BAND);
        if (rows == TALLEST_BAND || variant.spreads)
            convolve_band(block, (struct band_shape){taps, stride, TALLEST_BAND}, (struct range){first, rows},
                          variant);
        else
            convolve_band(block, (struct band_shape){taps, stride, TALLEST_BAND - 1},
                          (struct range){first, rows}, variant);
    }
}

#endif
