/* Depthwise convolution through a copy, for images whose own layout does not suit vectors: those with few
 * channels.
 *
 * A patch of the input is staged in L1 as fp32, with zeros for its padding, and with each channel repeated
 * for the multiplier. At a stride of s, taps t, t + s, t + 2s... read the same inputs for neighbouring
 * outputs: they are a phase. Each phase is staged apart, in both directions, which leaves a convolution at a
 * stride of 1. A row of its outputs is then one long run of floats, whatever the channels, and every lane is
 * used. */
#include "depthwise_staged_copy.h"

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
