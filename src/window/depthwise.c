/* Plans a depthwise convolution, and runs it. */
#include "depthwise_plan.h"

enum {
    TILE_OUTPUTS = 14, /* about as many as a kernel takes at once */
    NARROW_LANES = 8
};

static const struct depthwise_kernels *choose_kernels(const struct depthwise_problem *p, size_t channels) {
    const struct geometry *g = &p->geometry;
    struct target target = p->target;
    if (p->precision == HALFK_FAST && p->multiplier == 1 && g->down.taps * g->across.taps <= HALF_RUN) {
        const struct depthwise_kernels *halves = select_kernel(target, halfk_half_depthwise_choices);
        if (halves && channels >= halves->lanes) return halves;
    }
    /* A stride leaves gaps between a group's inputs, so here narrow vectors hold as much as wide ones. */
    if (channels > NARROW_LANES / 2 && channels <= NARROW_LANES && p->multiplier == 1 && g->across.stride > 1)
        target.features &= ~(feature_set)FEATURE_AVX512;
    return select_kernel(target, halfk_depthwise_choices);
}

/* Whether too many lanes would be idle, or a vector would reach past a pixel. */
static bool has_few_channels(const struct depthwise_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    if (g->input.channels < plan->lanes) return true;
    return g->across.stride == 1 && 3 * plan->channels < 2 * round_up_to_power(plan->channels, plan->lanes);
}

/* About the cycles for one tap of a vector of outputs, if tiles run along this axis. Where neighbours share
 * few inputs, the conversions take longer than the multiplications. */
static float tap_cycles(struct axis axis, size_t outputs) {
    const float conversion_cycles = 1.5f;
    size_t common =
        axis.dilation == 1 ? 1 : greatest_common_divisor((size_t)axis.stride, (size_t)axis.dilation);
    float taps = (float)axis.taps, stride = (float)axis.stride / (float)common;
    float tile = (float)smaller(divide_up(outputs * common, (size_t)axis.dilation), TILE_OUTPUTS);
    float inputs = (tile - 1) * (stride < taps ? stride : taps) + taps;
    float cycles = conversion_cycles * (inputs + taps) / (tile * taps);
    return cycles > 1 ? cycles : 1;
}

/* Rows of memory are easier to prefetch, so tiles run down the image only for a clear gain. */
static bool is_better_down(const struct depthwise_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    if ((uint64_t)g->input.width * plan->problem->input_ld > UINT32_MAX)
        return false; /* offsets could wrap */
    size_t group = larger(plan->group, 1);
    struct axis across = g->across;
    across.stride *= (ptrdiff_t)group;
    return 1.2f * tap_cycles(g->down, g->output.height) <
           tap_cycles(across, divide_up(g->output.width, group));
}

static void convolve_region(const void *context, const struct region *region, void *scratch) {
    const struct depthwise_plan *plan = context;
    if (plan->group) {
        halfk_convolve_groups(plan, region, scratch);
        return;
    }
    struct depthwise_view view = halfk_view_of_image(plan, region->image);
    halfk_convolve_view(plan, &view, region);
}

halfk_status halfk_run_depthwise(const char *call, const struct depthwise_problem *problem,
                                 const halfk_threadpool *threads) {
    const struct geometry *g = &problem->geometry;
    size_t channels = g->input.channels * problem->multiplier;
    const struct depthwise_kernels *kernels = choose_kernels(problem, channels);
    struct depthwise_plan plan = {problem, channels, kernels->lanes, .kernel = kernels->tiled};
    if (has_few_channels(&plan)) halfk_plan_groups(&plan);
    if (!plan.group && g->input.channels < plan.lanes) plan.kernel = kernels->plain;
    plan.runs_down = is_better_down(&plan);

    const double cycles_for_a_tap = 1.0 / 16;
    double outputs = (double)(g->output.batch * g->output.height * g->output.width * channels);
    double taps = (double)g->down.taps * (double)g->across.taps + 2; /* an output costs about two */
    struct window_job job = {.output = g->output,
                             .column_step = larger(plan.group, 1) * TILE_OUTPUTS,
                             .cycles = outputs * taps * cycles_for_a_tap,
                             .scratch_bytes = plan.group ? WINDOW_SCRATCH : 0,
                             .run = convolve_region,
                             .context = &plan};
    job.output.channels = plan.group ? 1 : channels; /* a group's channels cannot be cut */
    return halfk_run_regions(call, &job, threads);
}
