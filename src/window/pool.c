/* Cuts pooling into blocks whose windows have the same taps, so that kernels never meet the padding.
 *
 * In one pass, each column whose window reaches into the padding is a block of its own. In two, the first
 * pools down the columns, into rows that have their padding written out. The second pools across those, and
 * meets no edge. */
#include "pool_plan.h"

#include <string.h>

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

/* Vectors of floats can join pixels that do not lie side by side. */
INLINE pool_kernel *kernel_for(const struct pool_plan *plan, halfk_type from,
                               const struct pool_block *block) {
    return plan->joined > 1 && block->pixels.input_step > block->pixels.output_step
               ? plan->kernels->floats[from]
               : pass_kernel(plan->kernels, from, block->output_type);
}

/* A pass from the caller's image, for columns whose windows have the same taps across. */
struct pass {
    size_t column; /* of the first tap */
    size_t taps, counted;
    size_t output_row; /* in bytes */
    char *output;
};

/* The block has its pixels and its type of output already. Neighbouring rows take the taps that they share
 * once. Their pairs start at even rows, so that no output's bits depend on the region. */
static void pool_image(const struct pool_plan *plan, const struct region *band, struct pool_block *block,
                       const struct pass *pass) {
    const struct pool_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    const size_t size = size_of(p->input_type), pixel = g->input.channels * size,
                 row = g->input.width * pixel;
    const size_t row_step = (size_t)g->down.dilation * row, tap_step = (size_t)g->across.dilation * pixel;
    const size_t stride = (size_t)g->down.stride, height = (size_t)g->down.taps;
    const char *image = (const char *)p->input + band->image * g->input.height * row + pass->column * pixel +
                        band->channels.first * size;
    pool_kernel *kernel = kernel_for(plan, p->input_type, block);
    block->input_end = (const char *)p->input + g->input.batch * g->input.height * row;
    block->channels = band->channels.count;
    block->scales = NULL;
    const bool pairs = pools_in_pairs(&g->down, pass->taps);
    for (size_t y = band->rows.first, rows; y < end_of(band->rows); y += rows) {
        const struct stretch stretch =
            stretch_from(&g->down, part_from(band->rows, y, SIZE_MAX), p->count_include_pad);
        rows = stretch.outputs;
        block->input = image + stretch.first.position * row;
        block->output = pass->output + (y - band->rows.first) * pass->output_row;
        block->rows = (struct pool_axis){rows, stride * row, pass->output_row};
        block->scale = average_scale(stretch.first.counted * pass->counted);
        set_window(block, stretch.first.taps, row_step, pass->taps, tap_step);
        if (plan->slides && stretch.first.taps == 3 && pass->taps == 3) {
            plan->kernels->sliding[p->input_type](block);
            continue;
        }
        if (pairs && stretch.first.taps == height) {
            block->shared = grid_of(y % 2 ? 0 : stride * row, height - stride, row, pass->taps, tap_step);
            block->own[0] = grid_of(y % 2 ? (height - stride) * row : 0, stride, row, pass->taps, tap_step);
            block->rows.count = rows = y % 2 || rows == 1 ? 1 : rows / 2 * 2;
            if (rows > 1) {
                block->own[1] = grid_of(height * row, stride, row, pass->taps, tap_step);
                block->rows = (struct pool_axis){rows / 2, 2 * stride * row, 2 * pass->output_row};
                block->reach += stride * row;
                block->second_output = pass->output_row;
            }
        }
        kernel(block);
    }
}

INLINE char *output_of(const struct pool_problem *p, const struct region *part, size_t column) {
    const halfk_shape shape = p->geometry.output;
    const size_t pixel = (part->image * shape.height + part->rows.first) * shape.width + column;
    return output_at(p->output, p->output_type, pixel * shape.channels + part->channels.first);
}

/* ---- One pass ---- */

static void pool_in_one_pass(const void *context, const struct region *region, void *scratch) {
    const struct pool_plan *plan = context;
    const struct pool_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    const size_t output_pixel = g->input.channels * size_of(p->output_type);
    struct pool_block block;
    block.pixels = (struct pool_axis){
        0, (size_t)g->across.stride * g->input.channels * size_of(p->input_type), output_pixel};
    block.output_type = p->output_type;
    struct region band = *region;
    (void)scratch;
    for (size_t y = region->rows.first; y < end_of(region->rows); y += band.rows.count) {
        band.rows = part_from(region->rows, y, plan->rows);
        for (size_t x = band.columns.first; x < end_of(band.columns); x += block.pixels.count) {
            const struct stretch stretch =
                stretch_from(&g->across, part_from(band.columns, x, SIZE_MAX), p->count_include_pad);
            block.pixels.count = stretch.outputs;
            pool_image(plan, &band, &block,
                       &(struct pass){stretch.first.position, stretch.first.taps, stretch.first.counted,
                                      g->output.width * output_pixel, output_of(p, &band, x)});
        }
    }
}

