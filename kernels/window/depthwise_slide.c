/* Depthwise convolution with a small square window.
 *
 * So little arithmetic cannot hide a tile's conversions. Here a band of a few output rows slides along the
 * block instead. Each column of inputs is converted once, and added to every sum that needs it: those of all
 * the band's rows, and those of the next few outputs in each row. */
#include "depthwise_block.h"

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
    size_t outputs; /* in each row */
    size_t rows;    /* at most the shape's. The sums of the rest are thrown away. */
    struct range channels;
    uintptr_t corner;             /* the address of the first output's first tap, even if that is padding */
    size_t input_step, input_row; /* in bytes */
    struct range columns;         /* of input, that are not padding */
    unsigned inside;              /* a bit for each row of input that is not padding */
    struct finish finish;
    halfk_type output_type;
    char *output;
    size_t channel_step, output_step, output_row; /* in bytes */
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
    if (__builtin_expect(!(column->inside & 1u << y), 0)) return false;
    *x = load_inputs(lanes, column->address, variant);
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
    HIDE(column->inside);
    if (__builtin_expect(*position < band->columns.count, 1))
        (shape.taps <= WIDEST_IN_REGISTERS ? add_by_inputs : add_by_weights)(slide, shape, *column, lanes,
                                                                             tap);
    ++*position;
    column->address += band->input_step;
}

INLINE void load_filter_as(const halfk_type type, vterm (*weights)[WIDEST_SLIDE],
                           const struct band_shape shape, const struct block *block,
                           const struct lanes *lanes) {
    const char *filter = element_at(block->filter, type, lanes->channel);
    const size_t line_step = block->across.filter_step, step = block->along.filter_step;
    UNROLLED (y, shape.taps)
        load_taps_as(type, weights[y], shape.taps, filter + y * line_step, step, lanes, shape.variant);
}

INLINE void load_filter(vterm (*weights)[WIDEST_SLIDE], const struct band_shape shape,
                        const struct block *block, const struct lanes *lanes) {
    if (!SUMS_ARE_FP32 || block->filter_type == HALFK_F16)
        load_filter_as(HALFK_F16, weights, shape, block, lanes);
    else if (block->filter_type == HALFK_F32)
        load_filter_as(HALFK_F32, weights, shape, block, lanes);
    else
        load_filter_as(HALFK_BF16, weights, shape, block, lanes);
}

INLINE void slide_lanes(const struct band_shape shape, const struct band *band, const struct lanes *lanes) {
    const size_t live = (shape.taps - 1) / shape.stride + 1, shared_taps = shape.taps - shape.stride;
    vterm weights[WIDEST_SLIDE][WIDEST_SLIDE];
    struct slide slide;
    slide.weights = weights;
    load_filter(weights, shape, band->block, lanes);
    UNROLLED (i, live * shape.rows) slide.sums[i / shape.rows][i % shape.rows] = first_sum(lanes);

    struct column column = {band->corner + lanes->first * size_of(shape.variant.type), band->input_row,
                            band->inside};
    size_t position = -band->columns.first;
    char *output = band->output + lanes->channel * band->channel_step;
    const size_t end = position + shared_taps + band->outputs * shape.stride;
    UNROLLED (tap, shared_taps) add_column(&slide, shape, band, lanes, &column, &position, tap);
    ROLLED for (; position != end; output += band->output_step) {
        UNROLLED_FROM (tap, shared_taps, shape.taps)
            add_column(&slide, shape, band, lanes, &column, &position, tap);
        finish_in_registers(&band->finish, band->output_type, lanes, slide.sums[0], shape.rows, band->rows,
                            output, band->output_row);
        UNROLLED (next, live)
            UNROLLED (row, shape.rows)
                slide.sums[next][row] = next + 1 < live ? slide.sums[next + 1][row] : first_sum(lanes);
    }
}

