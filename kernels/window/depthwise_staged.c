/* Depthwise convolution through a copy, for images whose own layout does not suit vectors: those with few
 * channels.
 *
 * A patch of the input is staged in L1 as fp32, with zeros for its padding, and with each channel repeated
 * for the multiplier. At a stride of s, taps t, t + s, t + 2s... read the same inputs for neighbouring
 * outputs: they are a phase. Each phase is staged apart, in both directions, which leaves a convolution at a
 * stride of 1. A row of its outputs is then one long run of floats, whatever the channels, and every lane is
 * used. */
#include "depthwise_sources.h"

enum {
    LONGEST_TILE = PLAIN_LOOPS       ? 4
                   : REGISTERS >= 32 ? 14
                                     : 12,
    LONGEST_PIECE = REGISTERS >= 32 ? 5 : 3,
    MOST_LOADS = PLAIN_LOOPS ? 1 : 4, /* that fill one staged vector */
    SLAB = 16,                        /* of a pixel that is staged in parts */
    WIDEST_PIXEL = 31,
    USUAL_FLOATS = 6 << 10, /* of staged inputs, which stay in L1 */
    MOST_FLOATS = WINDOW_SCRATCH / sizeof(float)
};

/* ---- Planning ---- */

/* The taps of a phase lie `period` staged inputs apart. */
struct phases {
    size_t taps, count, period;
};

INLINE struct phases phases_of(const struct axis *axis) {
    return (struct phases){(size_t)axis->taps, smaller(undilated_stride(axis), (size_t)axis->taps),
                           period_of(axis)};
}

INLINE size_t taps_in(struct phases phases, size_t phase) {
    return phases.count == 1 ? phases.taps : divide_up(phases.taps - phase, phases.count);
}

/* A few taps whose inputs lie a pitch apart, like a tile's outputs, and so are loaded once for them all. */
struct piece {
    uint32_t offset, taps;
};

/* Lengths are in floats. A patch takes every `down.period`-th row of outputs, since those share their inputs.
 */
struct layout {
    struct phases down, across;
    size_t pixel; /* the channels of a staged pixel */
    size_t cycle; /* the fewest pixels that fill whole vectors */
    bool runs_down;
    size_t rows, columns; /* the most outputs of a patch */
    size_t line;          /* one phase of one row of inputs */
    size_t phase_rows;    /* of inputs */
    size_t sums_row, weight_row;
    size_t weights, inputs, sums, end; /* where each starts in the scratch memory, after the pieces */
};

/* About the cycles for a tap of a vector, in a tile of this length whose taps share inputs in such numbers.
 * Most loads cross a line of the cache. */
INLINE float tap_cycles(size_t length, size_t sharing) {
    const float latency = 4 / as_float(smaller(length, 8)),
                loading = 0.45f + 0.6f / as_float(smaller(sharing, LONGEST_PIECE));
    return latency > loading ? latency : loading;
}

/* From one of a phase's taps to the next that shares its inputs, in a tile that runs across. */
INLINE size_t sharing_step(const struct layout *l) {
    return l->across.period == 1         ? l->cycle
           : l->cycle % l->across.period ? l->across.taps
                                         : l->cycle / l->across.period;
}

INLINE uint64_t whole_vectors(uint64_t floats) { return (floats + LANES - 1) / LANES * LANES; }

/* Sets the fields up to `runs_down`, and returns the tap_cycles of that direction. */
static float choose_direction(struct layout *l, const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    l->down = phases_of(&g->down);
    l->across = phases_of(&g->across);
    l->pixel = output_channels(p) <= WIDEST_PIXEL ? output_channels(p) : SLAB;
    const int unfilled = __builtin_ctz(LANES) - __builtin_ctz((unsigned)l->pixel | LANES);
    l->cycle = (size_t)1 << unfilled;
    const float down = tap_cycles(undilated_outputs(&g->down, g->output.height), taps_in(l->down, 0));
    /* Across, each row's last pixels may make a tile of one, and every tile is a call. */
    const size_t cycles = g->output.width >> unfilled;
    const float lone = g->output.width > cycles << unfilled ? 1.0f : 0.0f,
                calls = lone + as_float((cycles + LONGEST_TILE - 1) / LONGEST_TILE);
    const float tap = tap_cycles(larger(cycles, 1), divide_up(taps_in(l->across, 0), sharing_step(l)));
    const float across =
        (as_float(cycles) * tap + lone * tap_cycles(1, 1) + calls * 40 / as_float(taps_of(g))) /
        (as_float(cycles) + lone);
    l->runs_down = down <= across;
    return l->runs_down ? down : across;
}

