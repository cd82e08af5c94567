#include "winograd_schedule.h"

#include "runtime/scheduler.h"

enum {
    LEAST_STRIP = 64, /* output channels */
    LEAST_BLOCK = 30,
    LEAST_PIXELS_TO_SKIP_FRAMES = 144,
    MOST_BLOCK = 96,           /* tiles */
    MOST_BLOCK_BYTES = 3 << 19 /* and a spill may take as much again */
};

static struct tile_axis tile_axis_of(const struct axis *axis, size_t outputs, size_t tile_size) {
    size_t phases = axis->taps > 1 ? (size_t)axis->dilation : 1;
    return (struct tile_axis){phases, divide_up(divide_up(outputs, phases), tile_size)};
}

struct sharing {
    size_t blocks, column_parts;
    bool shares_transform;
};

/* In cycles, until the last task ends. */
static double time_of(const struct winograd_schedule *s, struct sharing way) {
    const double cycles_to_transform = 0.5;
    const halfk_conv *conv = s->call->conv;
    const struct gemm_method *method = conv->winograd.method;
    const size_t tiles = divide_up(s->tiles, way.blocks),
                 transformed = way.shares_transform ? divide_up(tiles, way.column_parts) : tiles,
                 columns = even_part(conv->outputs, method->column_step, way.column_parts, 0).count;
    const double for_each_value =
        (double)transformed * cycles_to_transform + cycles_for_value_of_k(method, tiles, columns);
    const size_t turns = divide_up(way.blocks * conv->groups * way.column_parts, s->tasks);
    return (double)(turns * conv->winograd.positions * conv->inputs) * for_each_value +
           (way.shares_transform ? CYCLES_FOR_A_JOB : 0);
}

/* Tries each count of column parts, with enough blocks to give every task the same number of pieces. Only a
 * pool that joins its tasks lets them share the transform. */
static void share_evenly(struct winograd_schedule *s, bool can_join) {
    const halfk_conv *conv = s->call->conv;
    const size_t least_blocks = s->blocks,
                 steps = divide_up(conv->outputs, conv->winograd.method->column_step);
    double least_time = time_of(s, (struct sharing){least_blocks, 1, false});
    for (size_t parts = 1; parts <= smaller(steps, s->tasks); parts++) {
        const size_t in_block = parts * conv->groups,
                     blocks = smaller(round_up(least_blocks * in_block, s->tasks) / in_block, s->tiles);
        for (int shares = 0;
             shares <= (can_join && parts >= LEAST_TO_SHARE && blocks * conv->groups <= s->tasks); shares++) {
            const double time = time_of(s, (struct sharing){blocks, parts, shares});
            if (time >= least_time) continue;
            least_time = time;
            s->blocks = blocks;
            s->column_parts = parts;
            s->shares_transform = shares;
            s->tile_step = 1;
        }
    }
}

/* A block should fit the second cache, but have enough tiles to pay for reading the weights. */
static void cut_blocks(struct winograd_schedule *s) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    size_t tile_bytes = p->positions * (p->segments * s->a_stride + s->sums_stride * sizeof(float));
    size_t most = larger(conv->target.tuning->l2_bytes * 8 / 16 / tile_bytes, LEAST_BLOCK);
    most = smaller(most, smaller(MOST_BLOCK, MOST_BLOCK_BYTES / tile_bytes));
    ASSUME(most > 0); /* since the inputs are limited */
    s->tile_step =
        s->image_tiles > 0 && s->image_tiles <= most ? s->image_tiles : smaller(p->method->row_step, most);
    s->blocks = divide_up(s->tiles, most / s->tile_step * s->tile_step);
    s->column_parts = 1;
}

/* An odd number of cache lines, so that the same place in each position has a cache set of its own. */
static size_t staggered(size_t bytes) { return (divide_up(bytes, CACHE_LINE) | 1) * CACHE_LINE; }

static void lay_out_scratch(struct winograd_schedule *s) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    ASSUME(s->blocks > 0);
    size_t bytes = 0, tiles = even_part(s->tiles, s->tile_step, s->blocks, 0).count;
    size_t tile_pixels = p->transforms->height * p->transforms->width;
    s->segment_bytes = tiles * s->a_stride;
    s->position_bytes = staggered(p->segments * s->segment_bytes);
    s->position_floats = staggered(tiles * s->sums_stride * sizeof(float)) / sizeof(float);
    s->patch_stride = staggered(p->segments * p->depth * sizeof(float)) / sizeof(float);
    s->segment_offsets = reserve(&bytes, p->segments * sizeof(size_t));
    s->zeros = reserve(&bytes, conv->inputs * sizeof(float));
    s->patch = reserve(&bytes, p->positions * s->patch_stride * sizeof(float));
    s->pixels = reserve(&bytes, FINISHED_TILES * tile_pixels * s->sums_stride * sizeof(float));
    s->workspace =
        reserve(&bytes, halfk_segments_workspace(p->method, conv->target.tuning, p->segments, p->depth));
    s->sums = reserve(&bytes, p->positions * s->position_floats * sizeof(float));
    size_t packed_bytes = p->positions * s->position_bytes + p->method->spare_rows * s->a_stride;
    s->spill = gemm_spill(p->method, packed_bytes);
    s->task_bytes = bytes;
    s->block_bytes = round_up(packed_bytes + s->spill, CACHE_LINE);
}

struct winograd_schedule halfk_schedule_winograd(const struct conv_call *call,
                                                 const halfk_threadpool *threads) {
    const halfk_conv *conv = call->conv;
    const struct winograd_plan *p = &conv->winograd;
    const struct geometry *g = &call->geometry;
    struct winograd_schedule s = {.call = call,
                                  .down = tile_axis_of(&g->down, g->output.height, p->transforms->height),
                                  .across = tile_axis_of(&g->across, g->output.width, p->transforms->width),
                                  .a_stride = gemm_a_stride(p->method, p->depth),
                                  .strip_columns = round_up(LEAST_STRIP, p->method->strip_columns)};
    s.sums_stride = round_up(smaller(conv->outputs, s.strip_columns), SUMS_STEP);
    s.tiles = g->output.batch * s.down.phases * s.down.tiles * s.across.phases * s.across.tiles;
    if (conv->channels % p->depth == 0 && skips_frames(call, LEAST_PIXELS_TO_SKIP_FRAMES))
        s.image_tiles = s.tiles / g->output.batch;
    s.tasks = halfk_tasks_for(threads, direct_products(call) / 2 / (double)p->method->products_in_cycle);
    cut_blocks(&s);
    if (s.tasks > 1 && s.blocks * conv->groups < 8 * s.tasks) share_evenly(&s, threads->parallel_for != NULL);
    lay_out_scratch(&s);
    return s;
}
