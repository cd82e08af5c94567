/* Runs a direct convolution: fills each tile's band, scales it if it can, and multiplies it a block at a
 * time. */
#include "direct_tables.h"
#include "runtime/scheduler.h"

#include <math.h>

/* Returns what a step of the integers is worth, or 0 if floats must serve. */
static float scale_band(const struct direct_schedule *s, struct box outputs, size_t group, char *scratch) {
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
static void finish_pixels(const struct direct_schedule *s, struct box outputs, struct range pixels,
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

static void multiply_band(const struct direct_schedule *s, struct box outputs, struct range pixels,
                          size_t group, float band_step, char *scratch) {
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
            halfk_skip_padded_lines(call, outputs, (struct range){pixel, block.pixels}, steps_of_tiles);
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
    const struct direct_schedule *s = context;
    const halfk_conv *conv = s->bands.call->conv;
    const struct direct_plan *p = &conv->direct;
    char *scratch = memory;
    struct located floats = {0}, integers = {0};
    if (s->tries_integers)
        halfk_cover_segments(s, (void *)(scratch + s->segment_starts), (void *)(scratch + s->vectors));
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
        halfk_update_direct_tables(s, step > 0 ? &p->integers : &p->floats,
                                   step > 0 ? s->integers : s->floats, outputs,
                                   step > 0 ? &integers : &floats, scratch);
        multiply_band(s, outputs, even_part(box_size(outputs), pixel_step, s->pixel_parts, part), group, step,
                      scratch);
    }
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const struct direct_schedule s = halfk_schedule_direct(call, threads);
    return halfk_run_job_in_shares(call->name,
                                   &(struct job){s.tiles, s.tasks, s.scratch_bytes, run_tiles, &s}, threads);
}

static struct product_plan product(const halfk_conv *conv) {
    return (struct product_plan){.in_integers = true, .depth = LIFTED_PIXELS * conv->inputs};
}

const struct conv_algorithm halfk_conv_direct_in_integers = {halfk_plan_direct_in_integers, product,
                                                             halfk_pack_direct, run},
                            halfk_conv_direct_in_floats = {halfk_plan_direct_in_floats, NULL,
                                                           halfk_pack_direct, run};
