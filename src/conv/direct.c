/* Runs a direct convolution. A tile is a box of one image's outputs, in one group, or a part of its pixels.
 */
#include "direct_band.h"
#include "direct_filter.h"
#include "runtime/scheduler.h"

#include <math.h>

enum {
    BLOCK_COLUMNS = 4 * PANEL, /* whose sums are finished together */
    LEAST_STEPS_TO_SKIP = 32
};

/* Offsets in the scratch. */
struct window_tables {
    size_t starts, steps;
};

struct schedule {
    struct direct_bands bands;
    struct direct_weights weights;
    size_t clamped; /* the first columns, which the kernels finish by themselves */
    finish_kernel *finish;
    struct epilogue unbiased; /* for the others */
    bool tries_integers;
    size_t block_pixels;
    size_t pixel_parts; /* of a box, each of which fills the whole band */
    size_t segment_vectors, sums_stride;
    /* In the scratch. */
    struct window_tables floats, integers;
    size_t places, vectors, segment_starts, band, chunks, sums;
};

/* ---- The tables ---- */

INLINE uint32_t lowest_bits(size_t count) { return (1u << count) - 1; }

/* A bit for the first lane of each output. */
INLINE uint32_t every_lane(size_t step) { return 0xFFFF / lowest_bits(step); }

static void locate_steps(const struct schedule *s, const struct direct_layout *layout,
                         struct window_load *steps) {
    const struct direct_plan *p = &s->bands.call->conv->direct;
    const size_t value_bytes = sizeof(uint32_t) / layout->kernels->values_in_word,
                 step_bytes = words_in_step(layout) * sizeof(uint32_t),
                 in_last = p->segment_values - (layout->segment_steps - 1) * values_in_step(layout);
    const uint32_t last_lanes =
        every_lane(layout->lanes_per_output) * lowest_bits(smaller(in_last, layout->lanes_per_output));
    for (size_t segment = 0; segment < p->segments; segment++) {
        const size_t first = segment_offset_in(&s->bands, segment) * value_bytes;
        for (size_t i = 0; i < layout->segment_steps; i++)
            *steps++ = (struct window_load){(uint32_t)(first + i * step_bytes), 0xFFFF};
        steps[-1].lanes = last_lanes;
    }
}

/* For the guard, and for crossing, whose vectors keep the lanes of each step's first load. */
static void cover_segments(const struct schedule *s, uint32_t *starts, struct window_load *vectors) {
    const struct direct_plan *p = &s->bands.call->conv->direct;
    const size_t lanes = p->integers.kernels->lanes,
                 words = p->integers.segment_steps * words_in_step(&p->integers);
    const uint32_t first_loads =
        every_lane(2 * p->integers.lanes_per_output) * lowest_bits(p->integers.lanes_per_output);
    for (size_t segment = 0; segment < p->segments; segment++) {
        const size_t first = segment_offset_in(&s->bands, segment);
        starts[segment] = (uint32_t)(first / p->chunk);
        for (size_t done = 0; done < words; done += lanes)
            *vectors++ = (struct window_load){(uint32_t)(first * sizeof(int16_t) + done * sizeof(uint32_t)),
                                              first_loads & lowest_bits(smaller(words - done, lanes))};
    }
}

/* The last pixel repeats, to fill a register tile. */
static void locate_windows(const struct schedule *s, struct box outputs, size_t value_bytes, uint32_t *starts,
                           size_t *places) {
    const struct conv_call *call = s->bands.call;
    const size_t step = band_stride(&call->geometry.across) * call->conv->channels * value_bytes,
                 line_step = band_stride(&call->geometry.down) * s->bands.line_values * value_bytes,
                 pixel_bytes = call->output.ldc * size_of(call->output.c_type);
    size_t pixel = 0;
    for (size_t line = 0; line < outputs.lines.count; line++) {
        size_t start = line * line_step, place = line * s->bands.cut.columns * pixel_bytes;
        ROLLED for (const size_t end = pixel + outputs.columns.count; pixel < end; pixel++) {
            starts[pixel] = (uint32_t)start;
            places[pixel] = place;
            start += step;
            place += pixel_bytes;
        }
    }
    for (size_t i = 0; i < call->conv->direct.floats.kernels->pixels; i++) {
        starts[pixel + i] = starts[pixel - 1];
        places[pixel + i] = places[pixel - 1];
    }
}

/* What a task's tables for one kind of band were made for; zeros if they are not yet made. */
struct located {
    size_t lines, columns;
};

