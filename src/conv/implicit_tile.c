#include "implicit_tile.h"

#include <string.h>

struct pass {
    struct band band;
    size_t first; /* of a packed row's values */
    size_t slice;
    const char *weights; /* of the slice's first tap */
};

static struct b_block weights_from(const struct implicit_plan *p, const struct pass *pass, size_t depth,
                                   size_t line, size_t column) {
    size_t tap = line * p->tap_columns + column;
    return panels_at(pass->weights + tap * gemm_panel_bytes(p->method, depth), p->panel_stride);
}

/* Its taps are whole lines or part of one, so their weights follow one another, and the next pass's follow
 * them. */
static void multiply_every_tap(const struct implicit_plan *p, const struct pass *pass,
                               struct gemm_block *block) {
    const struct box taps = pass->band.taps;
    block->segments = box_size(taps);
    block->b = weights_from(p, pass, block->depth, taps.lines.first, taps.columns.first);
    block->next_b = weights_from(p, pass, block->depth, end_of(taps.lines) - 1, end_of(taps.columns));
    if (block->epilogue) block->next_b.data = NULL;
    halfk_multiply_segments(p->method, block);
}

/* Each line of taps goes only to the lines of outputs that have it inside the image. */
static void multiply_lines_inside(const struct conv_call *call, const struct pass *pass,
                                  const struct gemm_block *whole) {
    const struct implicit_plan *p = &call->conv->implicit;
    const struct box outputs = pass->band.outputs, taps = pass->band.taps;
    struct gemm_block block = *whole;
    block.segments = taps.columns.count;
    for (size_t tap = taps.lines.first; tap < end_of(taps.lines); tap++) {
        struct range lines = outputs_reaching(&call->geometry.down, outputs.lines, tap);
        block.b = weights_from(p, pass, block.depth, tap, taps.columns.first);
        block.next_b =
            weights_from(p, pass, block.depth, tap + 1, tap + 1 < p->tap_lines ? taps.columns.first : 0);
        block.tile.rows = lines.count * outputs.columns.count;
        for (size_t image = 0; lines.count > 0 && image < outputs.images.count; image++) {
            size_t row = (image * outputs.lines.count + lines.first) * outputs.columns.count;
            block.row_offsets = whole->row_offsets + row;
            block.sums = whole->sums + row * whole->sums_stride;
            halfk_multiply_segments(p->method, &block);
        }
        block.segment_offsets += block.segments;
    }
}

/* Returns whether the slots have spikes. */
static bool pack_slots(const struct implicit_schedule *s, const struct implicit_tile *tile,
                       const struct pass *pass, struct range part, char *band, char *scratch) {
    const struct implicit_plan *p = &s->call.conv->implicit;
    const size_t frame_tap = has_frames_apart(p) ? pass->first / p->part_depth : 0;
    const struct row_source source = {&s->call,
                                      tile->group,
                                      pass->first,
                                      depth_of_slice(p, pass->first),
                                      frame_tap,
                                      pass->first - frame_tap * p->part_depth,
                                      scratch + s->staging};
    struct packed_rows slots = {band, s->slot_bytes, .spill = s->spill};
    halfk_pack_band(&source, &pass->band, part, &slots);
    return slots.has_spikes;
}

/* The values of a packed row that the tile multiplies. */
static struct range values_of(const struct implicit_schedule *s, const struct implicit_tile *tile) {
    const struct implicit_plan *p = &s->call.conv->implicit;
    if (!s->skips_frames) return (struct range){0, p->depth};
    const struct range taps = taps_with_frames(&s->call, tile->outputs.images.first);
    return (struct range){taps.first * p->part_depth, taps.count * p->part_depth};
}

void halfk_pack_shared_bands(const struct implicit_schedule *s, struct implicit_tile tile, size_t part,
                             char *scratch) {
    const struct range values = values_of(s, &tile);
    struct pass pass = {implicit_band(&s->call, tile.outputs, box_at(&s->taps, 0)), .first = values.first};
    const size_t slots = band_slots(pass.band);
    bool has_spikes = false;
    for (; part < slots && pass.first < end_of(values);
         pass.first += depth_of_slice(&s->call.conv->implicit, pass.first))
        has_spikes |= pack_slots(s, &tile, &pass, even_part(slots, 1, s->column_parts, part),
                                 tile.shared_bands + pass.slice++ * s->band_bytes, scratch);
    tile.have_spikes[part] = has_spikes;
}