/* ---- Two passes ---- */

/* The scratch memory, for a strip of columns. Each row has a pixel for every position under their windows. */
struct partials {
    halfk_type type;
    size_t row;          /* in elements */
    struct range inputs; /* the columns that are not padding */
    size_t before;       /* the pixels of padding before those */
    char *rows;
    float *scales; /* or NULL if all the windows count all their taps */
};

static uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* Each fill overruns, until the next puts that right. */
static void write_scales(const struct pool_plan *plan, const struct region *strip, float *scales) {
    const struct axis *across = &plan->problem->geometry.across;
    const size_t each = plan->scans ? 1 : strip->channels.count,
                 step = plan->scans ? 1 : (size_t)across->stride * each;
    const size_t end = plan->scans ? strip->columns.count : span_of(across, strip->columns.count) * each;
    struct stretch stretch;
    for (size_t x = strip->columns.first; x < end_of(strip->columns); x += stretch.outputs) {
        stretch =
            stretch_from(across, part_from(strip->columns, x, SIZE_MAX), plan->problem->count_include_pad);
        const size_t first = (x - strip->columns.first) * step;
        const size_t floats =
            x + stretch.outputs < end_of(strip->columns) ? stretch.outputs * step : end - first;
        plan->kernels->fill(scales + first, bits_of(average_scale(stretch.first.counted)),
                            floats * sizeof(float), 1, 0);
    }
}

static struct partials lay_out(const struct pool_plan *plan, const struct region *strip, char *scratch) {
    const struct axis *across = &plan->problem->geometry.across;
    const halfk_type type = partial_type(plan->problem, plan->kernels);
    const size_t channels = strip->channels.count, span = span_of(across, strip->columns.count);
    const size_t size = size_of(type), row = partial_row(span * channels),
                 rows = smaller(plan->rows, strip->rows.count);
    const struct range inputs = positions_under(across, strip->columns);
    const size_t before =
        inputs.count ? inputs.first - (size_t)window_start(across, strip->columns.first) : 0;
    struct partials partials = {type, row, inputs, before, scratch + row * size, NULL};
    const uint32_t padding = plan->kernels->averages ? 0
                             : type == HALFK_F16     ? HALF_MINUS_INFINITY * 0x10001u
                                                     : bits_of(-__builtin_inff());
    /* What follows one row's inputs runs on into what precedes the next one's. */
    const size_t end = (before + inputs.count) * channels, gap = row - inputs.count * channels;
    plan->kernels->fill(scratch + end * size, padding, gap * size, rows, row * size);
    plan->kernels->fill(scratch + (rows * row + end) * size, padding, (row - end) * size, 1, 0);
    if (plan->kernels->averages && inputs.count < span)
        write_scales(plan, strip, partials.scales = (float *)scratch);
    return partials;
}

static void pool_band(const struct pool_plan *plan, const struct region *band,
                      const struct partials *partials) {
    const struct pool_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    const size_t size = size_of(partials->type), pixel = band->channels.count * size,
                 row = partials->row * size;
    struct pool_block block;
    block.pixels =
        (struct pool_axis){partials->inputs.count, g->input.channels * size_of(p->input_type), pixel};
    block.output_type = partials->type;
    if (partials->inputs.count > 0)
        pool_image(
            plan, band, &block,
            &(struct pass){partials->inputs.first, 1, 1, row, partials->rows + partials->before * pixel});

    const size_t taps = (size_t)g->across.taps, output_pixel = g->input.channels * size_of(p->output_type);
    set_window(&block, 1, 0, taps, (size_t)g->across.dilation * pixel);
    block.channels = band->channels.count;
    block.input = partials->rows;
    block.input_end = partials->rows + band->rows.count * row;
    block.pixels = (struct pool_axis){band->columns.count, (size_t)g->across.stride * pixel, output_pixel};
    block.rows = (struct pool_axis){band->rows.count, row, g->output.width * output_pixel};
    block.output = output_of(p, band, band->columns.first);
    block.output_type = p->output_type;
    block.scale = average_scale(taps);
    block.scales = partials->scales;
    block.unpadded = (struct range){0, SIZE_MAX};
    /* Scans start at multiples of their length, so that no output's bits depend on the region. */
    if (plan->scans) block.scanned = band->columns.first % scan_length(taps, (size_t)g->across.stride);
    (plan->scans ? plan->kernels->scanning[partials->type]
                 : kernel_for(plan, partials->type, &block))(&block);
}