static void update_tables(const struct schedule *s, const struct direct_layout *layout,
                          struct window_tables tables, struct box outputs, struct located *located,
                          char *scratch) {
    if (located->lines == 0) locate_steps(s, layout, (void *)(scratch + tables.steps));
    if (outputs.lines.count != located->lines || outputs.columns.count != located->columns)
        locate_windows(s, outputs, sizeof(uint32_t) / layout->kernels->values_in_word,
                       (void *)(scratch + tables.starts), (void *)(scratch + s->places));
    *located = (struct located){outputs.lines.count, outputs.columns.count};
}

/* ---- A tile ---- */

/* Returns what a step of the integers is worth, or 0 if floats must serve. */
static float scale_band(const struct schedule *s, struct box outputs, size_t group, char *scratch) {
    const struct direct_bands *b = &s->bands;
    const halfk_conv *conv = b->call->conv;
    const struct geometry *g = &b->call->geometry;
    const struct direct_plan *p = &conv->direct;
    const struct chunk_windows windows = {
        .lines = outputs.lines.count,
        .line_chunks = band_stride(&g->down) * b->line_values / p->chunk,
        .starts = (outputs.columns.count - 1) * band_stride(&g->across) * conv->channels / p->chunk + 1,
        .segment_starts = (void *)(scratch + s->segment_starts),
        .segments = p->segments,
        .segment_chunks = p->segment_chunks};
    struct chunk_windows runs = windows;
    const halfk_type type = type_to_scale(b->call);
    if (has_short_window(conv)) {
        runs.lines = 0;
    } else if (p->integers.runs > 1) {
        runs.lines = (conv->frames.taps - 1) * b->frame_values / b->line_values +
                     band_span(&g->down, outputs.lines.count);
        runs.line_chunks = b->line_values / p->chunk;
        runs.segments /= p->integers.runs;
    }
    return p->integers.kernels->scale_band(
        &(struct band_scaling){.values = scratch + s->band,
                               .type = type,
                               .chunks = (void *)(scratch + s->chunks),
                               .count = halfk_fill_direct_band(b, outputs, group, type, scratch + s->band),
                               .long_chunk = p->chunk,
                               .runs = runs,
                               .windows = windows,
                               .has_few_channels = conv->channels <= 4});
}

/* A box that is narrower than the image goes line by line. */
static void finish_pixels(const struct schedule *s, struct box outputs, struct range pixels,
                          struct range columns, const float *sums) {
    const size_t width = outputs.columns.count, gap = s->bands.cut.columns - width,
                 line = pixels.first / width;
    size_t row = box_start(&s->bands.cut, outputs) + pixels.first + line * gap,
           in_line = gap > 0 ? (line + 1) * width - pixels.first : pixels.count;
    for (size_t left = pixels.count; left > 0; in_line = width) {
        const size_t count = smaller(left, in_line);
        s->finish(&s->unbiased, sums, s->sums_stride, (halfk_tile){row, columns.first, count, columns.count});
        row += count + gap;
        sums += count * s->sums_stride;
        left -= count;
    }
}

/* Gives each register tile the lines of taps that are inside the image for any of its pixels. Returns whether
 * that leaves any out. */
static bool skip_padded_lines(const struct conv_call *call, struct box outputs, struct range pixels,
                              struct range *steps) {
    const struct axis *down = &call->geometry.down;
    const struct direct_plan *p = &call->conv->direct;
    const size_t width = outputs.columns.count, taps = (size_t)down->taps, tile = p->floats.kernels->pixels;
    if (call->conv->frames.taps > 1 || p->segments * p->floats.segment_steps < LEAST_STEPS_TO_SKIP)
        return false;
    const size_t line_steps = p->segments / taps * p->floats.segment_steps;
    bool skips = false;
    for (size_t first = pixels.first; first < end_of(pixels); first += tile) {
        const ptrdiff_t highest = window_start(down, outputs.lines.first + first / width),
                        lowest = window_start(down, outputs.lines.first +
                                                        (smaller(first + tile, end_of(pixels)) - 1) / width);
        const size_t above = smaller(positions_before((struct positions){lowest, down->dilation, taps}, 0),
                                     taps - 1),
                     end = larger(
                         positions_before((struct positions){highest, down->dilation, taps}, down->size),
                         above + 1);
        *steps++ = (struct range){above * line_steps, (end - above) * line_steps};
        skips |= end - above < taps;
    }
    return skips;
}

