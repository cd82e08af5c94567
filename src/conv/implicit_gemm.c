/* Cuts an implicit GEMM into tiles, and shares them among the tasks. */
#include "implicit_tile.h"
#include "runtime/scheduler.h"

enum {
    MOST_TAPS = 64,  /* in a pass */
    MOST_ROWS = 384, /* of a tile */
    MOST_SUMS = MOST_ROWS * 576,
    MOST_BAND_BYTES = 1 << 20
};

static struct range column_part(const struct implicit_schedule *s, size_t part) {
    const halfk_conv *conv = s->call.conv;
    return even_part(conv->outputs, conv->implicit.method->column_step, s->column_parts, part);
}

static void run_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct implicit_schedule *s = context;
    const halfk_conv *conv = s->call.conv;
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t rows = tile / s->column_parts;
        const struct implicit_tile part = {box_at(&s->pixels, rows / conv->groups), rows % conv->groups,
                                           column_part(s, tile % s->column_parts)};
        halfk_run_implicit_tile(s, part, scratch);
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

/* In the time of one tap for one row. A block also streams its weights, and loads and stores its sums, which
 * count for more the faster the method multiplies. */
static double block_time(const struct implicit_plan *p, size_t rows, size_t taps) {
    if (rows == 0) return 0;
    double speed = (double)p->method->products_in_cycle;
    double rows_for_weights = speed / 16, taps_for_sums = speed / 4 / (double)p->slice_depth;
    return ((double)round_up(rows, p->method->row_step) + rows_for_weights) * ((double)taps + taps_for_sums);
}

/* For one image. Clearing and finishing the sums takes about as long as a block of no taps. */
static double time_when_skipping(const struct conv_call *call, enum skipping skipping) {
    const struct implicit_plan *p = &call->conv->implicit;
    const struct geometry *g = &call->geometry;
    const struct range lines = {0, g->output.height};
    double time = block_time(p, lines.count * g->output.width, 0);
    for (struct range left = {0, g->output.width}; left.count > 0;) {
        struct stretch stretch = next_stretch(call, skipping, left);
        for (size_t tap = 0; tap < p->tap_lines; tap++)
            time += block_time(p, outputs_reaching(&g->down, lines, tap).count * stretch.outputs.count,
                               stretch.taps.count);
        left = after(left, stretch.outputs.count);
    }
    return time;
}

static bool is_much_padded(const struct axis *axis) {
    return axis->pad_before + axis->pad_after > axis->size / 8;
}

/* Taps that are folded into one row cannot be told apart. */
static enum skipping fastest_skipping(const struct conv_call *call) {
    const struct implicit_plan *p = &call->conv->implicit;
    const struct geometry *g = &call->geometry;
    if (p->folded_lines > 1 || !(is_much_padded(&g->down) || is_much_padded(&g->across))) return SKIP_NOTHING;
    double plain = 0.95 * block_time(p, g->output.height * g->output.width, segment_count(p));
    double by_lines = time_when_skipping(call, SKIP_LINES);
    double by_both = p->folded_columns > 1 ? by_lines : time_when_skipping(call, SKIP_LINES_AND_COLUMNS);
    if (by_both < 0.95 * by_lines && by_both < plain) return SKIP_LINES_AND_COLUMNS;
    return by_lines < plain ? SKIP_LINES : SKIP_NOTHING;
}

static struct band largest_band(const struct implicit_schedule *s) {
    return implicit_band(&s->call, box_at(&s->pixels, 0), box_at(&s->taps, 0));
}

static size_t tile_count(const struct implicit_schedule *s) {
    return box_count(&s->pixels) * s->call.conv->groups * s->column_parts;
}

/* Cuts the boxes smaller until a band suits the cache, and then boxes or columns until the tasks share
 * evenly. */
static void cut_tiles(struct implicit_schedule *s, size_t tasks) {
    const halfk_conv *conv = s->call.conv;
    const halfk_shape output = s->call.geometry.output;
    const struct gemm_method *method = conv->implicit.method;
    size_t row_step = method->row_step;
    size_t band_budget = smaller(conv->target.tuning->l2_bytes * 6 / 16, MOST_BAND_BYTES);
    size_t most_rows = smaller(output_pixels(&s->call), MOST_ROWS);
    ASSUME(most_rows > 0);
    s->column_parts = divide_up(conv->outputs, MOST_SUMS / most_rows);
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

static size_t lay_out_scratch(struct implicit_schedule *s) {
    const halfk_conv *conv = s->call.conv;
    const struct implicit_plan *p = &conv->implicit;
    struct band band = largest_band(s);
    size_t bytes = 0, rows = box_size(band.outputs), taps = box_size(band.taps);
    s->sums_stride = round_up(column_part(s, 0).count, SUMS_STEP) + PANEL;
    s->row_offsets = reserve(&bytes, rows * sizeof(size_t));
    s->segment_offsets = reserve(&bytes, taps * sizeof(size_t));
    s->staging = reserve(&bytes, is_staged(conv) ? STAGING_BYTES : 0);
    s->workspace =
        reserve(&bytes, halfk_segments_workspace(p->method, conv->target.tuning, taps, p->slice_depth));
    s->sums = reserve(&bytes, rows * s->sums_stride * sizeof(float));
    /* An overlapping row is padded to a whole vector, past its slots. */
    size_t band_bytes = (band_slots(band) + p->method->spare_rows) * s->slot_bytes + CACHE_LINE;
    s->spill = gemm_spill(p->method, band_bytes);
    s->band = reserve(&bytes, band_bytes + s->spill);
    return bytes;
}

static size_t slot_bytes_of(const halfk_conv *conv) {
    const struct implicit_plan *p = &conv->implicit;
    if (p->rows_overlap) return conv->window.stride_w * conv->inputs * sizeof(float);
    return gemm_a_stride(p->method, p->slice_depth);
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const struct implicit_plan *p = &call->conv->implicit;
    struct implicit_schedule s = {.call = *call,
                                  .taps = cut_into_boxes(1, p->tap_lines, p->tap_columns, MOST_TAPS, 1),
                                  .slot_bytes = slot_bytes_of(call->conv)};
    size_t tasks = halfk_tasks_for(threads, direct_products(call) / (double)p->method->products_in_cycle);
    if (conv_is_planar(call->conv)) flatten_if_pointwise(&s.call.geometry);
    s.skipping = fastest_skipping(&s.call);
    cut_tiles(&s, tasks);
    size_t scratch_bytes = lay_out_scratch(&s);
    return halfk_run_job(call->name, &(struct job){tile_count(&s), tasks, scratch_bytes, run_tiles, &s},
                         threads);
}

static struct product_plan product(const halfk_conv *conv) {
    return (struct product_plan){conv->implicit.method->traits & INTEGERS, conv->implicit.depth,
                                 .transforms = false};
}

const struct conv_algorithm halfk_conv_implicit_gemm = {halfk_plan_implicit_gemm, product,
                                                        halfk_pack_implicit_gemm, run};