static void run_pass(const struct implicit_schedule *s, const struct implicit_tile *tile,
                     const struct pass *pass, struct gemm_block *block, char *scratch) {
    const struct band *band = &pass->band;
    const bool has_spikes =
        tile->shared_bands
            ? memchr(tile->have_spikes, true, s->column_parts) != NULL
            : pack_slots(s, tile, pass, (struct range){0, band_slots(*band)}, scratch + s->band, scratch);
    block->a = tile->shared_bands ? tile->shared_bands + pass->slice * s->band_bytes : scratch + s->band;
    block->spill = has_spikes ? s->spill : 0;
    halfk_locate_taps(band, s->slot_bytes, (void *)(scratch + s->segment_offsets));
    bool has_gaps = block->tile.rows > band->outputs.columns.count && plane_slots(*band) > block->tile.rows;
    block->row_offsets = NULL;
    if (has_gaps || s->skipping != SKIP_NOTHING) {
        halfk_locate_outputs(band, s->slot_bytes, (void *)(scratch + s->row_offsets));
        block->row_offsets = (void *)(scratch + s->row_offsets);
    }
    if (s->skipping == SKIP_NOTHING)
        multiply_every_tap(&s->call.conv->implicit, pass, block);
    else
        multiply_lines_inside(&s->call, pass, block);
}

/* With nothing skipped, the last pass writes the outputs. Otherwise the passes only add to the sums. */
static void run_passes(const struct implicit_schedule *s, struct implicit_tile tile, struct range tap_columns,
                       char *scratch) {
    const halfk_conv *conv = s->call.conv;
    const struct implicit_plan *p = &conv->implicit;
    struct gemm_block block = {.a_stride = s->slot_bytes,
                               .segment_offsets = (void *)(scratch + s->segment_offsets),
                               .tile = {box_start(&s->pixels, tile.outputs),
                                        tile.group * conv->outputs + tile.columns.first,
                                        box_size(tile.outputs), tile.columns.count},
                               .sums = (void *)(scratch + s->sums),
                               .sums_stride = s->sums_stride,
                               .resumes = s->skipping != SKIP_NOTHING,
                               .workspace = scratch + s->workspace,
                               .tuning = conv->target.tuning};
    const struct range values = values_of(s, &tile);
    const char *weights = column_weights(conv, tile.group, tile.columns.first);
    if (values.first > 0) weights += p->panel_stride / conv->frames.taps * (values.first / p->part_depth);
    for (size_t first = values.first, slice = 0; first < end_of(values); first += block.depth, slice++) {
        block.depth = depth_of_slice(p, first);
        for (size_t i = 0, boxes = box_count(&s->taps); i < boxes; i++) {
            struct box taps = box_at(&s->taps, i);
            taps.columns = overlap(taps.columns, tap_columns);
            if (taps.columns.count == 0) continue;
            bool is_last = first + block.depth == end_of(values) && i + 1 == boxes;
            if (is_last && s->skipping == SKIP_NOTHING) block.epilogue = &s->call.output;
            const struct pass pass = {implicit_band(&s->call, tile.outputs, taps), first, slice, weights};
            run_pass(s, &tile, &pass, &block, scratch);
            block.resumes = true;
        }
        weights += segment_count(p) * gemm_panel_bytes(p->method, block.depth);
    }
}

/* The tile may be narrower than the image, so it goes line by line. */
static void finish_lines(const struct implicit_schedule *s, struct implicit_tile tile, const float *sums) {
    const halfk_conv *conv = s->call.conv;
    finish_kernel *finish = select_finish(conv->target);
    halfk_tile line = {box_start(&s->pixels, tile.outputs), tile.group * conv->outputs + tile.columns.first,
                       tile.outputs.columns.count, tile.columns.count};
    for (size_t i = 0; i < tile.outputs.images.count * tile.outputs.lines.count; i++) {
        finish(&s->call.output, sums + i * line.rows * s->sums_stride, s->sums_stride, line);
        line.row += s->call.geometry.output.width;
    }
}

void halfk_run_implicit_tile(const struct implicit_schedule *s, struct implicit_tile tile, char *scratch) {
    if (s->skipping == SKIP_NOTHING) {
        run_passes(s, tile, (struct range){0, s->call.conv->implicit.tap_columns}, scratch);
        return;
    }
    for (struct range left = tile.outputs.columns; left.count > 0;
         left = after(left, tile.outputs.columns.count)) {
        struct stretch stretch = next_stretch(&s->call, s->skipping, left);
        tile.outputs.columns = stretch.outputs;
        memset(scratch + s->sums, 0, box_size(tile.outputs) * s->sums_stride * sizeof(float));
        run_passes(s, tile, stretch.taps, scratch);
        finish_lines(s, tile, (void *)(scratch + s->sums));
    }
}
