/* Depthwise convolution one output at a time. It takes any problem, and has nothing to set up. */
#include "depthwise_block.h"

enum { PIXELS_AT_ONCE = 32 };

/* Up to a vector of output channels, and the input channels that they read. */
struct channels {
    size_t first, count, first_input, inputs;
    vint sources;
    vfloat bias;
};

INLINE vfloat sum_of(const struct depthwise_problem *p, const struct channels *c, size_t image, size_t y,
                     size_t x) {
    const struct geometry *g = &p->geometry;
    const ptrdiff_t start_y = window_start(&g->down, y), start_x = window_start(&g->across, x);
    const struct range rows = unpadded(&g->down, start_y, (size_t)g->down.taps, (size_t)g->down.dilation);
    const struct range columns =
        unpadded(&g->across, start_x, (size_t)g->across.taps, (size_t)g->across.dilation);
    vfloat sum = c->bias;
    ROLLED for (size_t row = rows.first; row < end_of(rows); row++) {
        const size_t first_pixel =
            (image * g->input.height + (size_t)start_y + row * (size_t)g->down.dilation) * g->input.width +
            (size_t)start_x;
        ROLLED for (size_t column = columns.first; column < end_of(columns); column++) {
            const size_t pixel = first_pixel + column * (size_t)g->across.dilation,
                         tap = row * (size_t)g->across.taps + column;
            vfloat inputs = load_rounded(p->input_type, p->rounds_input, p->input,
                                         pixel * p->input_ld + c->first_input, c->inputs);
            vfloat weights =
                load_weights(p->filter_type, p->filter, tap * output_channels(p) + c->first, c->count);
            sum = multiply_add(permute(inputs, c->sources), weights, sum);
        }
    }
    return sum;
}

static void convolve(const struct depthwise_problem *p, const struct depthwise_plan *plan,
                     const struct region *region, void *scratch) {
    NOTE_RUN(plain_depthwise);
    const struct geometry *g = &p->geometry;
    vfloat sums[PIXELS_AT_ONCE];
    (void)plan, (void)scratch;
    for (size_t channel = region->channels.first; channel < end_of(region->channels); channel += LANES) {
        const size_t source = channel / p->multiplier,
                     count = smaller(end_of(region->channels) - channel, LANES);
        const struct channels channels = {
            channel,
            count,
            source,
            g->input.channels - source,
            sources_from(channel % p->multiplier, p->multiplier),
            p->output.bias ? load_weights(p->output.bias_type, p->output.bias, channel, count) : splat(0)};
        for (size_t y = region->rows.first; y < end_of(region->rows); y++) {
            const size_t row = (region->image * g->output.height + y) * g->output.width;
            for (size_t x = region->columns.first; x < end_of(region->columns); x += PIXELS_AT_ONCE) {
                const size_t pixels = part_from(region->columns, x, PIXELS_AT_ONCE).count;
                ROLLED for (size_t i = 0; i < pixels; i++) sums[i] =
                    sum_of(p, &channels, region->image, y, x + i);
                KERNEL(finish_totals)(
                    &p->output, &(struct totals){
                                    (float *)sums, LANES, row + x, {pixels, 1}, {1, 0}, {channel, count}, 0});
            }
        }
    }
}

static bool improve(const struct depthwise_problem *p, struct depthwise_plan *plan) {
    const struct geometry *g = &p->geometry;
    const float vectors = as_float(g->output.height * g->output.width * vectors_in(output_channels(p)));
    const float tap = PLAIN_LOOPS ? 40 : 8;
    return take_if_faster(plan,
                          (struct depthwise_plan){.cycles = 50 + vectors * (tap * as_float(taps_of(g)) + 30),
                                                  .column_step = 1});
}

const struct depthwise_kernel KERNEL(plain_depthwise) = {improve, convolve};
