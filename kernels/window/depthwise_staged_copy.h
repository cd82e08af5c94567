/* Copies a patch's filter and inputs into the layout that depthwise_staged.c sums. */
#ifndef HALFK_WINDOW_DEPTHWISE_STAGED_COPY_H
#define HALFK_WINDOW_DEPTHWISE_STAGED_COPY_H

#include "depthwise_staged_layout.h"

struct patch {
    const struct depthwise_problem *problem;
    const struct layout *layout;
    float *scratch;
    size_t pieces;
    struct finish finish;
    size_t image;
    struct range rows, columns, channels; /* the rows lie a period apart */
};

/* Whether the outputs lie as they are staged. */
INLINE bool is_dense(const struct patch *patch) {
    return patch->problem->output.ldc == patch->layout->pixel &&
           output_channels(patch->problem) == patch->layout->pixel;
}

/* One pixel's values, and then the first vector of them again, so that a load may start at any channel. */
INLINE void stage_weights(float *destination, const struct patch *patch, halfk_type type, const void *source,
                          size_t first, vint repeats, size_t again) {
    const size_t count = patch->channels.count;
    vfloat x = source ? permute(load_weights(type, source, first, count), repeats) : splat(0);
    store_f32(destination, x);
    ROLLED for (size_t c = LANES; c < patch->layout->pixel; c += LANES) {
        store_f32(destination + c,
                  source && c < count ? load_weights(type, source, first + c, count - c) : splat(0));
    }
    store_f32(destination + again, x);
}

/* Stages the bias, and then the weights in the order of their use, and lists their pieces. */
static void stage_filter(struct patch *patch) {
    const struct depthwise_problem *p = patch->problem;
    const struct layout *l = patch->layout;
    const vint repeats = lane_numbers() - divide_lanes(lane_numbers(), l->pixel) * (int32_t)l->pixel;
    const size_t again = larger(LANES / (unsigned)l->pixel, 1) * l->pixel, row = l->across.count * l->line;
    struct piece *pieces = (struct piece *)patch->scratch, *piece = pieces;
    float *weights = patch->scratch + l->weights;
    stage_weights(weights, patch, p->output.bias_type, p->output.bias, patch->channels.first, repeats, again);

    /* The taps that share inputs are a chain, `step` apart in the filter. */
    const size_t sharing = l->runs_down ? 0 : sharing_step(l) * l->across.count;
    const size_t first_rows = l->runs_down ? l->down.count : l->down.taps,
                 first_columns = l->runs_down ? l->across.taps : smaller(sharing, l->across.taps);
    for (size_t y = 0, y_phase = 0, y_shift = 0; y < first_rows; y++) {
        for (size_t x = 0, x_phase = 0, x_shift = 0; x < first_columns; x++) {
            const size_t step = l->runs_down ? l->down.count * l->across.taps : sharing;
            const size_t end = l->runs_down ? l->down.taps * l->across.taps : (y + 1) * l->across.taps;
            size_t offset =
                (y_phase * l->phase_rows + y_shift) * row + x_phase * l->line + x_shift * l->pixel;
            for (size_t tap = y * l->across.taps + x; tap < end; piece++) {
                /* A last piece of one tap would share nothing. */
                const size_t most = LONGEST_PIECE - (tap + LONGEST_PIECE * step < end &&
                                                     tap + (LONGEST_PIECE + 1) * step >= end);
                *piece = (struct piece){(uint32_t)offset, 0};
                for (; tap < end && piece->taps < most; tap += step, piece->taps++)
                    stage_weights(weights += l->weight_row, patch, p->filter_type, p->filter,
                                  tap * output_channels(p) + patch->channels.first, repeats, again);
                offset += most * (l->runs_down ? row : l->cycle * l->pixel);
            }
            if (++x_phase == l->across.count) x_phase = 0, x_shift += l->across.period;
        }
        if (++y_phase == l->down.count) y_phase = 0, y_shift++;
    }
    patch->pieces = (size_t)(piece - pieces);
}

/* How a line is copied: a vector at a time, each of which overruns, until the next puts that right. A pixel
 * of several vectors takes a pass for each. */
