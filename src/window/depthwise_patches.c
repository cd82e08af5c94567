/* Depthwise convolution of an image whose layout does not suit the kernels. A patch of the input is copied
 * into one that does, and the results are copied out of another. There are two such layouts.
 *
 * With too few channels to fill a vector, a group of neighbouring pixels passes for one pixel of more
 * channels, once the filter is repeated to match. The patch holds the padding as zeros, since a group's tap
 * may lie partly in it. At a stride, the pixels between a group's outputs are computed too, and thrown away.
 *
 * Pixels whose size is a large power of two share a few cache sets, and push each other out before the next
 * vector has read its part of their lines. A patch then takes only a slab of their channels. */
#include "depthwise_plan.h"

#include <string.h>

/* In elements. */
enum {
    FILTER_ROOM = 32 << 10,
    INPUT_ROOM = 48 << 10,
    OUTPUT_ROOM = 20 << 10,
    USUAL_ROOM = 12 << 10, /* for the input and the output together, so that they stay in L1 */
    SLACK = 32,            /* the widest vector */
    SLAB = 64,
    WIDEST_SLAB = SLAB + REGION_CHANNELS,
    WIDEST_GROUP = 1024
};

/* Each has the type of what it copies. */
struct copies {
    float filter[FILTER_ROOM];
    float bias[WIDEST_GROUP];
    float input[INPUT_ROOM + 3 * SLACK];
    float results[OUTPUT_ROOM + SLACK];  /* as the kernel writes them */
    float gathered[OUTPUT_ROOM + SLACK]; /* the same without gaps */
};

_Static_assert(sizeof(struct copies) <= PATCH_SCRATCH, "the copies fit in a task's scratch");

/* The channels that the kernel sees in a group of pixels with `channels` each. */
static size_t width_of(const struct depthwise_plan *plan, size_t group, size_t channels) {
    return larger(((group - 1) * (size_t)plan->problem->geometry.across.stride + 1) * channels, plan->lanes);
}

/* Otherwise the kernel reads the filter and writes the output where they lie. */
static bool copies_output(const struct depthwise_plan *plan) {
    return plan->has_slabs || width_of(plan, plan->group, plan->channels) > plan->channels;
}

/* ---- Planning ---- */

struct patch_size {
    uint64_t input, output;
};

static struct patch_size size_of_patch(const struct depthwise_plan *plan, size_t rows, size_t groups) {
    const struct geometry *g = &plan->problem->geometry;
    uint64_t input_rows = smaller(span_of(&g->down, rows), g->input.height);
    size_t width = plan->has_slabs ? WIDEST_SLAB : width_of(plan, plan->group, plan->channels);
    return (struct patch_size){input_rows * span_of(&g->across, groups * plan->group) *
                                   (plan->has_slabs ? WIDEST_SLAB : g->input.channels),
                               copies_output(plan) ? (uint64_t)rows * groups * width : 0};
}

bool halfk_plan_patches(struct depthwise_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    if (g->input.height == 0 || g->input.width == 0) return false;
    if (copies_output(plan) &&
        (uint64_t)(g->down.taps * g->across.taps) * size_of_patch(plan, 1, 1).output > FILTER_ROOM)
        return false;
    size_t rows = smaller(g->output.height, 8 * TILE_OUTPUTS);
    size_t groups = smaller(divide_up(g->output.width, plan->group), USUAL_ROOM);
    /* A patch should be several windows wide, or else most inputs are copied more than once. */
    const size_t fewest_groups =
        larger(TILE_OUTPUTS, 4 * span_of(&g->across, 1) / (size_t)g->across.stride / plan->group);
    for (;;) {
        struct patch_size size = size_of_patch(plan, rows, groups);
        bool can_shrink = rows > TILE_OUTPUTS || groups > fewest_groups; /* at little cost */
        bool fits = size.input <= INPUT_ROOM && size.output <= OUTPUT_ROOM;
        if ((size.input + size.output) * size_of(plan->problem->input_type) <= 2 * USUAL_ROOM ||
            (fits && !can_shrink))
            break;
        if (rows * groups == 1) return false;
        if (rows > TILE_OUTPUTS)
            rows = round_up(rows / 2, TILE_OUTPUTS);
        else if (groups >= rows)
            groups = (groups + 1) / 2;
        else
            rows = (rows + 1) / 2;
    }
    plan->patch_rows = rows;
    plan->patch_columns = groups * plan->group;
    return true;
}

/* ---- Copying ---- */

/* Runs of elements, each `step` after the last. */
struct runs {
    size_t count, length, destination_step, source_step;
};

static void copy_runs(halfk_type type, void *destination, const void *source, struct runs runs) {
    const size_t bytes = runs.length * size_of(type);
    if (runs.destination_step == runs.length && runs.source_step == runs.length) {
        memcpy(destination, source, runs.count * bytes);
        return;
    }
    for (size_t i = 0; i < runs.count; i++) {
        void *to = output_at(destination, type, i * runs.destination_step);
        const void *from = element_at(source, type, i * runs.source_step);
        if (bytes == SLAB * sizeof(halfk_f16)) /* a constant size is copied without a call */
            memcpy(to, from, SLAB * sizeof(halfk_f16));
        else
            memcpy(to, from, bytes);
    }
}

