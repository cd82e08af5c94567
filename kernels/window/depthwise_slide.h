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
    WIDEST_IN_REGISTERS = REGISTERS >= 32 ? 3 : 2, /* a wider window's weights stay in L1, as fp32 */
    TALLEST_BAND = REGISTERS >= 32 ? 4 : 3,
    LONGEST_SLIDE = 28 /* its lines stay in L1 until the next vector of channels takes their other part */
};

/* Constants wherever they are read. */
struct band_shape {
    size_t taps, stride; /* in both directions, without dilation */
    size_t rows;
    struct variant variant;
};

/* A few rows of a few outputs. With dilation, they are those that share inputs, which are not neighbours. */
struct band {
    const struct block *block;
    size_t outputs;                      /* in each row */
    size_t rows;                         /* at most the shape's. The sums of the rest are thrown away. */
    size_t pixel, pixel_step, pixel_row; /* in the epilogue's matrices */
    uintptr_t corner;             /* the address of the first output's first tap, even if that is padding */
    size_t input_step, input_row; /* in bytes */
    struct range columns;         /* of input, that are not padding */
    unsigned inside;              /* a bit for each row of input that is not padding */
};

typedef void band_function(const struct band *band);

struct slide {
    vterm (*weights)[WIDEST_SLIDE];
    vterm sums[WIDEST_SLIDE][TALLEST_BAND]; /* of the present output and the next ones, in each row */
};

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
INLINE bool take_input(struct column *column, const struct lanes *lanes, const struct variant variant,
                       const size_t y, vterm *x) {
    if (y > 0) column->address += column->step;
    HIDE(column->address);
    HIDE(column->inside);
    if (__builtin_expect(!(column->inside & 1u << y), 0)) return false;
    *x = load_inputs(lanes, column->address, variant, false);
    return true;
}

/* With the weights in registers, each input is converted and then used up. */
INLINE void add_by_inputs(struct slide *slide, const struct band_shape shape, struct column column,
                          const struct lanes *lanes, const size_t tap) {
    UNROLLED (y, input_rows(shape)) {
        vterm x;
        if (!take_input(&column, lanes, shape.variant, y, &x)) continue;
        UNROLLED (row, shape.rows) {
            size_t line = y - row * shape.stride; /* wraps round above the row's window */
            if (line >= shape.taps) continue;
            UNROLLED (next, readers_of(shape, tap))
                slide->sums[next][row] =
                    add_product(slide->sums[next][row], x, slide->weights[line][tap - next * shape.stride]);
        }
    }
}