struct gathering {
    size_t passes;
    size_t pixels; /* in each vector; or 0 if the line is copied as it lies */
    size_t loads;  /* for each vector; or 0 if one is enough, and needs no permutation */
    size_t source_step, destination_step;
    size_t first_input[WIDEST_PIXEL / LANES + 1];
    vint sources[WIDEST_PIXEL / LANES + 1];
};

static void plan_gathering(struct gathering *gathering, const struct patch *patch) {
    const struct depthwise_problem *p = patch->problem;
    const size_t pixel = patch->layout->pixel, inputs = p->geometry.input.channels,
                 step = (size_t)p->geometry.across.stride * p->input_ld;
    const bool is_whole = step == pixel && pixel == inputs && p->multiplier == 1;
    gathering->passes = is_whole ? 1 : (pixel + LANES - 1) / LANES;
    const bool takes_several = !is_whole && p->input_ld == inputs && 2 * pixel <= LANES && step <= LANES;
    gathering->pixels =
        takes_several ? smaller(LANES / pixel, (MOST_LOADS * LANES - inputs) / step + 1) : !is_whole;
    gathering->loads =
        takes_several ? ((gathering->pixels - 1) * step + inputs + LANES - 1) / LANES : p->multiplier > 1;
    gathering->source_step = is_whole ? LANES : gathering->pixels * step;
    gathering->destination_step = is_whole ? LANES : gathering->pixels * pixel;
    const vint pixels = gathering->pixels > 1 ? divide_lanes(lane_numbers(), pixel) : (vint){0};
    for (size_t pass = 0; pass < gathering->passes; pass++) {
        const size_t channel = smaller(patch->channels.first + pass * LANES, end_of(patch->channels) - 1);
        gathering->first_input[pass] = channel / p->multiplier;
        gathering->sources[pass] = sources_from(channel % p->multiplier, p->multiplier) +
                                   pixels * (int32_t)(smaller(step, LANES) - inputs);
    }
}

/* The same part of several lines. */
struct copies {
    size_t lines, source_line, destination_line;
    size_t vectors, source_step, destination_step;
};

/* Replaces the lanes whose sources are `first` or more, with those of `next`, which starts there. */
INLINE vfloat permute_into(vfloat x, vfloat next, vint sources, int32_t first) {
#if LANES == 16
    return _mm512_mask_permutexvar_ps(x, _mm512_cmpge_epi32_mask((__m512i)sources, _mm512_set1_epi32(first)),
                                      (__m512i)sources, next);
#else
    return where(sources >= first, permute(next, sources & (LANES - 1)), x);
#endif
}

/* `sources` are counted from `first`. Only `readable` elements may be loaded. */
INLINE vfloat gather(halfk_type type, const void *input, size_t first, size_t loads, vint sources,
                     size_t readable) {
    vfloat x = load_as(type, input, first, readable);
    if (loads == 0) return x;
    x = permute(x, sources & (LANES - 1));
    UNROLLED_FROM (i, 1, MOST_LOADS) {
        if (i >= loads || i * LANES >= readable) break;
        vfloat next = load_as(type, input, first + i * LANES, readable - i * LANES);
        x = permute_into(x, next, sources, (int32_t)(i * LANES));
    }
    return x;
}

INLINE void copy_vectors(float *destination, const halfk_type type, const void *input, size_t first,
                         struct copies c, const size_t loads, vint sources) {
    ROLLED for (; c.lines > 0; c.lines--, first += c.source_line, destination += c.destination_line) {
        ROLLED for (size_t i = 0; i < c.vectors; i++) {
            store_f32(destination + i * c.destination_step,
                      gather(type, input, first + i * c.source_step, loads, sources, SIZE_MAX));
        }
    }
}

