/* Cuts pooling into blocks whose windows have the same taps, so that kernels never meet the padding. Where
 * windows overlap or channels are few, a first pass pools down the columns and a second across them. */
#include "pool_plan.h"

#include <string.h>

enum { FEWEST_COLUMNS = 4 }; /* that a kernel takes at once */

/* ---- Stretches of like windows ---- */

/* Neighbouring outputs along one axis: all inside the image, or a single one that is not. */
struct stretch {
    size_t outputs;
    struct clipped_window first;
};

INLINE struct stretch stretch_from(const struct axis *axis, struct range outputs, bool count_include_pad) {
    const struct clipped_window first = clip_window(axis, outputs.first, count_include_pad);
    if (first.taps < (size_t)axis->taps) return (struct stretch){1, first};
    const size_t room = (size_t)axis->size - first.position;
    return (struct stretch){span_of(axis, outputs.count) <= room ? outputs.count : outputs_within(axis, room),
                            first};
}

static struct pool_axis axis_of(const struct axis *axis, struct stretch stretch, size_t input_step,
                                size_t output_step) {
    return (struct pool_axis){stretch.outputs, (size_t)axis->stride * input_step, output_step,
                              stretch.first.taps, (size_t)axis->dilation * input_step};
}

/* ---- Blocks ---- */

/* Exchanges the order of a block's outputs, but not of their taps. */
INLINE void turn(struct pool_block *block) {
    const struct pool_axis down = block->down, across = block->across;
    block->down =
        (struct pool_axis){across.outputs, across.input_step, across.output_step, down.taps, down.tap_step};
    block->across =
        (struct pool_axis){down.outputs, down.input_step, down.output_step, across.taps, across.tap_step};
}

INLINE void run_kernel(pool_kernel *kernel, struct pool_block block) {
    struct pool_axis *down = &block.down, *across = &block.across;
    /* Pixels that lie side by side, in the input and in the output, are one pixel of many channels. */
    for (;;) {
        if (across->outputs == 1) turn(&block);
        if (across->outputs == 1 || across->input_step != block.channels ||
            across->output_step != block.channels)
            break;
        block.channels *= across->outputs;
        across->outputs = 1;
    }
    if (across->outputs < FEWEST_COLUMNS && across->outputs < down->outputs) turn(&block);
    if (across->taps == 1) { /* a kernel's inner loop is across */
        across->taps = down->taps;
        across->tap_step = down->tap_step;
        down->taps = 1;
    }
    kernel(&block);
}

/* Some rows of like windows, before they are pooled across: the input itself, or a first pass's results. */
struct band {
    pool_kernel *kernel;
    const void *input, *input_end; /* the first is at `first_column` */
    halfk_type type;
    size_t first_column, column_step;
    struct pool_axis down;
    size_t counted_rows;
};

static struct band pool_down(const struct pool_plan *plan, struct band band, struct range columns,
                             size_t channels, void *partials) {
    const struct range inputs = positions_under(&plan->problem->geometry.across, columns);
    const size_t step = partial_step(plan, channels), row_step = inputs.count * step;
    if (inputs.count == 0 || band.down.taps == 0) return band;
    struct pool_block block = {.down = band.down,
                               .across = {inputs.count, band.column_step, step, .taps = 1},
                               .input = element_at(band.input, band.type, inputs.first * band.column_step),
                               .input_end = band.input_end,
                               .output = partials,
                               .channels = channels,
                               .scale = 1};
    block.down.output_step = row_step;
    char *end = output_at(partials, plan->kernels->partial_type, band.down.outputs * row_step);
    memset(end, 0, POOL_SLACK);
    run_kernel(plan->kernels->first, block);
    return (struct band){plan->kernels->second,
                         partials,
                         end + POOL_SLACK,
                         plan->kernels->partial_type,
                         inputs.first,
                         step,
                         {band.down.outputs, row_step, band.down.output_step, .taps = 1},
                         band.counted_rows};
}