INLINE void slide_band(const struct band_shape shape, const struct band *band) {
    ROLLED for (size_t channel = band->channels.first; channel < end_of(band->channels);
                channel += TERM_LANES) {
        struct lanes lanes;
        move_lanes(&lanes, band->block, channel,
                   shape.variant.masks ? band->block->channels.count : TERM_LANES, shape.variant);
        slide_lanes(shape, band, &lanes);
    }
}

/* Defines the array `name` of one shape's functions, by the input's type. Each has its own allocation of
 * registers. */
#define BAND(name, type, taps, stride, rows, masks)                                                          \
    static void name(const struct band *band) {                                                              \
        slide_band((struct band_shape){taps, stride, rows, {type, false, masks}}, band);                     \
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

BANDS(tall_3x3, 3, 1, TALLEST_BAND, false)
BANDS(short_3x3, 3, 1, TALLEST_BAND - 1, false)
BANDS(tall_3x3_stride_2, 3, 2, TALLEST_BAND, false)
BANDS(short_3x3_stride_2, 3, 2, TALLEST_BAND - 1, false)
BANDS(masked_3x3, 3, 1, TALLEST_BAND, true)
BANDS(masked_3x3_stride_2, 3, 2, TALLEST_BAND, true)
BANDS(tall_2x2, 2, 1, TALLEST_BAND, false)
BANDS(tall_5x5, 5, 1, TALLEST_BAND, false)
BANDS(tall_5x5_stride_2, 5, 2, TALLEST_BAND, false)
BANDS(short_5x5_stride_2, 5, 2, TALLEST_BAND - 1, false)

/* One window's. The second is for bands of fewer rows. */
struct bands {
    band_function *const *tallest, *const *shorter;
};

/* NULL for any other window. Only AVX-512 has the registers for 5x5, and the conversions to save. */
INLINE struct bands bands_for(const struct geometry *g) {
    const size_t taps = (size_t)g->down.taps;
    if (g->across.taps != g->down.taps || (taps != 2 && taps != 3 && !(HAS_MASKS && taps == 5)))
        return (struct bands){0};
    const size_t stride = undilated_stride(&g->down);
    if (stride > 2 || stride != undilated_stride(&g->across)) return (struct bands){0};
    if (g->input.channels < TERM_LANES) {
        band_function *const *masked = !HAS_MASKS || taps != 3 ? NULL
                                       : stride == 1           ? masked_3x3
                                                               : masked_3x3_stride_2;
        return (struct bands){masked, masked};
    }
    if (taps == 2) return stride == 1 ? (struct bands){tall_2x2, tall_2x2} : (struct bands){0};
    if (taps == 3)
        return stride == 1 ? (struct bands){tall_3x3, short_3x3}
                           : (struct bands){tall_3x3_stride_2, short_3x3_stride_2};
    return stride == 1 ? (struct bands){tall_5x5, tall_5x5}
                       : (struct bands){tall_5x5_stride_2, short_5x5_stride_2};
}

/* ---- Cutting a region into bands ---- */

/* Where pixels crowd the caches, a short slide soon moves on to their next lines, which lie in other sets. */
INLINE size_t longest_slide(size_t input_step, size_t stride) {
    return power_of_two_in(input_step * stride) >= 2048 ? 4 : LONGEST_SLIDE / stride;
}

/* In the rows of the epilogue's matrices. */
struct steps {
    size_t output, row;
};

/* With an epilogue that takes a pass through L1, each vector of channels is summed into that in turn. */
INLINE void run_band(band_function *slide, struct band *band, size_t pixel, struct steps steps,
                     float (*values)[TERM_LANES]) {
    const struct block *block = band->block;
    const struct epilogue *e = block->output;
    if (block->finish.ending != IN_MEMORY) {
        band->output = output_at(e->c, e->c_type, pixel * e->ldc);
        slide(band);
        return;
    }
    const size_t count = smaller(block->channels.count, TERM_LANES);
    band->output = (char *)values;
    band->output_step = sizeof values[0];
    band->output_row = band->outputs * sizeof values[0];
    struct totals totals = {
        values[0], TERM_LANES, pixel, {band->outputs, steps.output}, {band->rows, steps.row}, {0, count}, 0};
    for (size_t c = block->channels.first; c < end_of(block->channels); c += TERM_LANES) {
        band->channels = (struct range){c, 1};
        slide(band);
        totals.channels.first = smaller(c, end_of(block->channels) - count);
        totals.done = c - totals.channels.first;
        KERNEL_OF(BASE_SET, finish_totals)(e, &totals);
    }
}

static void convolve(const struct depthwise_problem *p, const struct depthwise_plan *plan,
                     const struct region *region, void *scratch) {
    NOTE_RUN(sliding_depthwise);
    const struct bands bands = bands_for(&p->geometry);
    ASSUME(bands.tallest && bands.shorter);
    struct block block;
    (void)scratch;
    set_block(&block, p, region, plan->course.runs_down);
    const struct block_axis *along = &block.along, *across = &block.across;
    const size_t taps = (size_t)along->window.taps, stride = undilated_stride(&along->window);
    const size_t period = period_of(&along->window), row_period = period_of(&across->window);
    const size_t dilation = (size_t)along->window.dilation, row_dilation = (size_t)across->window.dilation;
    const struct steps steps = {period * along->pixel_step, row_period * across->pixel_step};
    const bool waits = block.finish.ending == IN_MEMORY;
    const size_t size = size_of(p->output.c_type);
    _Alignas(vfloat) float values[TALLEST_BAND * LONGEST_SLIDE + 1][TERM_LANES];
    struct band band;
    band.block = &block;
    band.channels = block.channels;
    band.input_step = dilation * along->input_step;
    band.input_row = row_dilation * across->input_step;
    band.finish = waits ? (struct finish){.ending = STORES} : block.finish;
    band.output_type = waits ? HALFK_F32 : p->output.c_type;
    band.channel_step = waits ? 0 : size;
    band.output_step = steps.output * p->output.ldc * size;
    band.output_row = steps.row * p->output.ldc * size;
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
                    band.corner = block.input + (size_t)row_start * across->input_step +
                                  (size_t)start * along->input_step;
                    run_band(slide, &band,
                             block.pixel + row * across->pixel_step + column * along->pixel_step, steps,
                             values);
                }
            }
        }
    }
}

