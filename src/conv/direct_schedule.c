#include "direct_schedule.h"

#include "runtime/scheduler.h"

#include <math.h>

static struct window_tables reserve_tables(size_t *bytes, size_t pixels, size_t steps) {
    const size_t starts = reserve(bytes, pixels * sizeof(uint32_t));
    return (struct window_tables){starts, reserve(bytes, steps * sizeof(struct window_load))};
}

static size_t lay_out_scratch(struct direct_schedule *s) {
    const halfk_conv *conv = s->bands.call->conv;
    const struct direct_plan *p = &conv->direct;
    const size_t pixels = box_size(box_at(&s->bands.cut, 0)) + p->floats.kernels->pixels,
                 values = most_band_values(&s->bands);
    size_t bytes = 0;
    s->band = reserve(&bytes, values * sizeof(float));
    s->places = reserve(&bytes, pixels * sizeof(size_t));
    s->floats = reserve_tables(&bytes, pixels, p->segments * p->floats.segment_steps);
    s->sums_stride = round_up_to_power(smaller(conv->outputs - s->clamped, BLOCK_COLUMNS), PANEL);
    s->sums = reserve(&bytes, s->clamped == conv->outputs
                                  ? 0
                                  : smaller(pixels, MOST_DIRECT_PIXELS) * s->sums_stride * sizeof(float));
    if (!s->tries_integers) return bytes;
    s->segment_vectors =
        divide_up(p->integers.segment_steps * words_in_step(&p->integers), p->integers.kernels->lanes);
    s->integers = reserve_tables(&bytes, pixels, p->segments * p->integers.segment_steps);
    s->vectors = reserve(&bytes, p->segments * s->segment_vectors * sizeof(struct window_load));
    s->segment_starts = reserve(&bytes, p->segments * sizeof(uint32_t));
    s->chunks = reserve(&bytes, (values / CHUNK + 2 * PANEL) * sizeof(uint32_t));
    return bytes;
}

/* Without masks, a ragged strip is left to the epilogue. */
static size_t clamped_columns(const struct conv_call *call) {
    const struct direct_kernels *kernels = call->conv->direct.floats.kernels;
    const halfk_activation_kind kind = call->output.activation.kind;
    const size_t outputs = call->conv->outputs;
    if (call->output.residual) return 0;
    if (kind != HALFK_IDENTITY && kind != HALFK_RELU && kind != HALFK_CLIP) return 0;
    return kernels->has_masks || outputs % kernels->lanes == 0
               ? outputs
               : outputs - outputs % (DIRECT_VECTORS * kernels->lanes);
}

/* Only floats skip the lines in the padding, which may be most of them. */
static bool tries_integers(const struct conv_call *call) {
    const struct axis *down = &call->geometry.down;
    const struct direct_plan *p = &call->conv->direct;
    return p->integers.kernels && !p->has_extreme_weights &&
           3 * (down->pad_before + down->pad_after) <= 4 * down->size;
}

/* A block goes down each strip, whose weights then stay in the first cache. If they all do, long rows of
 * outputs are better written from end to end. */
static size_t block_pixels(const halfk_conv *conv) {
    const struct direct_plan *p = &conv->direct;
    const bool goes_across =
        conv->outputs > 2 * BLOCK_COLUMNS && strips_bytes(p, usual_layout(p), conv->outputs) <= 24 << 10;
    return goes_across ? p->floats.kernels->pixels : MOST_DIRECT_PIXELS;
}

static size_t best_pixel_parts(const struct direct_schedule *s, size_t bands, size_t tasks) {
    const struct direct_plan *p = &s->bands.call->conv->direct;
    const struct box largest = box_at(&s->bands.cut, 0);
    const size_t steps = divide_up(box_size(largest), p->floats.kernels->pixels);
    size_t best = 1;
    double least_time = INFINITY;
    for (size_t parts = 1; parts <= smaller(steps, tasks); parts++) {
        const double time = (double)divide_up(bands * parts, tasks) *
                            halfk_time_of_band(&s->bands, largest.lines.count,
                                               divide_up(steps, parts) * p->floats.kernels->pixels);
        if (time < least_time) least_time = time, best = parts;
    }
    return best;
}

struct direct_schedule halfk_schedule_direct(const struct conv_call *call, const halfk_threadpool *threads) {
    const halfk_conv *conv = call->conv;
    struct direct_schedule s = {.bands = halfk_cut_direct_bands(call),
                                .weights = direct_weights_of(conv),
                                .clamped = clamped_columns(call),
                                .finish = select_finish(conv->target),
                                .unbiased = call->output,
                                .tries_integers = tries_integers(call),
                                .tasks = halfk_tasks_for(threads, direct_products(call) / 32),
                                .block_pixels = block_pixels(conv)};
    const size_t bands = box_count(&s.bands.cut) * conv->groups;
    s.unbiased.bias = NULL;
    s.pixel_parts = s.tasks > 1 && bands < 8 * s.tasks ? best_pixel_parts(&s, bands, s.tasks) : 1;
    s.tiles = bands * s.pixel_parts;
    s.scratch_bytes = lay_out_scratch(&s);
    return s;
}