/* `output` is the band's column 0. */
static void pool_across(const struct pool_plan *plan, const struct band *band, struct range columns,
                        size_t channels, void *output) {
    const struct pool_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    struct stretch stretch;
    for (size_t x = columns.first; x < end_of(columns); x += stretch.outputs) {
        stretch = stretch_from(&g->across, part_from(columns, x, columns.count), p->count_include_pad);
        size_t skipped = stretch.first.taps ? stretch.first.position - band->first_column : 0;
        struct pool_block block = {band->down,
                                   axis_of(&g->across, stretch, band->column_step, g->input.channels),
                                   element_at(band->input, band->type, skipped * band->column_step),
                                   band->input_end,
                                   output_at(output, p->output_type, x * g->input.channels),
                                   channels,
                                   average_scale(band->counted_rows * stretch.first.counted)};
        if (plan->method == THREE_WIDE && stretch.first.taps == 3)
            plan->kernels->three_wide(&block);
        else
            run_kernel(band->kernel, block);
    }
}

static void pool_band(const struct pool_plan *plan, const struct region *region, size_t row,
                      struct stretch stretch, void *scratch) {
    const struct pool_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    const size_t pixel = g->input.channels, input_row = g->input.width * pixel,
                 output_row = g->output.width * pixel;
    void *output =
        output_at(p->output, p->output_type, (region->image * g->output.height + row) * output_row);
    const void *input = element_at(p->input, p->input_type,
                                   (region->image * g->input.height + stretch.first.position) * input_row);
    const void *input_end = element_at(p->input, p->input_type, g->input.batch * g->input.height * input_row);
    for (size_t x = region->columns.first; x < end_of(region->columns); x += plan->columns) {
        for (size_t c = region->channels.first; c < end_of(region->channels); c += plan->channels) {
            struct range columns = part_from(region->columns, x, plan->columns);
            size_t channels = part_from(region->channels, c, plan->channels).count;
            struct band band = {plan->kernels->whole,
                                element_at(input, p->input_type, c),
                                input_end,
                                p->input_type,
                                0,
                                pixel,
                                axis_of(&g->down, stretch, input_row, output_row),
                                stretch.first.counted};
            if (plan->method == TWO_PASSES) band = pool_down(plan, band, columns, channels, scratch);
            pool_across(plan, &band, columns, channels, output_at(output, p->output_type, c));
        }
    }
}

static void pool_region(const void *context, const struct region *region, void *scratch) {
    const struct pool_plan *plan = context;
    const struct pool_problem *p = plan->problem;
    if (plan->method == PLAIN || plan->method == SCAN) {
        (plan->method == PLAIN ? plan->kernels->plain : plan->kernels->scan)(p, region);
        return;
    }
    struct stretch stretch;
    for (size_t y = region->rows.first; y < end_of(region->rows); y += stretch.outputs) {
        stretch =
            stretch_from(&p->geometry.down, part_from(region->rows, y, plan->rows), p->count_include_pad);
        pool_band(plan, region, y, stretch, scratch);
    }
}

halfk_status halfk_run_pooling(const char *call, const struct pool_problem *problem,
                               const struct pool_kernels *kernels, const halfk_threadpool *threads) {
    const struct geometry *g = &problem->geometry;
    struct pool_plan plan;
    halfk_plan_pooling(&plan, problem, kernels);
    if (plan.method == GLOBAL) return halfk_run_global_pooling(call, problem, plan.kernels, threads);
    const double reading_cycles =
        (double)(g->input.height * g->input.width * g->input.channels * size_of(problem->input_type)) /
        CACHE_LINE;
    struct window_job job = {.output = g->output,
                             .column_step = divide_up(4 * plan.kernels->lanes, g->input.channels) * 4,
                             .cycles = (plan.cycles + reading_cycles) * (double)g->output.batch,
                             .scratch_bytes = plan.method == TWO_PASSES ? WINDOW_SCRATCH : 0,
                             .run = pool_region,
                             .context = &plan};
    return halfk_run_regions(call, &job, threads);
}
