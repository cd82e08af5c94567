/* Runs Winograd's convolution. A task transforms a block of tiles, and then, for each strip of output
 * channels, multiplies at every position and transforms the sums back.
 *
 * A dilated window reads only the pixels of one phase, so each phase is an image of its own. */
#include "padding.h"
#include "runtime/scheduler.h"
#include "winograd_filter.h"

#include <string.h>

enum {
    LEAST_STRIP = 64, /* output channels */
    LEAST_BLOCK = 30,
    MOST_BLOCK = 96,            /* tiles */
    MOST_BLOCK_BYTES = 3 << 19, /* and a spill may take as much again */
    FINISHED_TILES = 8          /* at a time, so that their pixels stay in the first cache */
};

struct tile_axis {
    size_t phases, tiles; /* in each phase */
};

struct schedule {
    const struct conv_call *call;
    struct tile_axis down, across;
    size_t tiles, blocks, tile_step, column_parts, strip_columns;
    size_t a_stride, segment_bytes, position_bytes, spill; /* packed, a block is [position][segment][tile] */
    size_t sums_stride, position_floats, patch_stride;
    size_t segment_offsets, zeros, patch, pixels, workspace, sums, packed; /* in the scratch */
};

/* Tiles that lie side by side in one phase. (y, x) is the first one's first output. */
struct tile_line {
    size_t image, y, x, count;
};

static struct tile_line tiles_from(const struct schedule *s, size_t tile, size_t most) {
    const struct winograd_transforms *size = s->call->conv->winograd.transforms;
    size_t column = tile % s->across.tiles, rest = tile / s->across.tiles;
    size_t x = column * size->width * s->across.phases + rest % s->across.phases;
    rest /= s->across.phases;
    size_t lines = s->down.tiles * s->down.phases, line = rest % lines;
    size_t y = line / s->down.phases * size->height * s->down.phases + line % s->down.phases;
    return (struct tile_line){rest / lines, y, x, smaller(most, s->across.tiles - column)};
}

/* ---- The input ---- */

/* The lines of input under a tile_line's patches, with NULL for one in the padding. */
static void point_at_lines(const struct conv_call *call, struct tile_line tiles, size_t frame_tap,
                           size_t group, const void **lines) {
    const struct geometry *g = &call->geometry;
    const size_t frame = frame_under(call, tiles.image, frame_tap);
    ptrdiff_t y = window_start(&g->down, tiles.y);
    for (size_t i = 0; i < patch_size(call->conv->winograd.transforms->height); i++, y += g->down.dilation)
        lines[i] = frame != NO_FRAME && is_inside(&g->down, y) && g->across.size > 0
                       ? input_at(call, frame, y, 0, group * call->conv->channels)
                       : NULL;
}

static void point_at_patch(const struct conv_call *call, const void *const *lines, size_t first_output,
                           const void *zeros, const void **patch) {
    const struct winograd_transforms *tile = call->conv->winograd.transforms;
    const struct axis across = call->geometry.across;
    const size_t height = patch_size(tile->height), width = patch_size(tile->width),
                 stride = call->input_ld * size_of(call->input_type);
    ptrdiff_t x = window_start(&across, first_output);
    for (size_t column = 0; column < width; column++, x += across.dilation)
        for (size_t i = 0; i < height; i++)
            patch[i * width + column] =
                lines[i] && is_inside(&across, x) ? (const char *)lines[i] + (size_t)x * stride : zeros;
}

/* Returns the spill, if there are spikes; or else 0. */
static size_t pack_block(const struct schedule *s, struct range block, size_t group, char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    float *positions = (void *)(scratch + s->patch);
    const float *lifts = lifts_from(conv, group, 0);
    struct a_rows rows = {.type = HALFK_F32, .ld = s->patch_stride, .rows = p->positions, .depth = p->depth};
    struct packed_rows packed = {.stride = s->position_bytes, .spill = s->spill, .is_wary = true};
    for (size_t done = 0; done < block.count;) {
        struct tile_line line = tiles_from(s, block.first + done, block.count - done);
        const void *lines[LONGEST_PATCH], *patch[MOST_POSITIONS];
        for (size_t i = 0; i < line.count; i++, done++, line.x += p->transforms->width * s->across.phases) {
            for (size_t tap = 0; tap < conv->frames.taps; tap++) {
                if (i == 0 || conv->frames.taps > 1) point_at_lines(s->call, line, tap, group, lines);
                point_at_patch(s->call, lines, line.x, scratch + s->zeros, patch);
                p->transforms->from_patch(patch, s->call->input_type, conv->channels,
                                          positions + tap * conv->channels, s->patch_stride);
            }
            for (size_t segment = 0; segment < p->segments; segment++) {
                rows.data = positions + segment * p->depth;
                rows.lifts = lifts ? lifts + segment * p->depth : NULL;
                packed.data = scratch + s->packed + segment * s->segment_bytes + done * s->a_stride;
                p->method->pack_a(&rows, &packed);
            }
        }
    }
    return packed.has_spikes ? packed.spill : 0;
}

