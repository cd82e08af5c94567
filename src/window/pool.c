/* Cuts pooling into blocks whose windows have the same taps, so that kernels never meet the padding. Where
 * windows overlap or channels are few, a first pass pools down the columns and a second across them. */
#include "pool.h"

#include <string.h>

enum {
    USUAL_PARTIAL_BYTES = 16 << 10, /* they stay in L1 */
    FEWEST_CHANNELS = 128,          /* in a part of a pixel: a few vectors */
    FEWEST_COLUMNS = 4,             /* that a kernel takes at once */
    BAND_INPUTS = 64 << 10          /* the edges of a band find its inputs still in L2 */
};

struct pool_plan {
    const struct pool_problem *problem;
    enum { ONE_PASS, TWO_PASSES, THREE_WIDE } method;
    size_t rows, columns, channels; /* the most outputs that are taken at once */
};

/* ---- Runs of like windows ---- */

/* The taps that a window from `start` has before `position`. */
static size_t taps_before(const struct axis *axis, ptrdiff_t start, ptrdiff_t position) {
    if (position <= start) return 0;
    if (position > start + (axis->taps - 1) * axis->dilation) return (size_t)axis->taps;
    if (axis->dilation == 1) return (size_t)(position - start);
    return (uint32_t)(position - start - 1) / (uint32_t)axis->dilation + 1;
}

/* Neighbouring outputs along one axis: all inside the image, or a single one that is not. */
struct run {
    size_t outputs;
    size_t position, taps; /* of the first output's taps that are not padding */
    size_t counted;        /* what an average divides by */
};

static struct run run_from(const struct axis *axis, struct range outputs, bool count_include_pad) {
    ptrdiff_t start = window_start(axis, outputs.first);
    size_t skipped = taps_before(axis, start, 0), taps = taps_before(axis, start, axis->size) - skipped;
    if (taps == (size_t)axis->taps)
        return (struct run){smaller(outputs.count, outputs_within(axis, (size_t)(axis->size - start))),
                            (size_t)start, taps, taps};
    return (struct run){1, taps ? (size_t)(start + (ptrdiff_t)skipped * axis->dilation) : 0, taps,
                        count_include_pad ? taps_before(axis, start, axis->size + axis->pad_after) : taps};
}

static struct pool_axis axis_of(const struct axis *axis, struct run run, size_t input_step,
                                size_t output_step) {
    return (struct pool_axis){run.outputs, (size_t)axis->stride * input_step, output_step, run.taps,
                              (size_t)axis->dilation * input_step};
}

/* ---- Blocks ---- */

/* Exchanges the order of a block's outputs, but not of their taps. */
static void turn(struct pool_block *block) {
    const struct pool_axis down = block->down, across = block->across;
    block->down =
        (struct pool_axis){across.outputs, across.input_step, across.output_step, down.taps, down.tap_step};
    block->across =
        (struct pool_axis){down.outputs, down.input_step, down.output_step, across.taps, across.tap_step};
}