static void multiply_band(const struct schedule *s, struct box outputs, struct range pixels, size_t group,
                          float band_step, char *scratch) {
    const struct conv_call *call = s->bands.call;
    const halfk_conv *conv = call->conv;
    const struct direct_plan *p = &conv->direct;
    const struct direct_layout *layout = band_step > 0 ? &p->integers : &p->floats;
    const struct window_tables tables = band_step > 0 ? s->integers : s->floats;
    const struct epilogue *e = &call->output;
    const halfk_activation_kind kind = e->activation.kind;
    const char *packed = (const char *)conv->weights + group * s->weights.group_bytes,
               *strips = packed + (band_step > 0 ? s->weights.pairs : s->weights.floats);
    const size_t run_segments = layout->runs > 1 ? p->segments / layout->runs : p->segments;
    struct direct_block block = {.band = scratch + s->band,
                                 .lanes_per_output = layout->lanes_per_output,
                                 .steps = (void *)(scratch + tables.steps),
                                 .runs = layout->runs,
                                 .run_steps = run_segments * layout->segment_steps,
                                 .band_step = band_step,
                                 .output_type = e->c_type,
                                 .column_stride = s->weights.column_stride,
                                 .vectors = (void *)(scratch + s->vectors),
                                 .run_vectors = run_segments * s->segment_vectors,
                                 .low = kind == HALFK_CLIP   ? e->activation.alpha
                                        : kind == HALFK_RELU ? 0
                                                             : -INFINITY,
                                 .high = kind == HALFK_CLIP ? e->activation.beta : INFINITY,
                                 .sums = (void *)(scratch + s->sums),
                                 .sums_stride = s->sums_stride};
    const size_t first_output = box_start(&s->bands.cut, outputs) * e->ldc + group * conv->outputs;
    for (size_t pixel = pixels.first; pixel < end_of(pixels); pixel += block.pixels) {
        block.window_starts = (const uint32_t *)(scratch + tables.starts) + pixel;
        block.places = (const size_t *)(scratch + s->places) + pixel;
        block.pixels = smaller(s->block_pixels, end_of(pixels) - pixel);
        struct range steps_of_tiles[MOST_DIRECT_PIXELS];
        const bool skips =
            band_step == 0 &&
            skip_padded_lines(call, outputs, (struct range){pixel, block.pixels}, steps_of_tiles);
        block.steps_of_tiles = skips ? steps_of_tiles : NULL;
        for (size_t column = 0; column < conv->outputs; column += block.columns) {
            block.columns = column < s->clamped ? s->clamped : smaller(BLOCK_COLUMNS, conv->outputs - column);
            block.weights = strips + strips_bytes(p, layout, column);
            block.bias = (const float *)(packed + s->weights.bias) + column;
            block.weight_steps = (const float *)(packed + s->weights.steps) + column;
            block.weight_corrections = (const uint32_t *)(packed + s->weights.corrections) + column;
            block.output = column < s->clamped ? output_at(e->c, e->c_type, first_output) : NULL;
            layout->kernels->multiply(&block);
            if (block.output) continue;
            finish_pixels(s, outputs, (struct range){pixel, block.pixels},
                          (struct range){group * conv->outputs + column, block.columns}, block.sums);
        }
    }
}

static void run_tiles(const void *context, struct claims *claims, void *memory) {
    const struct schedule *s = context;
    const halfk_conv *conv = s->bands.call->conv;
    const struct direct_plan *p = &conv->direct;
    char *scratch = memory;
    struct located floats = {0}, integers = {0};
    if (s->tries_integers)
        cover_segments(s, (void *)(scratch + s->segment_starts), (void *)(scratch + s->vectors));
    float step = 0;
    for (size_t tile, filled = SIZE_MAX; claim_tile(claims, &tile);) {
        const size_t band = tile / s->pixel_parts, group = band % conv->groups;
        const struct box outputs = box_at(&s->bands.cut, band / conv->groups);
        const size_t pixel_step = p->floats.kernels->pixels, part = tile % s->pixel_parts;
        if (part * pixel_step >= box_size(outputs)) continue;
        if (band != filled) {
            step = s->tries_integers ? scale_band(s, outputs, group, scratch) : 0;
            if (step == 0) halfk_fill_direct_band(&s->bands, outputs, group, HALFK_F32, scratch + s->band);
        }
        filled = band;
        /* They share the places. */
        (step > 0 ? &floats : &integers)->columns = 0;
        update_tables(s, step > 0 ? &p->integers : &p->floats, step > 0 ? s->integers : s->floats, outputs,
                      step > 0 ? &integers : &floats, scratch);
        multiply_band(s, outputs, even_part(box_size(outputs), pixel_step, s->pixel_parts, part), group, step,
                      scratch);
    }
}

/* ---- The call ---- */

static struct window_tables reserve_tables(size_t *bytes, size_t pixels, size_t steps) {
    const size_t starts = reserve(bytes, pixels * sizeof(uint32_t));
    return (struct window_tables){starts, reserve(bytes, steps * sizeof(struct window_load))};
}

