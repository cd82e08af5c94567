#include "implicit_schedule.h"

#include "runtime/scheduler.h"

enum {
    MOST_TAPS = 64,  /* in a pass */
    MOST_ROWS = 384, /* of a tile */
    MOST_SUMS = MOST_ROWS * 576,
    MOST_BAND_BYTES = 1 << 20,
    LEAST_PIXELS_TO_SKIP_FRAMES = 36
};

/* ---- Skipping the padding ---- */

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

/* ---- The tiles ---- */

static struct band largest_band(const struct implicit_schedule *s) {
    return implicit_band(&s->call, box_at(&s->pixels, 0), box_at(&s->taps, 0));
}

/* Cuts the boxes smaller until a band suits the cache. */
static void cut_for_cache(struct implicit_schedule *s) {
    const halfk_conv *conv = s->call.conv;
    const halfk_shape output = s->call.geometry.output;
    const size_t row_step = conv->implicit.method->row_step,
                 band_budget = smaller(conv->target.tuning->l2_bytes * 6 / 16, MOST_BAND_BYTES),
                 most_rows = smaller(output_pixels(&s->call), MOST_ROWS);
    ASSUME(most_rows > 0);
    s->column_parts = divide_up(conv->outputs, MOST_SUMS / most_rows);
    for (size_t most = MOST_ROWS;;) {
        s->pixels =
            cut_into_boxes(output.batch, output.height, output.width, most, most >= row_step ? row_step : 1);
        if (s->skips_frames) s->pixels.image_parts = output.batch;
        const struct band band = largest_band(s);
        const size_t rows = box_size(band.outputs);
        if (band_slots(band) * s->slot_bytes <= (rows > 4 * row_step ? band_budget : MOST_BAND_BYTES)) return;
        most = smaller(rows, most) * 3 / 4;
    }
}

/* At least as fine as the cut, and with as many boxes as can be without passing the count. */
static struct cut finer_cut(struct cut cut, size_t boxes) {
    if (cut.line_parts * cut.column_parts == 1)
        cut.image_parts = larger(cut.image_parts, smaller(boxes, cut.images));
    if (cut.image_parts < cut.images) return cut;
    if (cut.column_parts == 1)
        cut.line_parts = larger(cut.line_parts, smaller(boxes / cut.images, cut.lines));
    if (cut.line_parts < cut.lines) return cut;
    cut.column_parts = larger(
        cut.column_parts, smaller(boxes / (cut.images * cut.lines), divide_up(cut.columns, cut.column_step)));
    return cut;
}

/* In cycles, until the last task ends. */
static double time_of(const struct implicit_schedule *s) {
    const halfk_conv *conv = s->call.conv;
    const struct implicit_plan *p = &conv->implicit;
    const struct band band = largest_band(s);
    const size_t rows = box_size(band.outputs),
                 columns = even_part(conv->outputs, p->method->column_step, s->column_parts, 0).count;
    const double packed = (double)(band_slots(band) * box_count(&s->taps) * p->depth),
                 piece =
                     packed * (p->method->b_form == B_HALVES ? 0.08 : 0.25) /
                         (double)(s->shares_bands ? s->column_parts : 1) +
                     (double)(segment_count(p) * p->depth) * cycles_for_value_of_k(p->method, rows, columns) +
                     500;
    return (double)divide_up(box_count(&s->pixels) * conv->groups * s->column_parts, s->tasks) * piece +
           (s->shares_bands ? CYCLES_FOR_A_JOB : 0);
}

/* Each task's part of the shared bands must be no more than its own would be. */
static bool can_share_bands(const struct implicit_schedule *s) {
    const struct implicit_plan *p = &s->call.conv->implicit;
    return s->column_parts >= LEAST_TO_SHARE && !p->rows_overlap && box_count(&s->taps) == 1 &&
           s->skipping != SKIP_LINES_AND_COLUMNS &&
           box_count(&s->pixels) * s->call.conv->groups * s->column_parts <= s->tasks &&
           slice_count(p) <=
               s->column_parts * MOST_BAND_BYTES / (band_slots(largest_band(s)) * s->slot_bytes);
}