static void pool_in_two_passes(const void *context, const struct region *region, void *scratch) {
    const struct pool_plan *plan = context;
    struct region part = *region;
    for (size_t x = region->columns.first; x < end_of(region->columns); x += part.columns.count) {
        part.columns = even_part_from(region->columns, x, plan->columns);
        for (size_t c = region->channels.first; c < end_of(region->channels); c += part.channels.count) {
            part.channels = part_from(region->channels, c, plan->channels);
            /* The last slab overlaps the one before, so that it is whole vectors. */
            if (c > region->channels.first && part.channels.count < plan->channels) {
                part.channels.count =
                    smaller(round_up_to_power(part.channels.count, plan->lanes), plan->channels);
                c = part.channels.first = end_of(region->channels) - part.channels.count;
            }
            part.rows = region->rows;
            const struct partials partials = lay_out(plan, &part, scratch);
            for (size_t y = region->rows.first; y < end_of(region->rows); y += part.rows.count) {
                part.rows = part_from(region->rows, y, plan->rows);
                pool_band(plan, &part, &partials);
            }
        }
    }
}

/* ---- Scans of the caller's image ---- */

static void scan_in_place(const void *context, const struct region *region, void *scratch) {
    const struct pool_plan *plan = context;
    const struct pool_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    const size_t taps = (size_t)g->across.taps, stride = (size_t)g->across.stride;
    const size_t size = size_of(p->input_type), pixel = g->input.channels * size,
                 row = g->input.width * pixel;
    const size_t output_pixel = g->input.channels * size_of(p->output_type);
    struct pool_block block = {.rows.count = 1,
                               .channels = region->channels.count,
                               .output_type = p->output_type,
                               .scale = average_scale(taps)};
    set_window(&block, 1, 0, taps, pixel);
    struct region strip = *region;
    for (; strip.rows.first < end_of(region->rows); strip.rows.first++) {
        const size_t y = region->image * g->input.height + strip.rows.first * (size_t)g->down.stride;
        for (size_t x = region->columns.first; x < end_of(region->columns); x += strip.columns.count) {
            strip.columns = part_from(region->columns, x, plan->columns - x % plan->columns);
            const struct range inputs = positions_under(&g->across, strip.columns);
            const bool counts_vary =
                plan->kernels->averages && inputs.count < span_of(&g->across, strip.columns.count);
            if (counts_vary) write_scales(plan, &strip, scratch);
            block.scales = counts_vary ? scratch : NULL;
            block.input =
                (const char *)p->input + y * row + inputs.first * pixel + region->channels.first * size;
            block.unpadded = (struct range){(inputs.first - (size_t)window_start(&g->across, x)) * pixel,
                                            inputs.count * pixel};
            block.pixels = (struct pool_axis){strip.columns.count, stride * pixel, output_pixel};
            block.output = output_of(p, &strip, x);
            block.scanned = x % scan_length(taps, stride);
            plan->kernels->scanning[p->input_type](&block);
        }
    }
}

halfk_status halfk_run_pooling(const char *call, const struct pool_problem *problem,
                               const struct pool_kernels *kernels, const halfk_threadpool *threads) {
    const struct geometry *g = &problem->geometry;
    if (halfk_suits_global_pooling(problem, kernels))
        return halfk_run_global_pooling(call, problem, kernels, threads);
    struct pool_plan plan;
    halfk_plan_pooling(&plan, problem, kernels);
    const double reading_cycles =
        (double)(g->input.height * g->input.width * g->input.channels * size_of(problem->input_type)) /
        CACHE_LINE;
    struct window_job job = {.output = g->output,
                             .column_step = divide_up(4 * kernels->lanes, g->input.channels) * 4,
                             .whole_pixels = plan.slides,
                             .cycles = (plan.cycles + reading_cycles) * (double)g->output.batch,
                             .scratch_bytes = plan.scratch_bytes,
                             .run = plan.scans_in_place   ? scan_in_place
                                    : plan.has_two_passes ? pool_in_two_passes
                                                          : pool_in_one_pass,
                             .context = &plan};
    return halfk_run_regions(call, &job, threads);
}
