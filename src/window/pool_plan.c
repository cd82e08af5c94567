/* Chooses a method of pooling by a small model of cost. Its constants are about cycles, and were fitted to
 * timings. */
#include "pool_plan.h"

#include <math.h>

enum {
    USUAL_PARTIAL_BYTES = 12 << 10, /* they stay in L1 */
    BAND_INPUTS = 64 << 10,         /* the edges of a band find its inputs still in L2 */
    TINY_CYCLES = 60,               /* they take no longer than weighing the methods */
    BLOCK_CYCLES = 110,
    TWO_PASS_CYCLES = 250
};

/* About the outputs whose windows reach into the padding. */
static float edges_of(const struct axis *axis, size_t outputs) {
    const float edges = (float)(axis->pad_before + axis->pad_after) / (float)axis->stride;
    return edges < as_float(outputs) ? edges : as_float(outputs);
}

/* Of a pass over one row, whose vectors each take these taps. */
static float row_cycles(float vectors, float taps) { return (vectors + 0.7f) * (taps + 3); }

/* The vectors in a row of these outputs, for a kernel with these lanes. */
static float vectors_across(const struct pool_plan *plan, float outputs, size_t lanes) {
    const struct geometry *g = &plan->problem->geometry;
    if (g->across.stride == 1) return outputs * as_float(g->input.channels) / as_float(lanes);
    return plan->joined > 1 ? outputs / as_float(plan->joined)
                            : outputs * as_float(divide_up(g->input.channels, lanes));
}

/* The rows of taps that an output takes, on average. */
static float rows_taken(const struct axis *down, size_t taps_across) {
    const float taps = (float)(down->taps < down->size ? down->taps : down->size);
    return pools_in_pairs(down, taps_across) ? 0.5f * (taps + (float)down->stride) : taps;
}

static float one_pass_cycles(const struct pool_plan *plan, size_t lanes, float tap) {
    const struct geometry *g = &plan->problem->geometry;
    const float edges = edges_of(&g->across, g->output.width);
    const float taps = tap * rows_taken(&g->down, (size_t)g->across.taps) * (float)g->across.taps;
    const float row = row_cycles(vectors_across(plan, as_float(g->output.width) - edges, lanes), taps) +
                      edges * as_float(divide_up(g->input.channels, lanes)) * (1.1f * taps + 5);
    return BLOCK_CYCLES * (edges + 1) * (edges_of(&g->down, g->output.height) + 1) +
           as_float(g->output.height) * row;
}

/* It also chooses the second pass. */
static float two_pass_cycles(struct pool_plan *plan, size_t first_lanes, float tap) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t taps = (size_t)g->across.taps, channels = g->input.channels,
                 vectors = divide_up(channels, plan->kernels->lanes);
    const float width = as_float(g->output.width);
    const float direct = row_cycles(vectors_across(plan, width, plan->lanes),
                                    (channels % plan->lanes ? 1 : 0.7f) * as_float(taps));
    const float scanning =
        width * as_float(vectors) * (2 * (float)g->across.stride + (vectors < 4 ? 7.0f : 5.0f));
    const float down = row_cycles(as_float(g->input.width * channels) / as_float(first_lanes),
                                  tap * rows_taken(&g->down, 1));
    const bool can_scan =
        g->across.dilation == 1 && taps <= POOL_RUN && g->across.taps > 2 * g->across.stride;
    plan->scans_in_place = can_scan && g->down.taps == 1 && g->down.pad_before + g->down.pad_after == 0 &&
                           channels >= plan->kernels->lanes && scanning < down + direct;
    plan->scans = plan->scans_in_place || (can_scan && scanning < direct);
    if (plan->scans_in_place) return TWO_PASS_CYCLES + as_float(g->output.height) * scanning;
    const float across = plan->scans ? scanning : direct;
    return TWO_PASS_CYCLES + BLOCK_CYCLES * edges_of(&g->down, g->output.height) +
           as_float(g->output.height) * (down + across);
}