/* Fails if the window is too large. */
static bool lay_out(struct layout *l, const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    choose_direction(l, p);
    const size_t taps = taps_of(g), height = undilated_outputs(&g->down, g->output.height);
    const size_t down_taps = taps_in(l->down, 0), halo = (taps_in(l->across, 0) - 1) * l->across.period;
    l->rows = smaller(height, l->runs_down || down_taps > 1 ? LONGEST_TILE : 1);
    l->weight_row = whole_vectors(l->pixel) + LANES;
    if (taps > MOST_FLOATS / 2 / l->weight_row || halo > MOST_FLOATS) return false;
    l->weights = whole_vectors(taps * sizeof(struct piece) / sizeof(float));
    l->inputs = l->weights + (taps + 1) * l->weight_row;

    /* A patch is several windows wide, or else most inputs would be staged more than once. */
    const size_t lines = l->down.count * (l->rows + down_taps - 1) * l->across.count,
                 step = l->cycle * (l->runs_down ? 1 : LONGEST_TILE);
    const size_t all = g->output.width;
    l->columns = all * lines * l->pixel <= USUAL_FLOATS
                     ? all
                     : smaller(round_up(larger(USUAL_FLOATS / (lines * l->pixel), 3 * halo + 1), step), all);
    for (;;) {
        l->line = whole_vectors((l->columns + halo) * l->pixel) + 2 * LANES; /* the copies overrun */
        l->phase_rows = l->rows + down_taps - 1;
        l->sums_row = whole_vectors(l->columns * l->pixel);
        const uint64_t sums = l->inputs + (uint64_t)l->down.count * l->phase_rows * l->across.count * l->line;
        const uint64_t end = sums + l->rows * l->sums_row + LANES;
        l->sums = (size_t)sums;
        l->end = (size_t)end;
        if (end <= MOST_FLOATS) return true;
        if (l->rows * l->columns == 1) return false;
        *(l->columns > l->rows ? &l->columns : &l->rows) /= 2;
        l->rows = larger(l->rows, 1);
    }
}

/* ---- Staging ---- */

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

/* ---- Summing ---- */

/* Vectors of outputs that have the same channels, and so the same weights. Their sums stay in registers. */
struct tile {
    const struct piece *pieces, *end;
    const float *inputs, *weights; /* the bias comes first */
    float *sums;
    void *output;
    size_t pitch, sums_pitch, output_pitch, weight_row;
    size_t gap;      /* between the output's pixels */
    halfk_type type; /* of the output */
    struct finish finish;
};

INLINE void add_piece(vfloat *sums, const size_t length, const float *inputs, size_t pitch,
                      const float **weights, size_t weight_row, const size_t taps) {
    vfloat held[LONGEST_PIECE];
    UNROLLED (t, taps) held[t] = load_f32(*weights += weight_row);
    UNROLLED (i, length + taps - 1) {
        HIDE(inputs);
        vfloat x = load_f32(inputs);
        UNROLLED (t, taps)
            if (t <= i && i - t < length) sums[i - t] = accumulate(sums[i - t], x, held[t]);
        inputs += pitch;
    }
}

INLINE void sum_tile(const struct tile *tile, const size_t length) {
    vfloat sums[LONGEST_TILE];
    const float *weights = tile->weights;
    UNROLLED (i, length) sums[i] = load_f32(weights);
    ROLLED for (const struct piece *piece = tile->pieces; piece < tile->end; piece++) {
        UNROLLED_FROM (taps, 1, LONGEST_PIECE + 1)
            if (piece->taps == taps)
                add_piece(sums, length, tile->inputs + piece->offset, tile->pitch, &weights, tile->weight_row,
                          taps);
    }
    float *destination = tile->sums;
    const size_t pitch = tile->sums_pitch;
    UNROLLED (i, length) {
        HIDE(destination);
        store_f32(destination, sums[i]);
        destination += pitch;
    }
}

INLINE void store_tile_as(const halfk_type type, const enum ending ending, const struct tile *tile,
                          size_t length, void *output, size_t count) {
    const float *sums = tile->sums;
    const size_t sums_pitch = tile->sums_pitch, pitch = tile->output_pitch;
    const struct finish finish = tile->finish;
    ROLLED for (size_t i = 0; i < length; i++)
        store_as(type, output, i * pitch, ended(&finish, ending, load_f32(sums + i * sums_pitch)), count);
}

