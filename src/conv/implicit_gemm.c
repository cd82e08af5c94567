/* Runs an implicit GEMM. To bound the band, a tile takes its sums in passes, each with a slice of the
 * channels and a box of the taps. */
#include "implicit_gemm.h"
#include "runtime/scheduler.h"

enum {
    MOST_TAPS = 64,  /* in a pass */
    MOST_ROWS = 384, /* of a tile */
    MOST_COLUMNS = 576,
    MOST_BAND_BYTES = 1 << 20
};

/* A tile is a box of output pixels, by some columns of one group. */
struct schedule {
    struct conv_call call;
    struct cut pixels, taps;
    size_t column_parts, sums_stride, slot_bytes;
    size_t row_offsets, segment_offsets, staging, workspace, sums, band; /* in the scratch */
};

/* Packs the band, and adds its products to the block, whose B then moves on past them. */
static void run_pass(const struct schedule *s, const struct band *band, size_t first_channel,
                     struct gemm_block *block, char *scratch) {
    const struct implicit_plan *p = &s->call.conv->implicit;
    size_t *row_offsets = (void *)(scratch + s->row_offsets);
    const struct row_source source = {&s->call, first_channel, block->depth, s->slot_bytes,
                                      (void *)(scratch + s->staging)};
    halfk_pack_band(&source, band, scratch + s->band);
    halfk_locate_taps(band, s->slot_bytes, (void *)(scratch + s->segment_offsets));
    if (block->tile.rows > band->outputs.columns.count) {
        halfk_locate_outputs(band, s->slot_bytes, row_offsets);
        block->row_offsets = row_offsets;
    }
    block->a_stride = band->across.output_slots * s->slot_bytes;
    block->segments = box_size(band->taps);
    const char *rest = block->b.data + block->segments * gemm_panel_bytes(p->method, block->depth);
    block->next_b = panels_at(block->epilogue ? NULL : rest, p->panel_stride);
    halfk_multiply_segments(p->method, block);
    block->b.data = rest;
    block->resumes = true;
}

static void run_tile(const struct schedule *s, struct box outputs, size_t group, struct range columns,
                     char *scratch) {
    const halfk_conv *conv = s->call.conv;
    const struct implicit_plan *p = &conv->implicit;
    struct gemm_block block = {.a = scratch + s->band,
                               .segment_offsets = (void *)(scratch + s->segment_offsets),
                               .b = panels_at(column_weights(conv, group, columns.first), p->panel_stride),
                               .tile = {box_start(&s->pixels, outputs), group * conv->outputs + columns.first,
                                        box_size(outputs), columns.count},
                               .sums = (void *)(scratch + s->sums),
                               .sums_stride = s->sums_stride,
                               .workspace = scratch + s->workspace,
                               .tuning = conv->target.tuning};
    for (size_t first = 0; first < p->depth; first += block.depth) {
        block.depth = smaller(p->slice_depth, p->depth - first);
        for (size_t pass = 0, passes = box_count(&s->taps); pass < passes; pass++) {
            const struct band band = band_of(&s->call.geometry, outputs, box_at(&s->taps, pass));
            if (first + block.depth == p->depth && pass + 1 == passes) block.epilogue = &s->call.output;
            run_pass(s, &band, group * conv->inputs + first, &block, scratch);
        }
    }
}

static struct range column_part(const struct schedule *s, size_t part) {
    const halfk_conv *conv = s->call.conv;
    return even_part(conv->outputs, conv->implicit.method->column_step, s->column_parts, part);
}

static void run_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct schedule *s = context;
    const halfk_conv *conv = s->call.conv;
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t product = tile / s->column_parts;
        run_tile(s, box_at(&s->pixels, product / conv->groups), product % conv->groups,
                 column_part(s, tile % s->column_parts), scratch);
    }
}

/* Where each output reads only its own pixel, a batch of images is one long line. */
static void flatten_if_pointwise(struct geometry *g) {
    if (g->down.taps * g->across.taps > 1 || g->down.stride > 1 || g->across.stride > 1) return;
    if (g->input.height != g->output.height || g->input.width != g->output.width) return;
    size_t pixels = g->input.batch * g->input.height * g->input.width;
    g->input = g->output = (halfk_shape){1, 1, pixels, g->input.channels};
    g->down.size = 1;
    g->across.size = (ptrdiff_t)pixels;
}