/* Fails if a window's partial results do not fit in the scratch memory. */
static bool size_two_passes(struct pool_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t size = size_of(partial_type(plan->problem, plan->kernels));
    const size_t window = span_of(&g->across, 1), whole_row = span_of(&g->across, g->output.width);
    const size_t fewest_rows = smaller(g->output.height, 2), slab = 4 * plan->lanes;
    const size_t fitting = 2 * USUAL_PARTIAL_BYTES / (smaller(6 * window, whole_row) * fewest_rows * size);
    const size_t channels = plan->channels <= larger(fitting, slab) ? plan->channels
                                                                    : larger(fitting / slab, 1) * slab,
                 pixel = channels * size;
    /* Neighbouring parts of a row overlap by a window, so each should be several windows wide. */
    const size_t most = (WINDOW_SCRATCH / (fewest_rows + 1) - 4 * POOL_SLACK * size) / pixel;
    const size_t span =
        smaller(smaller(larger(6 * window, USUAL_PARTIAL_BYTES / (fewest_rows * pixel)), whole_row), most);
    if (span < window) return false;
    const size_t row = partial_row(span * channels) * size;
    plan->rows = smaller(larger(USUAL_PARTIAL_BYTES / row / 2 * 2, fewest_rows), g->output.height);
    plan->columns = outputs_within(&g->across, span);
    plan->channels = channels;
    plan->scratch_bytes = (plan->rows + 1) * row + POOL_SLACK * size;
    return true;
}

/* Strips are whole scans. Those of deep pixels are short, so that memory is read nearly in order. */
static void size_scans_in_place(struct pool_plan *plan) {
    const struct geometry *g = &plan->problem->geometry;
    const size_t stride = (size_t)g->across.stride, length = scan_length((size_t)g->across.taps, stride);
    const size_t columns =
        USUAL_PARTIAL_BYTES / size_of(plan->problem->input_type) / g->input.channels / stride;
    plan->columns = (columns / length + 1) * length;
    plan->scratch_bytes = (plan->columns + POOL_SLACK) * sizeof(float);
}

static bool can_slide(const struct pool_problem *p, const struct pool_kernels *kernels) {
    const struct axis *down = &p->geometry.down, *across = &p->geometry.across;
    return down->taps == 3 && across->taps == 3 && down->stride == across->stride && down->stride <= 2 &&
           down->dilation == 1 && across->dilation == 1 && p->input_type == p->output_type &&
           kernels->sliding[p->input_type] &&
           p->geometry.input.channels >= kernels->sliding_channels[p->input_type];
}

void halfk_plan_pooling(struct pool_plan *plan, const struct pool_problem *p,
                        const struct pool_kernels *kernels) {
    const struct geometry *g = &p->geometry;
    *plan = (struct pool_plan){p,
                               kernels,
                               .joined = 1,
                               .rows = g->output.height,
                               .columns = g->output.width,
                               .channels = g->input.channels};
    plan->cycles =
        as_float(g->output.height * g->output.width * taps_of(g)) * (1 + as_float(g->input.channels) / 16);
    if (plan->cycles <= TINY_CYCLES) return;
    plan->joined = g->across.stride == 1 ? 1
                                         : pixels_in_a_vector((size_t)g->across.stride * g->input.channels,
                                                              g->input.channels, kernels->lanes);
    plan->slides = can_slide(p, kernels);
    const float tap = kernels->tap_cycles(p);
    plan->lanes = plan->joined > 1 ? kernels->lanes : pass_lanes(kernels, p->input_type, p->output_type);
    plan->cycles = one_pass_cycles(plan, plan->lanes, tap);
    if (plan->cycles <= TWO_PASS_CYCLES) return;
    const float two_passes =
        plan->slides
            ? INFINITY
            : two_pass_cycles(plan, pass_lanes(kernels, p->input_type, partial_type(p, kernels)), tap);
    plan->scans_in_place &= two_passes < plan->cycles;
    if (plan->scans_in_place) {
        size_scans_in_place(plan);
        plan->cycles = two_passes;
    } else if (two_passes < plan->cycles && size_two_passes(plan)) {
        plan->has_two_passes = true;
        plan->cycles = two_passes;
    } else if (g->input.height * g->input.width * g->input.channels > BAND_INPUTS)
        plan->rows = round_up_to_power(
            BAND_INPUTS / (g->input.width * g->input.channels) / (size_t)g->down.stride + 1, 4);
}