/* ---- The products ---- */

static void multiply_strip(const struct schedule *s, size_t tiles, size_t spill, size_t group,
                           struct range strip, char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    struct gemm_block block = {.a = scratch + s->packed,
                               .a_stride = s->a_stride,
                               .segment_offsets = (void *)(scratch + s->segment_offsets),
                               .segments = p->segments,
                               .depth = p->depth,
                               .spill = spill,
                               .b = panels_at(position_weights(conv, group, 0, strip.first), p->panel_stride),
                               .tile = {0, 0, tiles, strip.count},
                               .sums = (void *)(scratch + s->sums),
                               .sums_stride = s->sums_stride,
                               .workspace = scratch + s->workspace,
                               .tuning = conv->target.tuning};
    size_t next_strip = strip.first + strip.count < conv->outputs ? strip.first + strip.count : 0;
    for (size_t next = 1; next <= p->positions; next++) {
        const char *next_weights = next < p->positions ? position_weights(conv, group, next, strip.first)
                                                       : position_weights(conv, group, 0, next_strip);
        block.next_b = panels_at(next_weights, p->panel_stride);
        halfk_multiply_segments(p->method, &block);
        block.a += s->position_bytes;
        block.b = block.next_b;
        block.sums += s->position_floats;
    }
}

/* ---- The output ---- */

/* The epilogue whose rows are the pixels of one phase, from `pixel` on. */
static struct epilogue phase_from(struct epilogue e, size_t pixel, size_t phases) {
    e = epilogue_from_row(e, pixel);
    e.ldc *= phases;
    e.ldr *= phases;
    return e;
}

/* Leaves out the pixels that overhang the output. */
static void finish_tiles(const struct schedule *s, struct tile_line tiles, const struct tile_sums *summed,
                         size_t first_channel) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_transforms *size = conv->winograd.transforms;
    const halfk_shape output = s->call->geometry.output;
    if (tiles.x >= output.width) return;
    finish_kernel *finish = select_finish(conv->target);
    size_t pixels = smaller(tiles.count * size->width, divide_up(output.width - tiles.x, s->across.phases));
    for (size_t line = 0, y = tiles.y; line < size->height && y < output.height;
         line++, y += s->down.phases) {
        size_t first = (tiles.image * output.height + y) * output.width + tiles.x;
        const struct epilogue e = phase_from(s->call->output, first, s->across.phases);
        finish(&e, summed->pixels + line * summed->line_stride, summed->tile_stride,
               (halfk_tile){0, first_channel, pixels, summed->channels});
    }
}

static void finish_strip(const struct schedule *s, struct range block, size_t group, struct range strip,
                         char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_transforms *transforms = conv->winograd.transforms;
    struct tile_sums summed = {.sums = (void *)(scratch + s->sums),
                               .position_stride = s->position_floats,
                               .tile_stride = s->sums_stride,
                               .channels = strip.count,
                               .pixels = (void *)(scratch + s->pixels),
                               .line_stride = FINISHED_TILES * transforms->width * s->sums_stride};
    for (size_t done = 0; done < block.count; done += summed.tiles) {
        struct tile_line line =
            tiles_from(s, block.first + done, smaller(block.count - done, FINISHED_TILES));
        summed.tiles = line.count;
        transforms->to_pixels(&summed);
        finish_tiles(s, line, &summed, group * conv->outputs + strip.first);
        summed.sums += summed.tiles * summed.tile_stride;
    }
}

/* ---- The schedule ---- */

static void prepare_scratch(const struct schedule *s, char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    size_t *segment_offsets = (void *)(scratch + s->segment_offsets);
    for (size_t i = 0; i < p->segments; i++) segment_offsets[i] = i * s->segment_bytes;
    memset(scratch + s->zeros, 0, conv->inputs * sizeof(float));
    /* The channels that pad the last segment. */
    if (p->segments * p->depth > conv->inputs)
        memset(scratch + s->patch, 0, p->positions * s->patch_stride * sizeof(float));
}