INLINE void store_tile(const halfk_type type, const struct tile *tile, size_t length, size_t first,
                       size_t count) {
    void *output = output_at(tile->output, type, first);
    if (count < LANES)
        store_tile_as(type, tile->finish.ending, tile, length, output, count);
    else if (tile->finish.ending == STORES)
        store_tile_as(type, STORES, tile, length, output, LANES);
    else if (tile->finish.ending == CLAMPS)
        store_tile_as(type, CLAMPS, tile, length, output, LANES);
    else
        store_tile_as(type, HARD_SWISH, tile, length, output, LANES);
}

/* The tiles that lie side by side over these floats, of which the first starts a pixel. Storing each at once
 * lets that overlap the next one's arithmetic. */
NOINLINE void sum_tiles(struct tile tile, size_t length, size_t floats, size_t pixel) {
    const size_t advance = pixel >= LANES ? LANES : LANES % (unsigned)pixel;
    const float *first_weights = tile.weights;
    ROLLED for (size_t first = 0, channel = 0, output = 0; first < floats;
                first += LANES, tile.inputs += LANES) {
        tile.weights = first_weights + channel;
        UNROLLED_FROM (size, 1, LONGEST_TILE + 1)
            if (length == size) sum_tile(&tile, size);
        if (PLAIN_LOOPS || tile.finish.ending == IN_MEMORY)
            tile.sums += LANES;
        else if (tile.type == HALFK_F16)
            store_tile(HALFK_F16, &tile, length, output, floats - first);
        else
            store_tile(HALFK_F32, &tile, length, output, floats - first);
        channel += advance;
        output += LANES;
        if (channel >= pixel) channel -= pixel, output += tile.gap;
    }
}

INLINE size_t first_pixel(const struct patch *patch) {
    const halfk_shape output = patch->problem->geometry.output;
    return (patch->image * output.height + patch->rows.first) * output.width + patch->columns.first;
}

static void sum_patch(const struct patch *patch) {
    const struct depthwise_problem *p = patch->problem;
    const struct layout *l = patch->layout;
    const struct piece *pieces = (const struct piece *)patch->scratch;
    const size_t row = l->across.count * l->line, floats = patch->columns.count * l->pixel,
                 cycle = l->cycle * l->pixel;
    const size_t output_row = l->down.period * p->geometry.output.width * p->output.ldc,
                 output_cycle = l->cycle * p->output.ldc;
    const bool keeps_sums = patch->finish.ending == IN_MEMORY;
    struct tile tile = {.pieces = pieces,
                        .end = pieces + patch->pieces,
                        .weights = patch->scratch + l->weights,
                        .weight_row = l->weight_row,
                        .pitch = l->runs_down ? row : cycle,
                        .sums_pitch = !keeps_sums    ? LANES
                                      : l->runs_down ? l->sums_row
                                                     : cycle,
                        .output_pitch = l->runs_down ? output_row : output_cycle,
                        .gap = p->output.ldc - l->pixel,
                        .type = p->output.c_type,
                        .finish = patch->finish};
    const struct range cycles = {0, patch->columns.count / l->cycle};
    for (size_t y = 0; y < (l->runs_down ? 1 : patch->rows.count); y++) {
        for (size_t i = 0, length = 0; i * cycle < floats; i += length) {
            tile.inputs = patch->scratch + l->inputs + y * row + i * cycle;
            tile.sums = patch->scratch + l->sums + (keeps_sums ? y * l->sums_row + i * cycle : 0);
            tile.output = output_at(p->output.c, tile.type,
                                    first_pixel(patch) * p->output.ldc + patch->channels.first +
                                        y * output_row + i * output_cycle);
            if (l->runs_down) {
                sum_tiles(tile, patch->rows.count, floats, l->pixel);
                return;
            }
            length = i < cycles.count ? even_part_from(cycles, i, LONGEST_TILE).count : 1;
            sum_tiles(tile, length, smaller(floats - i * cycle, cycle), l->pixel);
        }
    }
}

/* ---- Finishing ---- */