static struct band largest_band(const struct schedule *s) {
    return band_of(&s->call.geometry, box_at(&s->pixels, 0), box_at(&s->taps, 0));
}

static size_t tile_count(const struct schedule *s) {
    return box_count(&s->pixels) * s->call.conv->groups * s->column_parts;
}

/* Cuts the boxes smaller until a band suits the cache, and then boxes or columns until the tasks share
 * evenly. */
static void cut_tiles(struct schedule *s, size_t tasks) {
    const halfk_conv *conv = s->call.conv;
    const halfk_shape output = s->call.geometry.output;
    const struct gemm_method *method = conv->implicit.method;
    size_t row_step = method->row_step;
    size_t band_budget = smaller(conv->target.tuning->l2_bytes * 6 / 16, MOST_BAND_BYTES);
    s->column_parts = divide_up(conv->outputs, MOST_COLUMNS);
    for (size_t most = MOST_ROWS;;) {
        s->pixels =
            cut_into_boxes(output.batch, output.height, output.width, most, most >= row_step ? row_step : 1);
        struct band band = largest_band(s);
        size_t rows = box_size(band.outputs), bytes = band_slots(band) * s->slot_bytes, tiles = tile_count(s);
        size_t columns = divide_up(conv->outputs, s->column_parts);
        bool too_large = bytes > (rows > 4 * row_step ? band_budget : MOST_BAND_BYTES);
        bool uneven = tiles % tasks != 0 && tiles < 6 * tasks;
        if (!too_large && uneven &&
            columns > larger(rows, larger(method->strip_columns, method->column_step)))
            s->column_parts++;
        else if (too_large || (uneven && rows > 2 * row_step))
            most = smaller(rows, most) * 3 / 4;
        else
            return;
    }
}

static size_t lay_out_scratch(struct schedule *s) {
    const halfk_conv *conv = s->call.conv;
    const struct implicit_plan *p = &conv->implicit;
    struct band band = largest_band(s);
    size_t bytes = 0, rows = box_size(band.outputs), taps = box_size(band.taps);
    /* A smaller box of taps may be laid out with a longer stride between outputs. */
    size_t spare_slots = p->method->spare_rows * smaller((size_t)s->call.geometry.across.stride, taps);
    s->sums_stride = round_up(column_part(s, 0).count, SUMS_STEP) + PANEL;
    s->row_offsets = reserve(&bytes, rows * sizeof(size_t));
    s->segment_offsets = reserve(&bytes, taps * sizeof(size_t));
    s->staging = reserve(&bytes, p->depth > conv->inputs ? STAGING_BYTES : 0);
    s->workspace =
        reserve(&bytes, halfk_segments_workspace(p->method, conv->target.tuning, taps, p->slice_depth));
    s->sums = reserve(&bytes, rows * s->sums_stride * sizeof(float));
    s->band = reserve(&bytes, (band_slots(band) + spare_slots) * s->slot_bytes);
    return bytes;
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const struct implicit_plan *p = &call->conv->implicit;
    struct schedule s = {.call = *call,
                         .taps = cut_into_boxes(1, p->tap_lines, p->tap_columns, MOST_TAPS, 1),
                         .slot_bytes = gemm_a_stride(p->method, p->slice_depth)};
    size_t tasks = halfk_tasks_for(threads, direct_products(call) / (double)p->method->products_in_cycle);
    flatten_if_pointwise(&s.call.geometry);
    cut_tiles(&s, tasks);
    size_t scratch_bytes = lay_out_scratch(&s);
    return halfk_run_job(call->name, &(struct job){tile_count(&s), tasks, scratch_bytes, run_tiles, &s},
                         threads);
}

const struct conv_algorithm halfk_conv_implicit_gemm = {halfk_plan_implicit_gemm, halfk_pack_implicit_gemm,
                                                        run};
