/* Decides whether a depthwise convolution goes through the ring kernel, which converts each input once into
 * scratch memory, and sizes the ring. */
#include "depthwise_plan.h"

enum {
    USUAL_RING_BYTES = 20 << 10, /* it stays in L1 */
    TINY_PRODUCTS = 1200,        /* for each channel: they take no longer than setting up a patch */
    FEW_COLUMNS = 4,
    FULL_TILE = 12 /* outputs, which are enough to pay for a line's overheads */
};

/* One direction, as the kernel sees it: without dilation. */
struct direction {
    size_t taps, stride, outputs;
};

static struct direction direction_of(const struct axis *axis, size_t outputs) {
    return (struct direction){(size_t)axis->taps, undilated_stride(axis), undilated_outputs(axis, outputs)};
}

/* The most windows that read one input. */
static size_t readers_of(struct direction d) { return divide_up(d.taps, d.stride); }

/* Whether the tiles would convert each input so often that the ring's extra pass costs less. The ring takes
 * one vector of channels through many rows before the next, which is slow for wide pixels that come from
 * beyond L2. */
static bool saves_conversions(const struct depthwise_problem *p, struct direction along,
                              struct direction across) {
    const halfk_shape image = p->geometry.input;
    const size_t pixel_bytes = image.channels * size_of(p->input_type);
    bool is_large = smaller(readers_of(along), readers_of(across)) >= 4 || readers_of(along) >= 24;
    bool streams_well = pixel_bytes <= CACHE_LINE || readers_of(along) * readers_of(across) > 32 ||
                        image.height * image.width * pixel_bytes <= p->target.tuning->l2_bytes / 2;
    return is_large && streams_well && along.outputs >= FULL_TILE;
}

static bool ring_pays(const struct depthwise_plan *plan, size_t lanes, struct direction along,
                      struct direction across) {
    const struct depthwise_problem *p = plan->problem;
    const struct geometry *g = &p->geometry;
    const bool conversions_are_costly = p->target.tuning->costly_conversions && p->input_type == HALFK_F16;
    if (plan->channels >= lanes) return conversions_are_costly && saves_conversions(p, along, across);
    /* With few channels the ring leaves lanes idle, but needs none of the patches' copies. Only AVX-512 loads
     * and stores part of a vector at full speed. */
    if (lanes <= NARROW_LANES) return false;
    double products = (double)(g->output.height * g->output.width) * (double)(along.taps * across.taps);
    bool is_dilated = g->down.dilation > 1 || g->across.dilation > 1;
    bool needs_patches = p->multiplier > 1 || plan->channels != NARROW_LANES;
    if (needs_patches && !is_dilated && (products <= TINY_PRODUCTS || g->output.width <= FEW_COLUMNS))
        return true;
    bool is_one_to_a_vector = plan->channels * ((size_t)g->across.stride + 1) > lanes;
    return conversions_are_costly && ((plan->channels > NARROW_LANES && along.taps > along.stride) ||
                                      (is_one_to_a_vector && saves_conversions(p, along, across)));
}

bool halfk_plan_ring(struct depthwise_plan *plan) {
    const struct depthwise_problem *p = plan->problem;
    const struct kernel_choice *choice = choose_kernel(p->target, halfk_ring_depthwise_choices);
    if (!choice) return false;
    const struct depthwise_kernels *kernels = choice->kernel;
    const struct direction rows = direction_of(&p->geometry.down, p->geometry.output.height);
    const struct direction columns = direction_of(&p->geometry.across, p->geometry.output.width);
    const bool runs_down = columns.outputs < FULL_TILE && rows.outputs > columns.outputs;
    const struct direction along = runs_down ? rows : columns, across = runs_down ? columns : rows;
    if (smaller(along.stride, along.taps) > RING_PHASES ||
        !is_chosen(p->target, choice, ring_pays(plan, kernels->lanes, along, across)))
        return false;

    const size_t vector_bytes = kernels->lanes * sizeof(float);
    size_t strip = smaller(along.outputs, LONGEST_STRIP);
    if (ring_vectors(along.taps, along.stride, across.taps, strip) * vector_bytes > USUAL_RING_BYTES)
        strip = smaller(strip, LONGEST_STRIP / 2);
    const uint64_t bytes = ring_vectors(along.taps, along.stride, across.taps, strip) * vector_bytes;
    if (bytes > WINDOW_SCRATCH) return false;
    plan->lanes = kernels->lanes;
    plan->kernel = kernels->convolve;
    plan->runs_down = runs_down;
    plan->strip = strip;
    plan->ring_bytes = (size_t)bytes;
    return true;
}
