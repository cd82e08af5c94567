/* Depthwise convolution of too few channels to fill a vector.
 *
 * Neighbouring pixels lie side by side in memory, so a group of them can pass for one pixel with more
 * channels, once the filter is repeated to match. But one tap of a group may lie partly in the padding, and a
 * vector may reach past the end of the image. So the input is first copied, a patch at a time, with its
 * padding as zeros. */
#include "depthwise_plan.h"

#include <string.h>

/* In halves. */
enum {
    FILTER_ROOM = 32 << 10,
    PATCH_ROOM = WINDOW_SCRATCH / sizeof(halfk_f16) - FILTER_ROOM - (4 << 10),
    USUAL_PATCH = 12 << 10, /* stays in L1 */
    SLACK = 64              /* more than any vector */
};

enum { WIDEST_GROUP = 512 /* channels */, USUAL_ROWS = 14 };

struct copies {
    halfk_f16 filter[FILTER_ROOM];
    float bias[WIDEST_GROUP]; /* or halves */
    halfk_f16 patch[PATCH_ROOM + SLACK];
};

_Static_assert(sizeof(struct copies) <= WINDOW_SCRATCH, "the copies fit in a task's scratch");

/* ---- Planning ---- */

static size_t best_group(const struct depthwise_plan *plan) {
    const struct depthwise_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    const size_t channels = plan->channels, lanes = plan->lanes, inputs = g->input.channels;
    if (p->output.ldc != channels || (p->output.residual && p->output.ldr != channels)) return 1;
    size_t fit = larger(lanes / channels, 1); /* in one vector */
    /* A vector of inputs has to hold those of the whole group, and the gaps between them. */
    if (g->across.stride > 1) return smaller(fit, (lanes - inputs) / inputs / (size_t)g->across.stride + 1);
    /* A group that fills whole vectors is best, if the image pays for repeating the filter that often. */
    size_t filling = lanes / greatest_common_divisor(channels, lanes);
    bool pays = g->output.width >= filling && g->output.width * g->output.height >= 16 * filling;
    return pays && channels < 3 * lanes ? filling : fit;
}

static size_t filter_step_of(const struct depthwise_plan *plan, size_t group) {
    return larger(group * plan->channels, plan->lanes);
}

/* Whether the kernel cannot read the filter and the bias where they lie. */
static bool repeats_filter(const struct depthwise_plan *plan, size_t group) {
    return filter_step_of(plan, group) > plan->channels;
}

static uint64_t patch_size(const struct geometry *g, size_t rows, size_t columns) {
    return (uint64_t)smaller(span_of(&g->down, rows), g->input.height) * span_of(&g->across, columns) *
           g->input.channels;
}

static bool fits(const struct depthwise_plan *plan, size_t group) {
    const struct geometry *g = &plan->problem->geometry;
    uint64_t filter = (uint64_t)(g->down.taps * g->across.taps) * filter_step_of(plan, group);
    return (!repeats_filter(plan, group) || filter <= FILTER_ROOM) && patch_size(g, 1, group) <= PATCH_ROOM;
}

void halfk_plan_groups(struct depthwise_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    if (g->input.height == 0 || g->input.width == 0) return;
    size_t group = smaller(best_group(plan), g->output.width);
    while (group > 0 && !fits(plan, group)) group /= 2;
    if (group == 0) return;

    /* A patch should be several windows wide and tall, or else most inputs are copied more than once. */
    size_t room = smaller(larger(USUAL_PATCH, 8 * (size_t)patch_size(g, 1, group)), PATCH_ROOM);
    size_t rows = smaller(g->output.height, USUAL_ROWS);
    while (patch_size(g, rows, group) > room / 2 && rows > 1) rows /= 2;
    size_t span = room / (smaller(span_of(&g->down, rows), g->input.height) * g->input.channels);
    plan->group = group;
    plan->patch_rows = rows;
    plan->patch_columns = outputs_within(&g->across, span) / group * group;
}

/* ---- Copying ---- */

/* Fills `total` bytes with copies of the source's `bytes`. */
static void repeat(void *destination, size_t total, const void *source, size_t bytes) {
    memcpy(destination, source, bytes);
    for (size_t done = bytes; done < total; done *= 2)
        memcpy((char *)destination + done, destination, smaller(done, total - done));
}