/* With the weights in memory, the whole column is converted, and then each weight is loaded and used up. */
INLINE void add_by_weights(struct slide *slide, const struct band_shape shape, struct column column,
                           const struct lanes *lanes, const size_t tap) {
    vterm x[2 * (TALLEST_BAND - 1) + WIDEST_SLIDE];
    UNROLLED (y, input_rows(shape))
        if (!take_input(&column, lanes, shape.variant, y, &x[y])) x[y] = zero_terms();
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

/* Adds the next column, which lies under the present output's tap `tap`, and under earlier taps of the next
 * outputs. `position` counts from the first that is not padding. */
INLINE void add_column(struct slide *slide, const struct band_shape shape, const struct band *band,
                       const struct lanes *lanes, struct column *column, size_t *position, const size_t tap) {
    if (__builtin_expect(*position < band->columns.count, 1))
        (shape.taps <= WIDEST_IN_REGISTERS ? add_by_inputs : add_by_weights)(slide, shape, *column, lanes,
                                                                             tap);
    ++*position;
    column->address += band->input_step;
}

INLINE void load_filter_as(const halfk_type type, vterm (*weights)[WIDEST_SLIDE], const size_t taps,
                           const struct block *block, size_t channel) {
    const char *line = element_at(block->problem->filter, type, channel);
    const size_t line_step = block->across.filter_step, step = block->along.filter_step;
    UNROLLED (y, taps) {
        const char *weight = line;
        UNROLLED (x, taps) {
            HIDE(weight);
            weights[y][x] = load_terms_as(type, weight);
            weight += step;
        }
        line += line_step;
    }
}

INLINE void load_filter(vterm (*weights)[WIDEST_SLIDE], const size_t taps, const struct block *block,
                        size_t channel) {
    const halfk_type type = block->problem->filter_type;
    if (!SUMS_ARE_FP32 || type == HALFK_F16)
        load_filter_as(HALFK_F16, weights, taps, block, channel);
    else if (type == HALFK_F32)
        load_filter_as(HALFK_F32, weights, taps, block, channel);
    else
        load_filter_as(HALFK_BF16, weights, taps, block, channel);
}

INLINE void slide_lanes(const struct band_shape shape, const struct band *band, const struct lanes *lanes) {
    const struct block *block = band->block;
    const struct epilogue *e = &block->problem->output;
    const size_t size = size_of(shape.variant.type);
    const size_t live = (shape.taps - 1) / shape.stride + 1, shared_taps = shape.taps - shape.stride;
    _Alignas(vfloat) float totals[TALLEST_BAND][LONGEST_SLIDE + 1][TERM_LANES];
    vterm weights[WIDEST_SLIDE][WIDEST_SLIDE];
    struct slide slide;
    slide.weights = weights;
    load_filter(weights, shape.taps, block, lanes->channel);
    UNROLLED (i, live * shape.rows) slide.sums[i / shape.rows][i % shape.rows] = first_sum(lanes);

    struct column column = {band->corner + lanes->first * size, band->input_row, band->inside};
    size_t position = -band->columns.first;
    const bool keeps_totals = block->finish.ending == IN_MEMORY;
    char *output = keeps_totals ? (char *)totals
                                : output_at(e->c, shape.variant.type, band->pixel * e->ldc + lanes->channel);
    const size_t output_step = keeps_totals ? sizeof totals[0][0] : band->pixel_step * e->ldc * size,
                 output_row = band->pixel_row * e->ldc * size;
    const size_t end = position + shared_taps + band->outputs * shape.stride;
    UNROLLED (tap, shared_taps) add_column(&slide, shape, band, lanes, &column, &position, tap);
    ROLLED for (; position != end; output += output_step) {
        UNROLLED_FROM (tap, shared_taps, shape.taps)
            add_column(&slide, shape, band, lanes, &column, &position, tap);
        enum ending ending = block->finish.ending;
        HIDE(ending);
        if (__builtin_expect(ending == IN_MEMORY, 0))
            UNROLLED (row, shape.rows)
                keep_totals(lanes, slide.sums[0][row], (float *)(output + row * sizeof totals[0]));
        else
            finish_in_registers(block, lanes, shape.variant, ending, slide.sums[0], shape.rows, band->rows,
                                output, output_row);
        UNROLLED (next, live)
            UNROLLED (row, shape.rows)
                slide.sums[next][row] = next + 1 < live ? slide.sums[next + 1][row] : first_sum(lanes);
    }
    if (!keeps_totals) return;
    ROLLED for (size_t row = 0; row < band->rows; row++) finish_in_memory(
        block, lanes, totals[row][0], band->pixel + row * band->pixel_row, band->pixel_step, band->outputs);
}

INLINE void slide_band(const struct band_shape shape, const struct band *band) {
    const struct range channels = band->block->channels;
    ROLLED for (size_t channel = channels.first; channel < end_of(channels); channel += TERM_LANES) {
        struct lanes lanes;
        move_lanes(&lanes, band->block, channel, shape.variant);
        slide_lanes(shape, band, &lanes);
    }
}

/* Defines the array `name` of one shape's functions, by the input's type. Each has its own allocation of
 * registers. */
#define BAND(name, type, taps, stride, rows, spreads)                                                        \
    static void name(const struct band *band) {                                                              \
        slide_band((struct band_shape){taps, stride, rows, {type, spreads, false}}, band);                   \
    }
#if defined(HALF_ARITHMETIC)
#define BANDS(name, ...)                                                                                     \
    BAND(name##_f16, HALFK_F16, __VA_ARGS__)                                                                 \
    static band_function *const(name)[] = {name##_f16};
#else
#define BANDS(name, ...)                                                                                     \
    BAND(name##_f16, HALFK_F16, __VA_ARGS__)                                                                 \
    BAND(name##_f32, HALFK_F32, __VA_ARGS__)                                                                 \
    static band_function *const(name)[] = {name##_f16, name##_f32};
#endif

/* One window's. The second is for bands of fewer rows. */
struct bands {
    band_function *const *tallest, *const *shorter;
};

/* ---- Cutting a region into bands ---- */

INLINE bool is_square(const struct geometry *g, ptrdiff_t taps, size_t stride) {
    return g->down.taps == taps && g->across.taps == taps && undilated_stride(&g->down) == stride &&
           undilated_stride(&g->across) == stride;
}

/* Dilation, or a small image, may leave few outputs that share inputs. */
INLINE bool fills_bands(const struct geometry *g) {
    return undilated_outputs(&g->down, g->output.height) * undilated_outputs(&g->across, g->output.width) >=
           6;
}

INLINE bool can_slide(const struct depthwise_problem *p, struct depthwise_needs *needs) {
    *needs = (struct depthwise_needs){.column_step = LONGEST_SLIDE / 2};
    return p->geometry.input.channels >= TERM_LANES && keeps_precision(p) && !p->rounds_input;
}

/* Where pixels crowd the caches, a short slide soon moves on to their next lines, which lie in other sets. */
INLINE size_t longest_slide(size_t input_step, size_t stride) {
    return power_of_two_in(input_step * stride) >= 2048 ? 4 : LONGEST_SLIDE / stride;
}

static void convolve_in_bands(const struct depthwise_problem *p, const struct region *region,
                              struct bands bands) {
    ASSUME(bands.tallest && bands.shorter);
    const struct geometry *g = &p->geometry;
    const size_t height = undilated_outputs(&g->down, g->output.height),
                 width = undilated_outputs(&g->across, g->output.width);
    struct block block;
    set_block(&block, p, region, width < 7 && height > width);
    const struct block_axis *along = &block.along, *across = &block.across;
    const size_t taps = (size_t)along->window.taps, stride = undilated_stride(&along->window);
    const size_t period = period_of(&along->window), row_period = period_of(&across->window);
    const size_t dilation = (size_t)along->window.dilation, row_dilation = (size_t)across->window.dilation;
    struct band band = {.block = &block,
                        .pixel_step = period * along->pixel_step,
                        .pixel_row = row_period * across->pixel_step,
                        .input_step = dilation * along->input_step,
                        .input_row = row_dilation * across->input_step};
    const size_t longest = longest_slide(band.input_step, stride);
    for (size_t y = across->outputs.first;
         y < end_of(part_from(across->outputs, across->outputs.first, row_period)); y++) {
        const struct range all_rows = every(row_period, y, across->outputs);
        for (size_t i = 0; i < all_rows.count; i += band.rows) {
            band.rows = even_part_from(all_rows, i, TALLEST_BAND).count;
            const size_t row = y + i * row_period;
            const ptrdiff_t row_start = window_start(&across->window, row);
            const struct range rows =
                unpadded(&across->window, row_start, (band.rows - 1) * stride + taps, row_dilation);
            band.inside = ((1u << rows.count) - 1) << rows.first;
            band_function *slide = (band.rows == TALLEST_BAND ? bands.tallest : bands.shorter)[p->input_type];
            for (size_t x = along->outputs.first;
                 x < end_of(part_from(along->outputs, along->outputs.first, period)); x++) {
                const struct range all_columns = every(period, x, along->outputs);
                for (size_t j = 0; j < all_columns.count; j += band.outputs) {
                    band.outputs = even_part_from(all_columns, j, longest).count;
                    const size_t column = x + j * period;
                    const ptrdiff_t start = window_start(&along->window, column);
                    band.columns =
                        unpadded(&along->window, start, (band.outputs - 1) * stride + taps, dilation);
                    band.pixel = block.pixel + row * across->pixel_step + column * along->pixel_step;
                    band.corner = block.input + (size_t)row_start * across->input_step +
                                  (size_t)start * along->input_step;
                    slide(&band);
                }
            }
        }
    }
}

#endif
