/* Depthwise convolution of a few channels at a long stride, where neighbouring outputs share few inputs.
 *
 * A row of one window's taps lies side by side in the image, and in the filter. So a vector takes a chunk of
 * several taps at once, and the sum's lanes are folded onto the first tap's at the end. */
#include "depthwise_block.h"

enum { AT_ONCE = REGISTERS / 4, MOST_TOTALS = 512, MOST_FOLDS = 4 };

/* The lengths are in elements. */
struct folding {
    const float *weights; /* each row has a vector to spare */
    size_t weight_row, input_row;
    size_t channels, folds;
    size_t chunk, last_chunk; /* the second is where a whole window's starts */
    vint shifts[MOST_FOLDS];
    vfloat bias;
};

/* The taps of one window that are not padding. */
struct window_taps {
    const void *input;
    const float *weights;
    size_t rows, length;
    size_t last_chunk; /* where it starts */
};

INLINE size_t chunk_of(size_t channels) { return LANES / (unsigned)channels * channels; }

INLINE size_t folds_of(const struct geometry *g) {
    const size_t taps = smaller((size_t)g->across.taps, LANES / (unsigned)g->input.channels);
    return taps == 1 ? 0 : 32 - (size_t)__builtin_clz((unsigned)taps - 1);
}

/* The outputs lie `step` apart, and `room` elements may be read from the last row's first tap on. Each total
 * overruns, until the next puts that right. */
INLINE void sum_outputs(const halfk_type type, const struct folding *f, const struct window_taps taps,
                        const size_t count, size_t step, size_t room, float *totals) {
    vfloat sums[AT_ONCE];
    UNROLLED (i, count) sums[i] = splat(0);
    /* The last chunk comes first, so that what it took from past the window can be dropped. */
    for (size_t first = taps.last_chunk, lanes = taps.length - first;; first -= f->chunk, lanes = f->chunk) {
        ROLLED for (size_t row = 0; row < taps.rows; row++) {
            const vfloat weights = load_f32(taps.weights + row * f->weight_row + first);
            const char *input = element_at(taps.input, type, row * f->input_row + first);
            UNROLLED (i, count) {
                HIDE(input);
                sums[i] =
                    accumulate(sums[i], load_as(type, input, 0, count > 1 ? LANES : room - first), weights);
                if (i + 1 < count) input = element_at(input, type, step);
            }
        }
        UNROLLED (i, count) sums[i] = padded(sums[i], lanes, 0);
        if (first == 0) break;
    }
    ROLLED for (size_t fold = 0; fold < f->folds; fold++) {
        UNROLLED (i, count) sums[i] += permute(sums[i], f->shifts[fold]);
    }
    UNROLLED (i, count) store_f32(totals + i * f->channels, sums[i] + f->bias);
}

INLINE void sum_row(const halfk_type type, const struct depthwise_problem *p, const struct folding *f,
                    size_t image, size_t y, struct range columns, float *totals) {
    const struct geometry *g = &p->geometry;
    const size_t channels = f->channels, width = (size_t)g->across.taps,
                 step = (size_t)g->across.stride * channels;
    const ptrdiff_t top = window_start(&g->down, y);
    const struct range rows = unpadded(&g->down, top, (size_t)g->down.taps, (size_t)g->down.dilation);
    const size_t first_row =
        image * g->input.height + (rows.count ? (size_t)top + rows.first * (size_t)g->down.dilation : 0);
    const size_t first = first_row * g->input.width * channels;
    const size_t room = (g->input.batch * g->input.height - first_row) * g->input.width * channels -
                        (rows.count ? rows.count - 1 : 0) * f->input_row;
    for (size_t x = columns.first; x < end_of(columns);) {
        const ptrdiff_t left = window_start(&g->across, x);
        const struct range inside = unpadded(&g->across, left, width, 1);
        const size_t offset = inside.count ? ((size_t)left + inside.first) * channels : 0,
                     length = inside.count * channels;
        struct window_taps taps = {element_at(p->input, type, first + offset),
                                   f->weights + rows.first * f->weight_row + inside.first * channels,
                                   inside.count ? rows.count : 0, length, f->last_chunk};
        /* Those that follow a whole window are whole too, up to the row's end, or where loads would leave the
         * input. */
        const size_t reach = larger(length + room - g->input.width * channels, f->last_chunk + LANES);
        size_t whole = inside.count == width && offset + reach <= room ? end_of(columns) - x : 0;
        if (whole > 0 && offset + (whole - 1) * step + reach > room)
            whole = (room - offset - reach) / step + 1;
        if (whole < AT_ONCE) {
            while (taps.last_chunk > 0 && taps.last_chunk >= length) taps.last_chunk -= f->chunk;
            sum_outputs(type, f, taps, 1, 0, room - offset, totals + (x++ - columns.first) * channels);
            continue;
        }
        const void *input = taps.input;
        ROLLED for (size_t next = 0; next < whole; next += AT_ONCE) {
            const size_t i = smaller(next, whole - AT_ONCE); /* the last overlap */
            taps.input = element_at(input, type, i * step);
            sum_outputs(type, f, taps, AT_ONCE, step, 0, totals + (x + i - columns.first) * channels);
        }
        x += whole;
    }
}