static void run_blocks(const void *context, struct claims *claims, void *scratch) {
    const struct schedule *s = context;
    const halfk_conv *conv = s->call->conv;
    prepare_scratch(s, scratch);
    for (size_t claimed, packed = SIZE_MAX, spill = 0; claim_tile(claims, &claimed);) {
        size_t part = claimed / s->column_parts, group = part % conv->groups;
        struct range block = even_part(s->tiles, s->tile_step, s->blocks, part / conv->groups);
        struct range columns = even_part(conv->outputs, conv->winograd.method->column_step, s->column_parts,
                                         claimed % s->column_parts);
        if (part != packed) spill = pack_block(s, block, group, scratch);
        packed = part;
        for (size_t done = 0; done < columns.count; done += s->strip_columns) {
            struct range strip = {columns.first + done, smaller(s->strip_columns, columns.count - done)};
            multiply_strip(s, block.count, spill, group, strip, scratch);
            finish_strip(s, block, group, strip, scratch);
        }
    }
}

static struct tile_axis tile_axis_of(const struct axis *axis, size_t outputs, size_t tile_size) {
    size_t phases = axis->taps > 1 ? (size_t)axis->dilation : 1;
    return (struct tile_axis){phases, divide_up(divide_up(outputs, phases), tile_size)};
}

/* A block should fit the second cache, but have enough tiles to pay for reading the weights. Tasks that share
 * one each transform it, so they do that only where there are too few tiles to go round. */
static void cut_blocks(struct schedule *s, size_t tasks) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    size_t tile_bytes = p->positions * (p->segments * s->a_stride + s->sums_stride * sizeof(float));
    size_t most = larger(conv->target.tuning->l2_bytes * 8 / 16 / tile_bytes, LEAST_BLOCK);
    most = smaller(most, smaller(MOST_BLOCK, MOST_BLOCK_BYTES / tile_bytes));
    ASSUME(most > 0); /* since the inputs are limited */
    s->tile_step = smaller(p->method->row_step, most);
    s->blocks = divide_up(s->tiles, most / s->tile_step * s->tile_step);
    s->column_parts = 1;
    if (tasks == 1 || s->blocks * conv->groups >= 4 * tasks) return;
    size_t strips = divide_up(conv->outputs, LEAST_STRIP), even_blocks = round_up(s->blocks, tasks);
    if (strips == 1 || s->tiles >= even_blocks * 18)
        s->blocks = smaller(even_blocks, divide_up(s->tiles, s->tile_step));
    else
        s->column_parts = smaller(strips, tasks);
}

/* An odd number of cache lines, so that the same place in each position has a cache set of its own. */
static size_t staggered(size_t bytes) { return (divide_up(bytes, CACHE_LINE) | 1) * CACHE_LINE; }

static size_t lay_out_scratch(struct schedule *s) {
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
    s->packed = reserve(&bytes, packed_bytes + s->spill);
    return bytes;
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const halfk_conv *conv = call->conv;
    const struct winograd_plan *p = &conv->winograd;
    const struct geometry *g = &call->geometry;
    struct schedule s = {.call = call,
                         .down = tile_axis_of(&g->down, g->output.height, p->transforms->height),
                         .across = tile_axis_of(&g->across, g->output.width, p->transforms->width),
                         .a_stride = gemm_a_stride(p->method, p->depth),
                         .strip_columns = round_up(LEAST_STRIP, p->method->strip_columns)};
    s.sums_stride = round_up(smaller(conv->outputs, s.strip_columns), SUMS_STEP);
    s.tiles = g->output.batch * s.down.phases * s.down.tiles * s.across.phases * s.across.tiles;
    size_t tasks = halfk_tasks_for(threads, direct_products(call) / 2 / (double)p->method->products_in_cycle);
    cut_blocks(&s, tasks);
    size_t scratch_bytes = lay_out_scratch(&s);
    struct job job = {s.blocks * conv->groups * s.column_parts, tasks, scratch_bytes, run_blocks, &s};
    return halfk_run_job(call->name, &job, threads);
}

static struct product_plan product(const halfk_conv *conv) {
    const struct winograd_plan *p = &conv->winograd;
    return (struct product_plan){p->method, p->segments * p->depth, .transforms = true};
}

const struct conv_algorithm halfk_conv_winograd = {halfk_plan_winograd, product, halfk_pack_winograd, run};
