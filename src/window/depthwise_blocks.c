/* Turns a region of a depthwise convolution into the kernel's blocks, which know of neither dilation nor
 * multipliers. */
#include "depthwise_plan.h"

enum {
    LISTED_CHANNELS = 1024, /* the most that a block with sources has */
    MOST_LANES = 16         /* a whole vector of sources is loaded, even for fewer channels */
};

struct depthwise_view halfk_view_of_image(const struct depthwise_plan *plan, size_t image, void *ring) {
    const struct depthwise_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    size_t row_step = g->input.width * p->input_ld;
    bool has_input = g->input.height > 0 && g->input.width > 0; /* or else it may be NULL, and is not read */
    return (struct depthwise_view){
        .down = {g->down, row_step, (size_t)g->across.taps * plan->channels, g->output.width},
        .across = {g->across, p->input_ld, plan->channels, 1},
        .input =
            has_input ? element_at(p->input, p->input_type, image * g->input.height * row_step) : p->filter,
        .filter = p->filter,
        .input_channels = g->input.channels,
        .output = epilogue_from(p->output, image * g->output.height * g->output.width, 0),
        .ring = ring};
}

/* Every `period`-th of the outputs. It moves the block's input to their position 0. */
static struct block_axis undilated(const struct view_axis *view, struct range outputs, size_t period,
                                   struct depthwise_block *block) {
    const struct axis *window = &view->window;
    struct block_axis axis = {window_start(window, outputs.first),
                              (size_t)window->size,
                              (size_t)window->taps,
                              (size_t)window->stride,
                              outputs.count,
                              view->input_step,
                              view->filter_step,
                              view->pixel_step};
    const ptrdiff_t dilation = window->dilation;
    if (dilation == 1) return axis;
    size_t origin = (size_t)((axis.start % dilation + dilation) % dilation);
    axis.start = (axis.start - (ptrdiff_t)origin) / dilation;
    axis.size = origin < axis.size ? divide_up(axis.size - origin, (size_t)dilation) : 0;
    axis.stride = undilated_stride(window);
    axis.outputs = divide_up(outputs.count, period);
    axis.input_step *= (size_t)dilation;
    axis.pixel_step *= period;
    if (axis.size > 0) block->input = element_at(block->input, block->input_type, origin * view->input_step);
    return axis;
}

/* `block` has all but its axes and its output. */
static void convolve_channels(const struct depthwise_plan *plan, const struct depthwise_view *view,
                              const struct region *region, struct depthwise_block *block, size_t channel) {
    const size_t row_period = period_of(&view->down.window), column_period = period_of(&view->across.window);
    const void *input = block->input;
    struct block_axis *down = plan->runs_down ? &block->along : &block->across;
    struct block_axis *across = plan->runs_down ? &block->across : &block->along;
    for (size_t y = 0; y < smaller(row_period, region->rows.count); y++) {
        for (size_t x = 0; x < smaller(column_period, region->columns.count); x++) {
            struct range rows = {region->rows.first + y, region->rows.count - y};
            struct range columns = {region->columns.first + x, region->columns.count - x};
            size_t pixel = rows.first * view->down.pixel_step + columns.first * view->across.pixel_step;
            block->input = input;
            *down = undilated(&view->down, rows, row_period, block);
            *across = undilated(&view->across, columns, column_period, block);
            block->output = epilogue_from(view->output, pixel, channel);
            plan->kernel(block);
        }
    }
}

/* Lists the input channel of each output channel, counted from `base`. */
static void list_sources(int32_t *sources, struct range channels, size_t multiplier, size_t base) {
    size_t source = channels.first / multiplier - base, repeats = channels.first % multiplier;
    for (size_t i = 0; i < channels.count; i++) {
        sources[i] = (int32_t)source;
        if (++repeats == multiplier) repeats = 0, source++;
    }
    for (size_t i = channels.count; i < MOST_LANES; i++) sources[i] = 0;
}

void halfk_convolve_view(const struct depthwise_plan *plan, const struct depthwise_view *view,
                         const struct region *region) {
    const size_t multiplier = plan->problem->multiplier;
    const bool has_sources = multiplier > 1;
    int32_t sources[LISTED_CHANNELS];
    struct range channels = {region->channels.first, 0};
    for (; channels.first < end_of(region->channels); channels.first += channels.count) {
        size_t base = channels.first;
        channels.count = end_of(region->channels) - channels.first;
        if (has_sources) {
            /* Half, so that what is left fills a vector. */
            if (channels.count > LISTED_CHANNELS) channels.count = LISTED_CHANNELS / 2;
            base =
                smaller(channels.first / multiplier, larger(view->input_channels, plan->lanes) - plan->lanes);
            list_sources(sources, channels, multiplier, base);
        }
        struct depthwise_block block;
        block.input_type = plan->problem->input_type;
        block.filter_type = plan->problem->filter_type;
        block.input = element_at(view->input, block.input_type, base);
        block.filter = element_at(view->filter, block.filter_type, channels.first);
        block.channels = channels.count;
        block.input_channels = view->input_channels - base;
        block.sources = has_sources ? sources : NULL;
        block.strip = plan->strip;
        block.ring = view->ring;
        convolve_channels(plan, view, region, &block, channels.first);
    }
}