/* Fills `total` bytes with copies of the source's `bytes`. */
static void repeat(void *destination, size_t total, const void *source, size_t bytes) {
    memcpy(destination, source, bytes);
    for (size_t done = bytes; done < total; done *= 2)
        memcpy((char *)destination + done, destination, smaller(done, total - done));
}

static void copy_filter(const struct depthwise_plan *plan, struct range channels, struct copies *copies) {
    const struct depthwise_problem *p = plan->problem;
    const size_t width = width_of(plan, plan->group, channels.count), size = size_of(p->output.bias_type);
    for (size_t tap = 0; tap < (size_t)(p->geometry.down.taps * p->geometry.across.taps); tap++)
        repeat(output_at(copies->filter, p->filter_type, tap * width), width * size_of(p->filter_type),
               element_at(p->filter, p->filter_type, tap * plan->channels + channels.first),
               channels.count * size_of(p->filter_type));
    if (p->output.bias)
        repeat(copies->bias, width * size, element_at(p->output.bias, p->output.bias_type, channels.first),
               channels.count * size);
}

/* Makes the view's output 0 the axis's `first`, and its position 0 the axis's `origin`. */
static void shift_axis(struct axis *axis, size_t first, ptrdiff_t origin, size_t size) {
    axis->pad_before = origin - window_start(axis, first);
    axis->size = (ptrdiff_t)size;
}

/* Whether the patch needs only that a vector, loaded from its last pixel, should end inside the input. */
static bool can_read_in_place(const struct depthwise_plan *plan, size_t image, struct range ys,
                              struct range xs) {
    const struct depthwise_problem *p = plan->problem;
    const halfk_shape shape = p->geometry.input;
    size_t later_pixels = ((shape.batch - image) * shape.height - end_of(ys) + 1) * shape.width - end_of(xs);
    return plan->group == 1 && !plan->has_slabs && p->input_ld == shape.channels &&
           later_pixels * shape.channels >= plan->lanes;
}

/* Points a view of the whole image at the inputs of the patch. */
static void take_input(const struct depthwise_plan *plan, const struct region *patch,
                       struct depthwise_view *view, void *copy) {
    const halfk_type type = plan->problem->input_type;
    const size_t size = size_of(type);
    const struct geometry *g = &plan->problem->geometry;
    const size_t channels = plan->has_slabs ? patch->channels.count : g->input.channels;
    const size_t group = plan->group, groups = divide_up(patch->columns.count, group);
    const struct range ys = positions_under(&g->down, patch->rows),
                       xs = positions_under(&g->across, patch->columns);
    const void *source = element_at(view->input, type,
                                    ys.first * view->down.input_step + xs.first * view->across.input_step +
                                        patch->channels.first);
    /* A group of one leaves the padding to the kernel. */
    const ptrdiff_t origin = group > 1 ? window_start(&g->across, patch->columns.first) : (ptrdiff_t)xs.first;
    shift_axis(&view->down.window, patch->rows.first, (ptrdiff_t)ys.first, ys.count);
    shift_axis(&view->across.window, patch->columns.first, origin,
               group > 1 ? span_of(&g->across, (groups - 1) * group + 1) : xs.count);
    view->across.window.stride *= (ptrdiff_t)group;
    view->input_channels = larger(channels, WIDEST_GROUP); /* as many as a vector may want */
    view->input = source;
    if (can_read_in_place(plan, patch->image, ys, xs)) return;

    const size_t row_step = (group > 1 ? span_of(&g->across, groups * group) : xs.count) * channels;
    const size_t before = xs.count ? (size_t)((ptrdiff_t)xs.first - origin) * channels : 0;
    const size_t between = row_step - xs.count * channels; /* one row's pixels and the next's */
    const size_t stride = (size_t)g->down.stride, extent = span_of(&g->down, 1);
    const struct runs pixels = {xs.count, channels, channels, view->across.input_step};
    memset(copy, 0, before * size);
    for (size_t y = 0; y < ys.count; y++) {
        if (stride > extent && (y + (size_t)view->down.window.pad_before) % stride >= extent) continue;
        char *row = output_at(copy, type, y * row_step + before), *end = row + xs.count * channels * size;
        copy_runs(type, row, element_at(source, type, y * view->down.input_step), pixels);
        /* The padding after this row, and before the next. The usual size is set without a call. */
        if (between * size <= SLACK * sizeof(halfk_f16) && stride <= extent) {
            memset(end, 0, 2 * SLACK * sizeof(halfk_f16));
            continue;
        }
        memset(row - before * size, 0, before * size);
        memset(end, 0, (between - before + SLACK) * size);
    }
    view->input = copy;
    view->down.input_step = row_step;
    view->across.input_step = channels;
}