static size_t lay_out_scratch(struct schedule *s) {
    const halfk_conv *conv = s->bands.call->conv;
    const struct direct_plan *p = &conv->direct;
    const size_t pixels = box_size(box_at(&s->bands.cut, 0)) + p->floats.kernels->pixels,
                 values = most_band_values(&s->bands);
    size_t bytes = 0;
    s->band = reserve(&bytes, values * sizeof(float));
    s->places = reserve(&bytes, pixels * sizeof(size_t));
    s->floats = reserve_tables(&bytes, pixels, p->segments * p->floats.segment_steps);
    s->sums_stride = round_up_to_power(smaller(conv->outputs - s->clamped, BLOCK_COLUMNS), PANEL);
    s->sums = reserve(&bytes, s->clamped == conv->outputs
                                  ? 0
                                  : smaller(pixels, MOST_DIRECT_PIXELS) * s->sums_stride * sizeof(float));
    if (!s->tries_integers) return bytes;
    s->segment_vectors =
        divide_up(p->integers.segment_steps * words_in_step(&p->integers), p->integers.kernels->lanes);
    s->integers = reserve_tables(&bytes, pixels, p->segments * p->integers.segment_steps);
    s->vectors = reserve(&bytes, p->segments * s->segment_vectors * sizeof(struct window_load));
    s->segment_starts = reserve(&bytes, p->segments * sizeof(uint32_t));
    s->chunks = reserve(&bytes, (values / CHUNK + 2 * PANEL) * sizeof(uint32_t));
    return bytes;
}

/* Without masks, a ragged strip is left to the epilogue. */
static size_t clamped_columns(const struct conv_call *call) {
    const struct direct_kernels *kernels = call->conv->direct.floats.kernels;
    const halfk_activation_kind kind = call->output.activation.kind;
    const size_t outputs = call->conv->outputs;
    if (call->output.residual) return 0;
    if (kind != HALFK_IDENTITY && kind != HALFK_RELU && kind != HALFK_CLIP) return 0;
    return kernels->has_masks || outputs % kernels->lanes == 0
               ? outputs
               : outputs - outputs % (DIRECT_VECTORS * kernels->lanes);
}

/* Only floats skip the lines in the padding, which may be most of them. */
static bool tries_integers(const struct conv_call *call) {
    const struct axis *down = &call->geometry.down;
    const struct direct_plan *p = &call->conv->direct;
    return p->integers.kernels && !p->has_extreme_weights &&
           3 * (down->pad_before + down->pad_after) <= 4 * down->size;
}

/* A block goes down each strip, whose weights then stay in the first cache. If they all do, long rows of
 * outputs are better written from end to end. */
static size_t block_pixels(const halfk_conv *conv) {
    const struct direct_plan *p = &conv->direct;
    const bool goes_across =
        conv->outputs > 2 * BLOCK_COLUMNS && strips_bytes(p, usual_layout(p), conv->outputs) <= 24 << 10;
    return goes_across ? p->floats.kernels->pixels : MOST_DIRECT_PIXELS;
}

static size_t best_pixel_parts(const struct schedule *s, size_t bands, size_t tasks) {
    const struct direct_plan *p = &s->bands.call->conv->direct;
    const struct box largest = box_at(&s->bands.cut, 0);
    const size_t steps = divide_up(box_size(largest), p->floats.kernels->pixels);
    size_t best = 1;
    double least_time = INFINITY;
    for (size_t parts = 1; parts <= smaller(steps, tasks); parts++) {
        const double time = (double)divide_up(bands * parts, tasks) *
                            halfk_time_of_band(&s->bands, largest.lines.count,
                                               divide_up(steps, parts) * p->floats.kernels->pixels);
        if (time < least_time) least_time = time, best = parts;
    }
    return best;
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const halfk_conv *conv = call->conv;
    struct schedule s = {halfk_cut_direct_bands(call), direct_weights_of(conv),
                         .clamped = clamped_columns(call), .tries_integers = tries_integers(call),
                         .block_pixels = block_pixels(conv)};
    const size_t tasks = halfk_tasks_for(threads, direct_products(call) / 32), bytes = lay_out_scratch(&s),
                 bands = box_count(&s.bands.cut) * conv->groups;
    s.finish = select_finish(conv->target);
    s.unbiased = call->output;
    s.unbiased.bias = NULL;
    s.pixel_parts = tasks > 1 && bands < 8 * tasks ? best_pixel_parts(&s, bands, tasks) : 1;
    return halfk_run_job_in_shares(
        call->name, &(struct job){bands * s.pixel_parts, tasks, bytes, run_tiles, &s}, threads);
}

static struct product_plan product(const halfk_conv *conv) {
    return (struct product_plan){.in_integers = true, .depth = LIFTED_PIXELS * conv->inputs};
}

const struct conv_algorithm halfk_conv_direct_in_integers = {halfk_plan_direct_in_integers, product,
                                                             halfk_pack_direct, run},
                            halfk_conv_direct_in_floats = {halfk_plan_direct_in_floats, NULL,
                                                           halfk_pack_direct, run};