static void finish_in_memory(const struct patch *patch) {
    const struct depthwise_problem *p = patch->problem;
    const struct layout *l = patch->layout;
    const size_t pixel = first_pixel(patch), row_step = l->down.period * p->geometry.output.width;
    const float *sums = patch->scratch + l->sums;
    if (is_dense(patch) && (!p->output.residual || p->output.ldr == l->pixel)) {
        const struct epilogue e = epilogue_from(p, pixel, row_step);
        KERNEL(finish)(&e, sums, l->sums_row,
                       (halfk_tile){0, 0, patch->rows.count, patch->columns.count * l->pixel});
        return;
    }
    for (size_t y = 0; y < patch->rows.count; y++) {
        const struct epilogue e = epilogue_from(p, pixel + y * row_step, 1);
        KERNEL(finish)(&e, sums + y * l->sums_row, l->pixel,
                       (halfk_tile){0, patch->channels.first, patch->columns.count, patch->channels.count});
    }
}

static void convolve(const struct depthwise_problem *p, const struct region *region, void *scratch) {
    NOTE_RUN(staged_depthwise);
    struct layout layout;
    lay_out(&layout, p);
    const size_t period = layout.down.period;
    struct patch patch = {p, &layout, scratch, .image = region->image};
    struct gathering gathering;
    for (size_t c = region->channels.first; c < end_of(region->channels); c += layout.pixel) {
        patch.channels = part_from(region->channels, c, layout.pixel);
        const bool has_whole_vectors = layout.pixel % LANES == 0 && patch.channels.count == layout.pixel;
        patch.finish = finish_of(&p->output, !PLAIN_LOOPS && (is_dense(&patch) || has_whole_vectors));
        stage_filter(&patch);
        plan_gathering(&gathering, &patch);
        for (size_t y = region->rows.first; y < end_of(part_from(region->rows, region->rows.first, period));
             y++) {
            const struct range rows = {0, divide_up(end_of(region->rows) - y, period)};
            for (size_t i = 0; i < rows.count; i += patch.rows.count) {
                patch.rows = (struct range){y + i * period, even_part_from(rows, i, layout.rows).count};
                for (size_t x = region->columns.first; x < end_of(region->columns); x += layout.columns) {
                    patch.columns = part_from(region->columns, x, layout.columns);
                    stage_inputs(&patch, &gathering);
                    sum_patch(&patch);
                    if (patch.finish.ending == IN_MEMORY) finish_in_memory(&patch);
                }
            }
        }
    }
}

/* ---- Choosing ---- */

/* Whether the lanes that staging fills pay for it, against tiles that take a pixel to a vector. The costs are
 * cycles, fitted to timings. */
static bool fills_lanes(const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    const struct phases down = phases_of(&g->down), across = phases_of(&g->across);
    const size_t channels = output_channels(p), width = g->output.width,
                 step = (size_t)g->across.stride * p->input_ld;
    const float taps = as_float(taps_of(g)), phases = as_float(down.count * across.count),
                height = as_float(g->output.height);
    const float pixel_vectors = as_float((channels + LANES - 1) / LANES);
    const float tiled =
        height * as_float(width) * pixel_vectors * ((p->multiplier > 1 ? 0.65f : 0.5f) * taps + phases + 4);
    if (tiled < 400) return false;

    struct layout layout;
    const float tap = choose_direction(&layout, p),
                rows = as_float(smaller(undilated_outputs(&g->down, g->output.height), LONGEST_TILE));
    const float share = as_float(larger(channels, step)) / LANES; /* of a vector, that a pixel takes */
    const float copy = step == channels                       ? 3 * share
                       : 2 * channels > LANES || step > LANES ? 3 * pixel_vectors
                                                              : 2 * share;
    const float lines = height * (phases + as_float((down.taps - down.count) * across.count) / rows);
    const float line = as_float(width + (taps_in(across, 0) - 1) * across.period) * copy;
    return height * as_float((width * channels + LANES - 1) / LANES) * (tap * taps + 4) + lines * (line + 6) +
               20 * taps + 200 <
           tiled;
}

static bool suits(const struct depthwise_problem *p) {
    if (PLAIN_LOOPS || p->rounds_input || (p->geometry.input.channels < LANES && !HAS_MASKS))
        return true; /* tiles are unable */
    return output_channels(p) < 2 * LANES && output_channels(p) != LANES && fills_lanes(p);
}

static bool is_able(const struct depthwise_problem *p, struct depthwise_needs *needs) {
    struct layout layout;
    if (!lay_out(&layout, p)) return false;
    *needs = (struct depthwise_needs){layout.end * sizeof(float),
                                      layout.cycle * (layout.runs_down ? 1 : LONGEST_TILE),
                                      layout.pixel == output_channels(p)};
    return true;
}

const struct depthwise_kernel KERNEL(staged_depthwise) = {suits, is_able, convolve};