/* A load may pass the end of its pixel, but not into a gap or past the end of the input. */
static void copy_lines(float *destination, const struct depthwise_problem *p, size_t pixel, size_t channel,
                       struct copies c, size_t loads, vint sources) {
    const halfk_shape shape = p->geometry.input;
    const size_t end = shape.batch * shape.height * shape.width * p->input_ld,
                 first = pixel * p->input_ld + channel;
    const bool has_gaps = p->input_ld > shape.channels;
    const size_t reach = first + (c.vectors - 1) * c.source_step + larger(loads, 1) * LANES;
    struct copies whole = c;
    if (has_gaps && shape.channels - channel < LANES) whole.lines = 0;
    while (whole.lines > 0 && reach + (whole.lines - 1) * c.source_line > end) whole.lines--;
    UNROLLED (count, MOST_LOADS + 1) {
        if (loads != count) continue;
        if (p->input_type == HALFK_F16)
            copy_vectors(destination, HALFK_F16, p->input, first, whole, count, sources);
        else
            copy_vectors(destination, HALFK_F32, p->input, first, whole, count, sources);
    }
    ROLLED for (size_t line = whole.lines; line < c.lines; line++) {
        ROLLED for (size_t i = 0, from = first + line * c.source_line; i < c.vectors;
                    i++, from += c.source_step) {
            vfloat x = gather(p->input_type, p->input, from, loads, sources,
                              has_gaps ? shape.channels - channel : end - from);
            store_f32(destination + line * c.destination_line + i * c.destination_step, x);
        }
    }
    if (!p->rounds_input) return;
    ROLLED for (size_t line = 0; line < c.lines; line++) {
        ROLLED for (size_t i = 0; i < c.vectors; i++) {
            float *copy = destination + line * c.destination_line + i * c.destination_step;
            store_f32(copy, rounded_to_half(load_f32(copy)));
        }
    }
}

/* The floats from `first` to `end` of each line, and up to a vector more. */
INLINE void clear_lines(float *line, struct range lines, size_t step, size_t first, size_t end) {
    ROLLED for (; first < end; first += LANES) {
        ROLLED for (size_t i = lines.first; i < end_of(lines); i++)
            store_f32(line + i * step + first, splat(0));
    }
}

static void stage_inputs(const struct patch *patch, const struct gathering *gathering) {
    const struct depthwise_problem *p = patch->problem;
    const struct geometry *g = &p->geometry;
    const struct layout *l = patch->layout;
    const size_t stride = (size_t)g->across.stride, row_step = (size_t)g->down.stride * l->down.period,
                 row = l->across.count * l->line;
    const size_t length = patch->columns.count + (taps_in(l->across, 0) - 1) * l->across.period;
    /* The last vector of outputs reads this far. */
    const size_t end = length * l->pixel + LANES - 1 - (patch->columns.count * l->pixel - 1) % LANES;
    for (size_t y_phase = 0; y_phase < l->down.count; y_phase++) {
        const ptrdiff_t y = window_start(&g->down, patch->rows.first) + (ptrdiff_t)y_phase * g->down.dilation;
        const size_t height = patch->rows.count + taps_in(l->down, y_phase) - 1;
        const struct range rows = unpadded(&g->down, y, height, row_step);
        for (size_t x_phase = 0; x_phase < l->across.count; x_phase++) {
            const ptrdiff_t x =
                window_start(&g->across, patch->columns.first) + (ptrdiff_t)x_phase * g->across.dilation;
            const struct range columns = unpadded(&g->across, x, length, stride);
            float *lines = patch->scratch + l->inputs + y_phase * l->phase_rows * row + x_phase * l->line;
            const size_t pixel =
                (patch->image * g->input.height + (size_t)y + rows.first * row_step) * g->input.width +
                (size_t)x + columns.first * stride;
            const struct copies copies = {rows.count,
                                          row_step * g->input.width * p->input_ld,
                                          row,
                                          gathering->pixels ? divide_up(columns.count, gathering->pixels)
                                                            : (columns.count * l->pixel + LANES - 1) / LANES,
                                          gathering->source_step,
                                          gathering->destination_step};
            clear_lines(lines, (struct range){0, rows.first}, row, 0, end);
            clear_lines(lines, (struct range){end_of(rows), height - end_of(rows)}, row, 0, end);
            clear_lines(lines, rows, row, 0, columns.first * l->pixel);
            for (size_t pass = rows.count && columns.count ? gathering->passes : 0; pass-- > 0;)
                copy_lines(lines + rows.first * row + columns.first * l->pixel + pass * LANES, p, pixel,
                           gathering->first_input[pass], copies, gathering->loads, gathering->sources[pass]);
            clear_lines(lines, rows, row, end_of(columns) * l->pixel, end);
        }
    }
}

#endif