static void set_folding(struct folding *f, const struct depthwise_problem *p, float *weights) {
    const struct geometry *g = &p->geometry;
    const struct epilogue *e = &p->output;
    const size_t channels = g->input.channels, length = (size_t)g->across.taps * channels;
    f->weights = weights;
    f->weight_row = (vectors_in(length) + 1) * LANES;
    f->input_row = (size_t)g->down.dilation * g->input.width * channels;
    f->channels = channels;
    f->chunk = chunk_of(channels);
    f->last_chunk = (length - 1) / f->chunk * f->chunk;
    f->folds = folds_of(g);
    f->bias = e->bias ? load_weights(e->bias_type, e->bias, 0, channels) : splat(0);
    /* The last lane is zero, unless the chunk fills the vector, and then no fold reaches past it. */
    for (size_t fold = 0; fold < f->folds; fold++) {
        const vint shifted = lane_numbers() + (int32_t)(channels << fold);
        f->shifts[fold] = (shifted | (shifted >= LANES)) & (LANES - 1);
    }
    for (size_t row = 0; row < (size_t)g->down.taps; row++) {
        ROLLED for (size_t i = 0; i < f->weight_row; i += LANES) {
            store_f32(weights + row * f->weight_row + i,
                      i < length ? load_weights(p->filter_type, p->filter, row * length + i, length - i)
                                 : splat(0));
        }
    }
}

static void convolve(const struct depthwise_problem *p, const struct depthwise_plan *plan,
                     const struct region *region, void *scratch) {
    NOTE_RUN(folded_depthwise);
    const struct geometry *g = &p->geometry;
    struct folding f;
    _Alignas(vfloat) float totals[MOST_TOTALS + 2 * LANES];
    set_folding(&f, p, scratch);
    struct epilogue e = p->output; /* to which a row of pixels is one row of values */
    e.bias = NULL;
    e.ldc = e.ldr = g->output.width * f.channels;
    for (size_t y = region->rows.first; y < end_of(region->rows); y++) {
        for (struct range columns = {region->columns.first, 0}; end_of(columns) < end_of(region->columns);) {
            columns = even_part_from(region->columns, end_of(columns), plan->columns);
            if (p->input_type == HALFK_F16)
                sum_row(HALFK_F16, p, &f, region->image, y, columns, totals);
            else
                sum_row(HALFK_F32, p, &f, region->image, y, columns, totals);
            KERNEL(finish_at)(&e, totals, 0,
                              &(halfk_tile){region->image * g->output.height + y, columns.first * f.channels,
                                            1, columns.count * f.channels});
        }
    }
}

static bool improve(const struct depthwise_problem *p, struct depthwise_plan *plan) {
    const struct geometry *g = &p->geometry;
    const size_t channels = g->input.channels, length = (size_t)g->across.taps * channels;
    const bool is_dense = p->input_ld == channels && p->output.ldc == channels &&
                          (!p->output.residual || p->output.ldr == channels);
    if (2 * channels > LANES || p->multiplier > 1 || g->across.dilation > 1 || !is_dense || p->rounds_input)
        return false;
    const uint64_t scratch_bytes = (uint64_t)g->down.taps * (vectors_in(length) + 1) * sizeof(vfloat);
    const float setup = 150, row_setup = 120;
    if (scratch_bytes > WINDOW_SCRATCH || setup + as_float(g->output.height) * row_setup >= plan->cycles)
        return false;
    const float chunks = as_float(divide_up(length, chunk_of(channels))),
                loads = chunks * (float)g->down.taps;
    const float width = as_float(g->output.width),
                edges = (float)(g->across.pad_before + g->across.pad_after) / (float)g->across.stride;
    const float alone = width < edges + AT_ONCE ? width : edges;
    const float row = row_setup + alone * (3 * loads + 30) +
                      (width - alone) * (loads + 0.5f * (chunks + as_float(folds_of(g))) + 1.5f);
    return take_if_faster(
        plan, (struct depthwise_plan){.cycles = setup + 4 * loads + as_float(g->output.height) * row,
                                      .scratch_bytes = (size_t)scratch_bytes,
                                      .column_step = 2 * AT_ONCE,
                                      .whole_pixels = true,
                                      .columns = MOST_TOTALS / (unsigned)channels});
}

const struct depthwise_kernel KERNEL(folded_depthwise) = {improve, convolve};
