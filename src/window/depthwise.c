/* Plans a depthwise convolution, and runs it. The plan chooses a kernel, the direction in which that shares
 * inputs, and whether the image goes through copies. */
#include "depthwise_plan.h"

enum {
    /* L1 runs out of ways when the taps, times the power of two in a pixel's channels, reach this. */
    CROWDED_TAPS = 4096
};

/* ---- Kernels ---- */

/* The kernels that sum in fp16, or NULL if those may not or cannot run. */
static const struct depthwise_kernels *half_kernels(const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    bool has_halves =
        p->input_type == HALFK_F16 && p->filter_type == HALFK_F16 && p->output.c_type == HALFK_F16;
    if (p->precision != HALFK_FAST || !has_halves || p->multiplier > 1 ||
        g->down.taps * g->across.taps > HALF_RUN)
        return NULL;
    const struct depthwise_kernels *kernels = select_kernel(p->target, halfk_half_depthwise_choices);
    return kernels && g->input.channels >= kernels->lanes ? kernels : NULL;
}

static bool suits_5x5_slide(const struct axis *axis) {
    return axis->taps == 5 && undilated_stride(axis) <= 2;
}

/* The sliding band for a window of 5x5, or NULL if that is not the best. */
static const struct depthwise_kernels *kernels_for_5x5(const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    if (!suits_5x5_slide(&g->down) || !suits_5x5_slide(&g->across) || p->multiplier > 1 ||
        undilated_stride(&g->down) != undilated_stride(&g->across))
        return NULL;
    const struct kernel_choice *choice = choose_kernel(p->target, halfk_depthwise_5x5_choices);
    if (!choice) return NULL;
    const struct depthwise_kernels *kernels = choice->kernel;
    /* A band of so few rows would be mostly thrown away. */
    bool pays = p->target.tuning->costly_conversions && undilated_outputs(&g->down, g->output.height) >= 3;
    return g->input.channels >= kernels->lanes && is_chosen(p->target, choice, pays) ? kernels : NULL;
}

static const struct depthwise_kernels *usual_kernels(const struct depthwise_problem *p, size_t channels) {
    const struct geometry *g = &p->geometry;
    struct target target = p->target;
    /* Narrow vectors need no copies for pixels that just fill them, and hold as many of those that a stride
     * keeps apart. */
    bool are_apart =
        g->across.stride > 1 && (target.tuning->narrow_conversions || 2 * channels > NARROW_LANES + 2);
    if (g->input.channels == NARROW_LANES ? p->multiplier == 1 : channels < NARROW_LANES && are_apart)
        target = with_narrow_vectors(target);
    return select_kernel(target, halfk_depthwise_choices);
}

/* ---- The tiles' direction, and groups of pixels ---- */

/* About the cycles for one tap of a vector of outputs, if tiles run along this axis. Where neighbours share
 * few inputs, the conversions take longer than the multiplications. */
static float tap_cycles(struct axis axis, size_t outputs) {
    const float conversion_cycles = 1.5f, piece_cycles = 6;
    float taps = (float)axis.taps, stride = (float)undilated_stride(&axis);
    float tile = (float)smaller(undilated_outputs(&axis, outputs), TILE_OUTPUTS);
    float pieces = stride < taps ? stride : taps, inputs = (tile - 1) * pieces + taps;
    float cycles = (conversion_cycles * (inputs + taps) + piece_cycles * pieces) / (tile * taps);
    return cycles > 1 ? cycles : 1;
}

struct direction {
    bool is_down;
    float tap_cycles;
};

/* Rows of memory are easier to prefetch, so tiles run down the image only for a clear gain. */
static struct direction best_direction(const struct depthwise_problem *p, size_t group) {
    const struct geometry *g = &p->geometry;
    struct axis grouped = g->across;
    grouped.stride *= (ptrdiff_t)group;
    float across = tap_cycles(grouped, divide_up(g->output.width, group));
    float down = tap_cycles(g->down, g->output.height);
    bool offsets_could_wrap = (uint64_t)g->input.width * p->input_ld > UINT32_MAX;
    return 1.2f * down < across && !offsets_could_wrap ? (struct direction){true, down}
                                                       : (struct direction){false, across};
}

/* For a whole row of outputs, with its share of repeating the filter. */
static float group_cycles(const struct depthwise_plan *plan, size_t group) {
    const struct geometry *g = &plan->problem->geometry;
    const float repeat_cycles = 12;
    size_t vectors = divide_up(group * plan->channels, plan->lanes);
    return (float)vectors *
           ((float)divide_up(g->output.width, group) * best_direction(plan->problem, group).tap_cycles +
            repeat_cycles / (float)g->output.height);
}