/* Tries each count of column parts, with enough boxes to give every task the same number of tiles. Only a
 * pool that joins its tasks lets them share the bands. */
static void share_evenly(struct implicit_schedule *s, bool can_join) {
    const halfk_conv *conv = s->call.conv;
    const struct cut coarsest = s->pixels;
    const size_t steps = divide_up(conv->outputs, conv->implicit.method->column_step);
    struct implicit_schedule way = *s;
    double least_time = time_of(s);
    for (size_t widest = SIZE_MAX; way.column_parts <= smaller(steps, s->tasks); way.column_parts++) {
        if (divide_up(steps, way.column_parts) == widest) continue;
        widest = divide_up(steps, way.column_parts);
        const size_t in_box = way.column_parts * conv->groups;
        way.pixels = finer_cut(coarsest, round_up(box_count(&coarsest) * in_box, s->tasks) / in_box);
        for (int shares = 0; shares <= (can_join && can_share_bands(&way)); shares++) {
            way.shares_bands = shares;
            const double time = time_of(&way);
            if (time < least_time) least_time = time, *s = way;
        }
    }
}

/* ---- The call ---- */

static void lay_out_scratch(struct implicit_schedule *s) {
    const halfk_conv *conv = s->call.conv;
    const struct implicit_plan *p = &conv->implicit;
    struct band band = largest_band(s);
    size_t bytes = 0, rows = box_size(band.outputs), taps = box_size(band.taps);
    s->sums_stride =
        round_up(even_part(conv->outputs, p->method->column_step, s->column_parts, 0).count, SUMS_STEP) +
        PANEL;
    s->row_offsets = reserve(&bytes, rows * sizeof(size_t));
    s->segment_offsets = reserve(&bytes, taps * sizeof(size_t));
    s->staging = reserve(&bytes, is_staged(conv) ? STAGING_BYTES : 0);
    s->workspace =
        reserve(&bytes, halfk_segments_workspace(p->method, conv->target.tuning, taps, p->slice_depth));
    s->sums = reserve(&bytes, rows * s->sums_stride * sizeof(float));
    /* An overlapping row is padded to a whole vector, past its slots. */
    size_t band_bytes = (band_slots(band) + p->method->spare_rows) * s->slot_bytes + CACHE_LINE;
    s->spill = gemm_spill(p->method, band_bytes);
    s->band_bytes = round_up_to_power(band_bytes + s->spill, CACHE_LINE);
    s->band = reserve(&bytes, s->shares_bands ? 0 : s->band_bytes);
    s->scratch_bytes = bytes;
}

static size_t slot_bytes_of(const halfk_conv *conv) {
    const struct implicit_plan *p = &conv->implicit;
    if (p->rows_overlap) return conv->window.stride_w * conv->inputs * sizeof(float);
    return gemm_a_stride(p->method, p->slice_depth);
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

void halfk_schedule_implicit_gemm(const struct conv_call *call, const halfk_threadpool *threads,
                                  struct implicit_schedule *s) {
    const struct implicit_plan *p = &call->conv->implicit;
    s->call = *call;
    if (conv_is_planar(call->conv)) flatten_if_pointwise(&s->call.geometry);
    s->taps = cut_into_boxes(1, p->tap_lines, p->tap_columns, MOST_TAPS, 1);
    s->slot_bytes = slot_bytes_of(call->conv);
    s->skipping = fastest_skipping(&s->call);
    s->skips_frames = has_frames_apart(p) && skips_frames(call, LEAST_PIXELS_TO_SKIP_FRAMES);
    s->shares_bands = false;
    s->tasks = halfk_tasks_for(threads, direct_products(call) / (double)p->method->products_in_cycle);
    cut_for_cache(s);
    if (s->tasks > 1 && box_count(&s->pixels) * call->conv->groups < 16 * s->tasks)
        share_evenly(s, threads->parallel_for != NULL);
    lay_out_scratch(s);
}