/* Closes the gaps between the kernel's results, in pieces of a constant size that overrun. */
INLINE void gather(const struct depthwise_plan *plan, size_t groups, struct copies *copies,
                   const size_t bytes) {
    const size_t stride = (size_t)plan->problem->geometry.across.stride, channels = plan->channels;
    const size_t width = width_of(plan, plan->group, channels), pieces = stride > 1 ? plan->group : 1;
    const size_t length = stride > 1 ? channels : plan->group * channels;
    const halfk_type type = plan->problem->output.c_type;
    char *next = (char *)copies->gathered;
    for (size_t i = 0; i < groups; i++)
        for (size_t piece = 0; piece < pieces; piece++, next += length * size_of(type))
            memcpy(next, element_at(copies->results, type, i * width + piece * stride * channels), bytes);
}

static void copy_output(const struct depthwise_plan *plan, const struct region *patch,
                        const struct epilogue *output, struct copies *copies) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t channels = patch->channels.count, groups = divide_up(patch->columns.count, plan->group);
    const size_t row_step = groups * plan->group * channels, columns = patch->columns.count;
    const bool has_gaps = width_of(plan, plan->group, channels) > plan->group * channels;
    const halfk_type type = output->c_type;
    if (has_gaps && type == HALFK_F16 && channels <= SLACK / 4 && g->across.stride > 1)
        gather(plan, patch->rows.count * groups, copies, SLACK / 4 * sizeof(halfk_f16));
    else if (has_gaps && type == HALFK_F16)
        gather(plan, patch->rows.count * groups, copies, SLACK / 2 * sizeof(halfk_f16));
    else if (has_gaps)
        gather(plan, patch->rows.count * groups, copies, SLACK / 2 * sizeof(float));
    const void *source = has_gaps ? copies->gathered : copies->results;
    const size_t output_row = g->output.width * output->ldc;
    if (output->ldc == channels) {
        copy_runs(type, output->c, source,
                  (struct runs){patch->rows.count, columns * channels, output_row, row_step});
        return;
    }
    for (size_t y = 0; y < patch->rows.count; y++)
        copy_runs(type, output_at(output->c, type, y * output_row), element_at(source, type, y * row_step),
                  (struct runs){columns, channels, output->ldc, channels});
}

/* Puts the residual where the kernel's results will replace it. */
static void copy_residual(const struct depthwise_plan *plan, const struct region *patch,
                          const struct epilogue *output, void *results) {
    const halfk_type type = output->residual_type;
    const size_t size = size_of(type);
    const struct geometry *g = &plan->problem->geometry;
    const size_t channels = patch->channels.count, width = width_of(plan, plan->group, channels);
    memset(results, 0, patch->rows.count * divide_up(patch->columns.count, plan->group) * width * size);
    for (size_t y = 0; y < patch->rows.count; y++)
        for (size_t x = 0; x < patch->columns.count;
             x += plan->group, results = output_at(results, type, width))
            copy_runs(type, results,
                      element_at(output->residual, type, (y * g->output.width + x) * output->ldr),
                      (struct runs){smaller(plan->group, patch->columns.count - x), channels,
                                    (size_t)g->across.stride * channels, output->ldr});
}

/* ---- Running ---- */

static void convolve_patch(const struct depthwise_plan *plan, const struct region *patch,
                           struct copies *copies) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t width = width_of(plan, plan->group, patch->channels.count);
    const struct region all = {
        0, {0, patch->rows.count}, {0, divide_up(patch->columns.count, plan->group)}, {0, width}};
    struct depthwise_view view = halfk_view_of_image(plan, patch->image, NULL);
    const struct epilogue output = epilogue_from(
        view.output, patch->rows.first * g->output.width + patch->columns.first, patch->channels.first);
    take_input(plan, patch, &view, copies->input);
    view.output = output;
    if (!copies_output(plan)) {
        halfk_convolve_view(plan, &view, &all);
        return;
    }
    view.filter = copies->filter;
    view.across.filter_step = width;
    view.down.filter_step = width * (size_t)g->across.taps;
    view.down.pixel_step = all.columns.count;
    view.output.c = copies->results;
    view.output.ldc = view.output.ldr = width;
    if (output.bias) view.output.bias = copies->bias;
    if (output.residual) {
        copy_residual(plan, patch, &output, copies->results);
        view.output.residual = copies->results;
    }
    halfk_convolve_view(plan, &view, &all);
    copy_output(plan, patch, &output, copies);
}

void halfk_convolve_patches(const struct depthwise_plan *plan, const struct region *region, void *scratch) {
    const struct range channels = plan->has_slabs ? region->channels : (struct range){0, plan->channels};
    struct region patch = {.image = region->image};
    for (size_t c = channels.first; c < end_of(channels); c += patch.channels.count) {
        size_t left = end_of(channels) - c;
        patch.channels = (struct range){c, plan->has_slabs && left >= WIDEST_SLAB ? SLAB : left};
        if (copies_output(plan)) copy_filter(plan, patch.channels, scratch);
        for (size_t y = region->rows.first; y < end_of(region->rows); y += plan->patch_rows) {
            patch.rows = part_from(region->rows, y, plan->patch_rows);
            for (size_t x = region->columns.first; x < end_of(region->columns); x += plan->patch_columns) {
                patch.columns = part_from(region->columns, x, plan->patch_columns);
                convolve_patch(plan, &patch, scratch);
            }
        }
    }
}