/* For one vector of channels, in bands of rows that each have these outputs. */
INLINE float band_cycles(const struct depthwise_problem *p, size_t rows, size_t outputs) {
    const float taps = (float)p->geometry.down.taps, stride = as_float(undilated_stride(&p->geometry.down));
    const size_t bands = (rows + TALLEST_BAND - 1) / TALLEST_BAND;
    const bool has_shorter = taps == 3 || stride == 2;
    const size_t computed = larger(rows, bands * (has_shorter ? TALLEST_BAND - 1 : TALLEST_BAND));
    return as_float(computed * outputs) *
               (0.5f * taps * taps +
                (p->geometry.input.channels < TERM_LANES ? 0.9f : 0.6f) * stride * stride) +
           as_float(bands) * (2 * taps * taps + 15);
}

static bool improve(const struct depthwise_problem *p, struct depthwise_plan *plan) {
    const struct geometry *g = &p->geometry;
    if (!bands_for(g).tallest || p->multiplier > 1 || !can_read_in_place(p)) return false;
    const size_t height = undilated_outputs(&g->down, g->output.height),
                 width = undilated_outputs(&g->across, g->output.width);
    const size_t images =
        smaller(period_of(&g->down), g->output.height) * smaller(period_of(&g->across), g->output.width);
    const float level = band_cycles(p, height, width), upright = 1.3f * band_cycles(p, width, height);
    const float cycles = as_float(images) *
                         (as_float(vectors_in(g->input.channels)) * (upright < level ? upright : level) + 30);
    return take_if_faster(plan, (struct depthwise_plan){.cycles = 70 + cycles,
                                                        .column_step = LONGEST_SLIDE / 2,
                                                        .takes_bands = true,
                                                        .course.runs_down = upright < level});
}

const struct depthwise_kernel KERNEL(sliding_depthwise) = {improve, convolve};