/* The pixels that fit in one vector; or, at a stride of 1, those that fill a whole number of vectors. */
static size_t best_group(const struct depthwise_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t channels = plan->channels, lanes = plan->lanes, stride = (size_t)g->across.stride;
    size_t fitting =
        channels < lanes ? smaller((lanes - channels) / channels / stride + 1, g->output.width) : 1;
    size_t filling = lanes / greatest_common_divisor(channels, lanes);
    if (stride > 1 || filling == fitting) return fitting;
    /* A gain has to pay for the copies too, unless those are needed anyway. */
    float margin = g->input.channels < lanes ? 1 : 1.5f;
    return margin * group_cycles(plan, filling) < group_cycles(plan, fitting) ? filling : fitting;
}

/* ---- The plan ---- */

static bool is_crowded(const struct depthwise_plan *plan) {
    const struct depthwise_problem *p = plan->problem;
    uint64_t taps = (uint64_t)(p->geometry.down.taps * p->geometry.across.taps);
    /* At a stride, or in a small image, few outputs share the cost of a copy. */
    bool copy_is_shared =
        p->geometry.across.stride == 1 && p->geometry.output.height * p->geometry.output.width >= 100;
    if (p->target.tuning->cheap_l1_misses && !copy_is_shared) return false;
    size_t power_of_two = smaller(p->input_ld & -p->input_ld, CROWDED_TAPS / 2);
    return plan->lanes <= NARROW_LANES && p->multiplier == 1 && plan->channels >= 4 * REGION_CHANNELS &&
           power_of_two * taps >= CROWDED_TAPS;
}

/* Sends the convolution through copies, if its channels are too few or crowd the cache. */
static void plan_copies(struct depthwise_plan *plan, depthwise_kernel *plain) {
    const bool fills_a_vector = plan->problem->geometry.input.channels >= plan->lanes;
    if (plan->channels < 2 * plan->lanes && plan->channels != plan->lanes) plan->group = best_group(plan);
    plan->has_slabs = is_crowded(plan);
    if ((plan->group == 1 && !plan->has_slabs && fills_a_vector) || halfk_plan_patches(plan)) return;
    /* The window is too large to copy in that form. */
    plan->group = 1;
    plan->has_slabs = false;
    if (!fills_a_vector && !halfk_plan_patches(plan)) plan->kernel = plain;
}

static struct depthwise_plan plan_of(const struct depthwise_problem *p) {
    struct depthwise_plan plan = {p, p->geometry.input.channels * p->multiplier, .group = 1};
    const struct depthwise_kernels *kernels = half_kernels(p);
    const struct depthwise_kernels *sliding = kernels ? NULL : kernels_for_5x5(p);
    if (sliding) {
        plan.lanes = sliding->lanes;
        plan.kernel = sliding->convolve;
        return plan;
    }
    if (!kernels && halfk_plan_ring(&plan)) return plan;
    if (!kernels) kernels = usual_kernels(p, plan.channels);
    plan.lanes = kernels->lanes;
    plan.kernel = kernels->convolve;
    plan_copies(&plan, kernels->plain);
    plan.runs_down = best_direction(p, plan.group).is_down;
    return plan;
}

static void convolve_region(const void *context, const struct region *region, void *scratch) {
    const struct depthwise_plan *plan = context;
    if (plan->patch_rows) {
        halfk_convolve_patches(plan, region, scratch);
        return;
    }
    struct depthwise_view view = halfk_view_of_image(plan, region->image, scratch);
    halfk_convolve_view(plan, &view, region);
}

halfk_status halfk_run_depthwise(const char *call, const struct depthwise_problem *problem,
                                 const halfk_threadpool *threads) {
    const struct geometry *g = &problem->geometry;
    const struct depthwise_plan plan = plan_of(problem);
    const double cycles_for_a_tap = 1.0 / 16;
    double outputs = (double)(g->output.batch * g->output.height * g->output.width * plan.channels);
    double taps = (double)g->down.taps * (double)g->across.taps + 2; /* an output costs about two */
    struct window_job job = {.output = g->output,
                             .column_step = plan.group * TILE_OUTPUTS,
                             .cycles = outputs * taps * cycles_for_a_tap,
                             .scratch_bytes = plan.patch_rows ? PATCH_SCRATCH : plan.ring_bytes,
                             .run = convolve_region,
                             .context = &plan};
    /* The channels of a group of pixels cannot be cut apart. */
    job.output.channels = plan.patch_rows && !plan.has_slabs ? 1 : plan.channels;
    return halfk_run_regions(call, &job, threads);
}