static void run_kernel(pool_kernel *kernel, struct pool_block block) {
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

/* Wide pixels start on a vector, since the second pass loads each several times. Narrow ones lie side by
 * side. */
static size_t partial_step(const struct pool_problem *p, size_t channels) {
    return channels > FEWEST_CHANNELS / 2 ? round_up_to_power(channels, p->kernels->lanes) : channels;
}

static struct band pool_down(const struct pool_problem *p, struct band band, struct range columns,
                             size_t channels, void *partials) {
    const struct range inputs = positions_under(&p->geometry.across, columns);
    const size_t step = partial_step(p, channels), row_step = inputs.count * step;
    if (inputs.count == 0 || band.down.taps == 0) return band;
    struct pool_block block = {.down = band.down,
                               .across = {inputs.count, band.column_step, step, .taps = 1},
                               .input = element_at(band.input, band.type, inputs.first * band.column_step),
                               .input_end = band.input_end,
                               .output = partials,
                               .channels = channels,
                               .scale = 1};
    block.down.output_step = row_step;
    char *end = output_at(partials, p->kernels->partial_type, band.down.outputs * row_step);
    memset(end, 0, POOL_SLACK);
    run_kernel(p->kernels->first, block);
    return (struct band){p->kernels->second,
                         partials,
                         end + POOL_SLACK,
                         p->kernels->partial_type,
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
    struct run run;
    for (size_t x = columns.first; x < end_of(columns); x += run.outputs) {
        run = run_from(&g->across, part_from(columns, x, columns.count), p->count_include_pad);
        size_t skipped = run.taps ? run.position - band->first_column : 0;
        struct pool_block block = {band->down,
                                   axis_of(&g->across, run, band->column_step, g->input.channels),
                                   element_at(band->input, band->type, skipped * band->column_step),
                                   band->input_end,
                                   output_at(output, p->output_type, x * g->input.channels),
                                   channels,
                                   average_scale(band->counted_rows * run.counted)};
        if (plan->method == THREE_WIDE && run.taps == 3)
            p->kernels->three_wide(&block);
        else
            run_kernel(band->kernel, block);
    }
}

static void pool_band(const struct pool_plan *plan, const struct region *region, size_t row, struct run run,
                      void *scratch) {
    const struct pool_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    const size_t pixel = g->input.channels, input_row = g->input.width * pixel,
                 output_row = g->output.width * pixel;
    void *output =
        output_at(p->output, p->output_type, (region->image * g->output.height + row) * output_row);
    /* An input with no pixels may be NULL. It is never read, so any pointer will do. */
    const void *images = g->input.height == 0 || input_row == 0 ? output : p->input;
    const void *input =
        element_at(images, p->input_type, (region->image * g->input.height + run.position) * input_row);
    const void *input_end = element_at(images, p->input_type, g->input.batch * g->input.height * input_row);
    for (size_t x = region->columns.first; x < end_of(region->columns); x += plan->columns) {
        for (size_t c = region->channels.first; c < end_of(region->channels); c += plan->channels) {
            struct range columns = part_from(region->columns, x, plan->columns);
            size_t channels = part_from(region->channels, c, plan->channels).count;
            struct band band = {p->kernels->whole,
                                element_at(input, p->input_type, c),
                                input_end,
                                p->input_type,
                                0,
                                pixel,
                                axis_of(&g->down, run, input_row, output_row),
                                run.counted};
            if (plan->method == TWO_PASSES) band = pool_down(p, band, columns, channels, scratch);
            pool_across(plan, &band, columns, channels, output_at(output, p->output_type, c));
        }
    }
}

static void pool_region(const void *context, const struct region *region, void *scratch) {
    const struct pool_plan *plan = context;
    const struct pool_problem *p = plan->problem;
    struct run run;
    for (size_t y = region->rows.first; y < end_of(region->rows); y += run.outputs) {
        run = run_from(&p->geometry.down, part_from(region->rows, y, plan->rows), p->count_include_pad);
        pool_band(plan, region, y, run, scratch);
    }
}

/* ---- Planning ---- */

/* Narrow vectors are as good for pixels that they hold whole. On some CPUs they are better for an average
 * whose windows share little, since that is all conversions. */
static const struct pool_passes *passes_for(struct target target, const struct kernel_choice *choices,
                                            const struct pool_problem *p) {
    const struct pool_kernels *kernels = select_kernel(target, choices);
    return &kernels->passes[p->input_type][p->output_type];
}

const struct pool_passes *halfk_pool_kernels_for(struct target target, const struct kernel_choice *choices,
                                                 const struct pool_problem *p) {
    const struct geometry *g = &p->geometry;
    const struct pool_passes *best = passes_for(target, choices, p);
    bool converts = best->partial_type != p->input_type && target.tuning->narrow_conversions;
    if (g->across.stride == 1 && g->output.width > 1) return best;
    return converts || 2 * g->input.channels <= best->lanes
               ? passes_for(with_narrow_vectors(target), choices, p)
               : best;
}

/* The vectors that one output loads and stores, with one pass and with two. */
struct pool_costs {
    double one_pass, two_passes;
};

static struct pool_costs costs_of(const struct pool_problem *p) {
    const struct geometry *g = &p->geometry;
    const size_t channels = g->input.channels, lanes = p->kernels->lanes;
    /* Partial results are either loaded without a conversion, or no cheaper than the input. */
    const double second_tap = p->kernels->partial_type == p->input_type ? 1
                              : p->costly_conversions                   ? 0.4
                                                                        : 0.7;
    const double rows = (double)g->down.taps, columns = (double)g->across.taps;
    const double side_by_side = (double)channels / (double)lanes;
    const bool is_flat = g->across.stride == 1 && g->output.width * channels >= lanes;
    const double vectors = is_flat ? side_by_side : (double)divide_up(channels, lanes);
    const double new_columns = (double)positions_under(&g->across, (struct range){0, g->output.width}).count /
                               (double)g->output.width;
    return (struct pool_costs){rows * columns * vectors, (rows + 1) * new_columns * side_by_side +
                                                             (columns * second_tap + 1) * vectors};
}

static bool suits_three_wide(const struct pool_problem *p) {
    const struct geometry *g = &p->geometry;
    return p->kernels->three_wide && g->across.taps == 3 && g->across.stride == 1 &&
           g->across.dilation == 1 && g->down.taps <= POOL_RUN && g->input.channels >= 4 * p->kernels->lanes;
}

/* Leaves the plan as it is if a window's partial results do not fit in the scratch memory. */
static void plan_two_passes(struct pool_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t size = size_of(plan->problem->kernels->partial_type);
    const size_t usual = USUAL_PARTIAL_BYTES / size, most = (WINDOW_SCRATCH - POOL_SLACK) / size;
    const size_t window = span_of(&g->across, 1), whole_row = span_of(&g->across, g->output.width);
    /* Neighbouring parts of a row overlap by a window, so each should be several windows wide. */
    size_t span = smaller(whole_row, 8 * window);
    size_t channels = smaller(g->input.channels, larger(usual / span / FEWEST_CHANNELS, 1) * FEWEST_CHANNELS);
    size_t step = partial_step(plan->problem, channels);
    span = smaller(smaller(larger(span, usual / step), whole_row), most / step);
    if (span < window) return;
    *plan = (struct pool_plan){plan->problem, TWO_PASSES, larger(usual / (span * step), 1),
                               outputs_within(&g->across, span), channels};
}

halfk_status halfk_run_pooling(const char *call, const struct pool_problem *problem,
                               const halfk_threadpool *threads) {
    if (halfk_suits_global_pooling(problem)) return halfk_run_global_pooling(call, problem, threads);
    const struct geometry *g = &problem->geometry;
    const size_t row_inputs = larger(g->input.width * g->input.channels, 1);
    struct pool_plan plan = {problem, ONE_PASS, larger(BAND_INPUTS / row_inputs / (size_t)g->down.stride, 1),
                             g->output.width, g->input.channels};
    struct pool_costs costs = costs_of(problem);
    bool is_long = g->down.taps > 1 && g->across.taps > 1 && g->down.taps * g->across.taps > POOL_RUN;
    /* A stride makes for more partial results, and more misses. */
    double margin = g->across.stride > 1 ? 1.25 : 1;
    if (suits_three_wide(problem))
        plan.method = THREE_WIDE;
    else if (margin * costs.two_passes < costs.one_pass || is_long)
        plan_two_passes(&plan);

    double outputs = (double)(g->output.batch * g->output.height * g->output.width);
    double taps =
        (plan.method == ONE_PASS ? costs.one_pass : costs.two_passes) * (double)problem->kernels->lanes +
        2 * (double)g->input.channels; /* an output costs about two */
    struct window_job job = {.output = g->output,
                             .column_step = divide_up(4 * problem->kernels->lanes, g->input.channels) * 4,
                             .cycles = outputs * taps * CYCLES_TO_POOL_A_TAP,
                             .scratch_bytes = plan.method == TWO_PASSES ? WINDOW_SCRATCH : 0,
                             .run = pool_region,
                             .context = &plan};
    return halfk_run_regions(call, &job, threads);
}