static void repeat_filter(const struct depthwise_plan *plan, struct depthwise_view *view,
                          struct copies *copies) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t step = filter_step_of(plan, plan->group), half = sizeof(halfk_f16);
    for (size_t tap = 0; tap < (size_t)(g->down.taps * g->across.taps); tap++)
        repeat(copies->filter + tap * step, step * half, view->filter + tap * plan->channels,
               plan->channels * half);
    view->filter = copies->filter;
    view->across.filter_step = step;
    view->down.filter_step = step * (size_t)g->across.taps;
    if (!view->output.bias) return;
    size_t size = size_of(view->output.bias_type);
    repeat(copies->bias, step * size, view->output.bias, plan->channels * size);
    view->output.bias = copies->bias;
}

/* Copies the inputs of some outputs, and returns a view in which the first of those is the first of all. */
static struct depthwise_view copy_patch(const struct depthwise_plan *plan, const struct depthwise_view *image,
                                        struct range rows, struct range columns, halfk_f16 *patch) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t channels = g->input.channels, half = sizeof(halfk_f16),
                 span = span_of(&g->across, columns.count);
    const struct range ys = positions_under(&g->down, rows), xs = positions_under(&g->across, columns);
    const size_t before =
        xs.count ? (size_t)((ptrdiff_t)xs.first - window_start(&g->across, columns.first)) : 0;
    const size_t row_step = span * channels, copied = xs.count * channels;
    const size_t run = image->across.input_step == channels ? copied : channels; /* that lies side by side */

    halfk_f16 *zeros = patch; /* from here to the next copy */
    for (size_t y = 0; y < ys.count; y++) {
        const halfk_f16 *source =
            image->input + (ys.first + y) * image->down.input_step + xs.first * image->across.input_step;
        halfk_f16 *row = patch + y * row_step + before * channels;
        memset(zeros, 0, (size_t)(row - zeros) * half);
        for (size_t done = 0; done < copied; done += run, source += image->across.input_step)
            memcpy(row + done, source, run * half);
        zeros = row + copied;
    }
    memset(zeros, 0, (size_t)(patch + ys.count * row_step + SLACK - zeros) * half);

    struct depthwise_view view = *image;
    view.input = patch;
    view.input_channels = row_step + SLACK;
    view.output = epilogue_from(image->output, rows.first * g->output.width + columns.first, 0);
    view.down.window.size = (ptrdiff_t)ys.count;
    view.down.window.pad_before = (ptrdiff_t)ys.first - window_start(&g->down, rows.first);
    view.down.input_step = row_step;
    view.across.window.pad_before = 0;
    view.across.window.stride *= (ptrdiff_t)plan->group;
    view.across.input_step = channels;
    view.across.pixel_step = plan->group;
    return view;
}

/* ---- Running ---- */

/* Some groups of the patch, each cut to its first `pixels`. */
static void convolve_part(const struct depthwise_plan *plan, struct depthwise_view *view, size_t rows,
                          struct range groups, size_t pixels) {
    const struct axis *across = &plan->problem->geometry.across;
    if (groups.count == 0 || pixels == 0) return;
    /* A tile may read for outputs past its last, which must not take it out of the patch. */
    view->across.window.size = (ptrdiff_t)span_of(across, (end_of(groups) - 1) * plan->group + 1);
    halfk_convolve_view(plan, view, &(struct region){0, {0, rows}, groups, {0, pixels * plan->channels}});
}

void halfk_convolve_groups(const struct depthwise_plan *plan, const struct region *region, void *scratch) {
    struct copies *copies = scratch;
    struct depthwise_view image = halfk_view_of_image(plan, region->image);
    if (repeats_filter(plan, plan->group)) repeat_filter(plan, &image, copies);
    for (size_t y = region->rows.first; y < end_of(region->rows); y += plan->patch_rows) {
        for (size_t x = region->columns.first; x < end_of(region->columns); x += plan->patch_columns) {
            struct range rows = part_from(region->rows, y, plan->patch_rows);
            struct range columns = part_from(region->columns, x, plan->patch_columns);
            struct depthwise_view view = copy_patch(plan, &image, rows, columns, copies->patch);
            size_t groups = columns.count / plan->group;
            convolve_part(plan, &view, rows.count, (struct range){0, groups}, plan->group);
            convolve_part(plan, &view, rows.count, (struct range){groups, 1}, columns.count % plan->group);
        }
    }
}
