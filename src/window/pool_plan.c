/* Chooses a method of pooling by a small model of cost. Its constants are about cycles, and were fitted to
 * timings. */
#include "pool_plan.h"

#include <math.h>

enum {
    USUAL_PARTIAL_BYTES = 16 << 10, /* they stay in L1 */
    BAND_INPUTS = 64 << 10,         /* the edges of a band find its inputs still in L2 */
    BAND_ROWS = 4,                  /* that a kernel takes at once */
    BAND_COLUMNS = 20,
    TINY_CYCLES = 120 /* they take no longer than weighing the methods */
};

static float plain_cycles(const struct pool_plan *plan, float input_cost) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t vectors =
        g->output.height * g->output.width * divide_up(g->input.channels, plan->kernels->lanes);
    return plan->kernels->plain ? as_float(vectors) * (1.45f * input_cost * as_float(taps_of(g)) + 9.5f)
                                : INFINITY;
}

static float scan_cycles(const struct pool_plan *plan, float input_cost) {
    const struct geometry *g = &plan->problem->geometry;
    if (!plan->kernels->scan || g->across.dilation > 1 || g->across.taps <= 2 * g->across.stride ||
        taps_of(g) > POOL_RUN)
        return INFINITY;
    const float slices = as_float(divide_up(g->input.channels, 4 * plan->kernels->lanes));
    const float vectors = g->input.channels > plan->kernels->lanes ? 4 : 1,
                taps = (float)g->down.taps * as_float(g->input.width);
    return as_float(g->output.height) * slices *
           (2.1f * input_cost * taps * vectors + 26 * as_float(g->output.width));
}

/* About the outputs whose windows reach into the padding. Each is a block of its own. */
static float edges_of(const struct axis *axis, size_t outputs) {
    const size_t padding = (size_t)(axis->pad_before + axis->pad_after);
    return as_float(
        smaller(outputs, axis->stride == 1 ? padding : (uint32_t)padding / (uint32_t)axis->stride));
}

struct block_cycles {
    float one_pass, two_passes;
};

static struct block_cycles block_cycles(const struct pool_plan *plan, float input_cost) {
    const struct geometry *g = &plan->problem->geometry;
    const float height = as_float(g->output.height), rows = (float)g->down.taps,
                columns = (float)g->across.taps;
    const float edge_rows = edges_of(&g->down, g->output.height),
                edges = edges_of(&g->across, g->output.width);
    const float inside = as_float(g->output.width) - edges, blocks = (edge_rows + 1) * (edges + 1);
    const float share = as_float(g->input.channels) / as_float(plan->kernels->lanes),
                whole = as_float(divide_up(g->input.channels, plan->kernels->lanes));
    const bool lie_side_by_side = g->across.stride == 1 && inside * share >= 1;
    const float vectors = height * (inside * (lie_side_by_side ? share : whole) + edges * whole);
    /* A vector that is taken alone waits for each of its own additions. */
    const float waits = height - edge_rows < 4 && whole < 4 ? 1.4f * height * edges * whole : 0;
    const float partials = height * as_float(g->input.width) * share,
                row_of_taps = (vectors + waits) * columns;
    return (struct block_cycles){input_cost * rows * row_of_taps + 2.6f * vectors + 60 * blocks,
                                 (1.45f * input_cost * rows + 2) * partials + 0.85f * row_of_taps +
                                     2.6f * vectors + 70 * blocks};
}

static bool suits_three_wide(const struct pool_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    const bool is_square =
        g->down.taps == 3 && g->down.stride == g->across.stride && g->output.height > BAND_ROWS + 1;
    return plan->kernels->three_wide && g->across.taps == 3 && g->across.stride <= (is_square ? 2 : 1) &&
           g->across.dilation == 1 && g->down.taps <= POOL_RUN &&
           g->input.channels >= (is_square ? 2 : 4) * plan->kernels->lanes;
}

/* A short band of floats stays in L1 until the next vectors of channels have read their part of its lines. */
static void plan_bands(struct pool_plan *plan) {
    plan->rows = round_up_to_power(plan->rows, BAND_ROWS);
    if (plan->problem->input_type == HALFK_F32 && plan->problem->geometry.down.taps > 1)
        plan->columns = BAND_COLUMNS;
}

/* Leaves the plan as it is if a window's partial results do not fit in the scratch memory. */
static void plan_two_passes(struct pool_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t size = size_of(plan->kernels->partial_type);
    const size_t usual = USUAL_PARTIAL_BYTES / size, most = (WINDOW_SCRATCH - POOL_SLACK) / size;
    const size_t window = span_of(&g->across, 1), whole_row = span_of(&g->across, g->output.width);
    /* Neighbouring parts of a row overlap by a window, so each should be several windows wide. */
    size_t span = smaller(whole_row, 8 * window);
    size_t channels = smaller(g->input.channels, larger(usual / span / FEWEST_CHANNELS, 1) * FEWEST_CHANNELS);
    size_t step = partial_step(plan, channels);
    span = smaller(smaller(larger(span, usual / step), whole_row), most / step);
    if (span < window) return;
    plan->method = TWO_PASSES;
    plan->rows = larger(usual / (span * step), 1);
    plan->columns = outputs_within(&g->across, span);
    plan->channels = channels;
}

void halfk_plan_pooling(struct pool_plan *plan, const struct pool_problem *problem,
                        const struct pool_kernels *kernels) {
    const struct geometry *g = &problem->geometry;
    const float input_cost = kernels->input_cost(problem);
    *plan = (struct pool_plan){problem,
                               &kernels->passes[problem->input_type][problem->output_type],
                               PLAIN,
                               g->output.height,
                               g->output.width,
                               g->input.channels,
                               0};
    plan->cycles = plain_cycles(plan, input_cost);
    if (plan->cycles <= TINY_CYCLES) return;
    if (halfk_suits_global_pooling(problem, plan->kernels)) {
        plan->method = GLOBAL;
        return;
    }
    const struct block_cycles blocks = block_cycles(plan, input_cost);
    const float scan = scan_cycles(plan, input_cost),
                in_blocks = blocks.one_pass < blocks.two_passes ? blocks.one_pass : blocks.two_passes;
    if (plan->cycles < in_blocks && plan->cycles < scan) return;
    plan->cycles = scan < in_blocks ? scan : in_blocks;
    if (scan < in_blocks && !suits_three_wide(plan)) {
        plan->method = SCAN;
        return;
    }
    plan->method = suits_three_wide(plan) ? THREE_WIDE : ONE_PASS;
    if (g->input.height * g->input.width * g->input.channels > BAND_INPUTS)
        plan->rows = larger(BAND_INPUTS / (g->input.width * g->input.channels) / (size_t)g->down.stride, 1);
    const bool is_long = g->down.taps > 1 && g->across.taps > 1 && taps_of(g) > POOL_RUN;
    if (plan->method == THREE_WIDE)
        plan_bands(plan);
    else if (blocks.two_passes < blocks.one_pass || is_long)
        plan_two_passes(plan);
}
