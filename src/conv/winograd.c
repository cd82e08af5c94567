/* Runs Winograd's convolution. A task transforms a block of tiles, and then, for each strip of output
 * channels, multiplies at every position and transforms the sums back.
 *
 * A dilated window reads only the pixels of one phase, so each phase is an image of its own. */
#include "padding.h"
#include "runtime/scheduler.h"
#include "winograd_filter.h"
#include "winograd_schedule.h"

#include <string.h>

/* Tiles that lie side by side in one phase. (y, x) is the first one's first output. */
struct tile_line {
    size_t image, y, x, count;
};

static struct tile_line tiles_from(const struct winograd_schedule *s, size_t tile, size_t most) {
    const struct winograd_transforms *size = s->call->conv->winograd.transforms;
    size_t column = tile % s->across.tiles, rest = tile / s->across.tiles;
    size_t x = column * size->width * s->across.phases + rest % s->across.phases;
    rest /= s->across.phases;
    size_t lines = s->down.tiles * s->down.phases, line = rest % lines;
    size_t y = line / s->down.phases * size->height * s->down.phases + line % s->down.phases;
    return (struct tile_line){rest / lines, y, x, smaller(most, s->across.tiles - column)};
}

/* Those that an image's tiles multiply. */
static struct range segments_of(const struct winograd_schedule *s, size_t image) {
    const halfk_conv *conv = s->call->conv;
    if (s->image_tiles == 0) return (struct range){0, conv->winograd.segments};
    const size_t in_frame = conv->channels / conv->winograd.depth;
    const struct range taps = taps_with_frames(s->call, image);
    return (struct range){taps.first * in_frame, taps.count * in_frame};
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

static void pack_positions(const struct winograd_plan *p, const struct a_rows *rows,
                           struct packed_rows *packed) {
    const uint32_t left = p->scaler ? p->scaler->scale(rows, packed) : UINT32_MAX;
    if (__builtin_popcount(left) > 4) {
        p->method->pack_a(rows, packed);
        return;
    }
    for (uint32_t bits = left; bits != 0; bits &= bits - 1) {
        const size_t position = (size_t)__builtin_ctz(bits);
        struct a_rows row = *rows;
        struct packed_rows place = *packed;
        row.data = element_at(row.data, row.type, position * row.ld);
        row.rows = 1;
        place.data += position * place.stride;
        p->method->pack_a(&row, &place);
        packed->has_spikes = place.has_spikes;
    }
}

/* Packs some of a block's tiles, from the first one's row on. Returns whether they have spikes. */
static bool pack_tiles(const struct winograd_schedule *s, struct range block, size_t group, char *first_row,
                       char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    float *positions = (void *)(scratch + s->patch);
    const float *lifts = lifts_from(conv, group, 0);
    struct a_rows rows = {.type = HALFK_F32, .ld = s->patch_stride, .rows = p->positions, .depth = p->depth};
    struct packed_rows packed = {.stride = s->position_bytes, .spill = s->spill, .is_wary = true};
    for (size_t done = 0; done < block.count;) {
        struct tile_line line = tiles_from(s, block.first + done, block.count - done);
        const struct range segments = segments_of(s, line.image),
                           taps = s->image_tiles ? taps_with_frames(s->call, line.image)
                                                 : (struct range){0, conv->frames.taps};
        const void *lines[LONGEST_PATCH], *patch[MOST_POSITIONS];
        for (size_t i = 0; i < line.count; i++, done++, line.x += p->transforms->width * s->across.phases) {
            for (size_t tap = taps.first; tap < end_of(taps); tap++) {
                if (i == 0 || conv->frames.taps > 1) point_at_lines(s->call, line, tap, group, lines);
                point_at_patch(s->call, lines, line.x, scratch + s->zeros, patch);
                p->transforms->from_patch(patch, s->call->input_type, conv->channels,
                                          positions + tap * conv->channels, s->patch_stride);
            }
            for (size_t segment = segments.first; segment < end_of(segments); segment++) {
                rows.data = positions + segment * p->depth;
                rows.lifts = lifts ? lifts + segment * p->depth : NULL;
                packed.data = first_row + segment * s->segment_bytes + done * s->a_stride;
                pack_positions(p, &rows, &packed);
            }
        }
    }
    return packed.has_spikes;
}

/* ---- The products ---- */

struct packed_block {
    char *data;
    bool has_spikes;
};

/* Some of a block's tiles, against a strip, at every position. */
static void multiply_tiles(const struct winograd_schedule *s, struct range tiles, struct range segments,
                           struct packed_block packed, size_t group, struct range strip, char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    const size_t skipped = segments.first * gemm_panel_bytes(p->method, p->depth);
    struct gemm_block block = {
        .a = packed.data + tiles.first * s->a_stride,
        .a_stride = s->a_stride,
        .segment_offsets = (size_t *)(scratch + s->segment_offsets) + segments.first,
        .segments = segments.count,
        .depth = p->depth,
        .spill = packed.has_spikes ? s->spill : 0,
        .b = panels_at(position_weights(conv, group, 0, strip.first) + skipped, p->panel_stride),
        .tile = {0, 0, tiles.count, strip.count},
        .sums = (float *)(scratch + s->sums) + tiles.first * s->sums_stride,
        .sums_stride = s->sums_stride,
        .workspace = scratch + s->workspace,
        .tuning = conv->target.tuning};
    size_t next_strip = strip.first + strip.count < conv->outputs ? strip.first + strip.count : 0;
    for (size_t next = 1; next <= p->positions; next++) {
        const char *next_weights = next < p->positions ? position_weights(conv, group, next, strip.first)
                                                       : position_weights(conv, group, 0, next_strip);
        block.next_b = panels_at(next_weights + skipped, p->panel_stride);
        halfk_multiply_segments(p->method, &block);
        block.a += s->position_bytes;
        block.b = block.next_b;
        block.sums += s->position_floats;
    }
}

static void multiply_strip(const struct winograd_schedule *s, struct range block, struct packed_block packed,
                           size_t group, struct range strip, char *scratch) {
    for (size_t done = 0, count; done < block.count; done += count) {
        const size_t tile = block.first + done, image = s->image_tiles ? tile / s->image_tiles : 0;
        count =
            s->image_tiles ? smaller(block.count - done, (image + 1) * s->image_tiles - tile) : block.count;
        multiply_tiles(s, (struct range){done, count}, segments_of(s, image), packed, group, strip, scratch);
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
static void finish_tiles(const struct winograd_schedule *s, struct tile_line tiles,
                         const struct tile_sums *summed, size_t first_channel) {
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

static void finish_strip(const struct winograd_schedule *s, struct range block, size_t group,
                         struct range strip, char *scratch) {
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

/* ---- The tasks ---- */

static void prepare_scratch(const struct winograd_schedule *s, char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const struct winograd_plan *p = &conv->winograd;
    size_t *segment_offsets = (void *)(scratch + s->segment_offsets);
    for (size_t i = 0; i < p->segments; i++) segment_offsets[i] = i * s->segment_bytes;
    memset(scratch + s->zeros, 0, conv->inputs * sizeof(float));
    /* The channels that pad the last segment. */
    if (p->segments * p->depth > conv->inputs)
        memset(scratch + s->patch, 0, p->positions * s->patch_stride * sizeof(float));
}

/* A block of one group is a `part`. */
static struct range block_of(const struct winograd_schedule *s, size_t part) {
    return even_part(s->tiles, s->tile_step, s->blocks, part / s->call->conv->groups);
}

static void multiply_columns(const struct winograd_schedule *s, size_t piece, struct packed_block packed,
                             char *scratch) {
    const halfk_conv *conv = s->call->conv;
    const size_t part = piece / s->column_parts, group = part % conv->groups;
    const struct range block = block_of(s, part),
                       columns = even_part(conv->outputs, conv->winograd.method->column_step, s->column_parts,
                                           piece % s->column_parts);
    for (size_t done = 0; done < columns.count; done += s->strip_columns) {
        struct range strip = {columns.first + done, smaller(s->strip_columns, columns.count - done)};
        multiply_strip(s, block, packed, group, strip, scratch);
        finish_strip(s, block, group, strip, scratch);
    }
}

static void transform_and_multiply(const void *context, struct claims *claims, void *scratch) {
    const struct winograd_schedule *s = context;
    struct packed_block packed = {.data = (char *)scratch + s->task_bytes};
    prepare_scratch(s, scratch);
    for (size_t piece, packed_part = SIZE_MAX; claim_tile(claims, &piece);) {
        const size_t part = piece / s->column_parts;
        if (part != packed_part)
            packed.has_spikes =
                pack_tiles(s, block_of(s, part), part % s->call->conv->groups, packed.data, scratch);
        packed_part = part;
        multiply_columns(s, piece, packed, scratch);
    }
}

/* If the tasks share the transform: the blocks, and then each piece's flag of spikes. */
struct shared_blocks {
    const struct winograd_schedule *schedule;
    char *blocks;
    size_t flags;
};

static void transform_shares(const void *context, struct claims *claims, void *scratch) {
    const struct shared_blocks *shared = context;
    const struct winograd_schedule *s = shared->schedule;
    prepare_scratch(s, scratch);
    for (size_t piece; claim_tile(claims, &piece);) {
        const size_t part = piece / s->column_parts;
        const struct range block = block_of(s, part),
                           own = even_part(block.count, 1, s->column_parts, piece % s->column_parts);
        shared->blocks[shared->flags + piece] = (char)pack_tiles(
            s, (struct range){block.first + own.first, own.count}, part % s->call->conv->groups,
            shared->blocks + part * s->block_bytes + own.first * s->a_stride, scratch);
    }
}

static void multiply_shares(const void *context, struct claims *claims, void *scratch) {
    const struct shared_blocks *shared = context;
    const struct winograd_schedule *s = shared->schedule;
    prepare_scratch(s, scratch);
    for (size_t piece; claim_tile(claims, &piece);) {
        const size_t part = piece / s->column_parts;
        const bool has_spikes =
            memchr(shared->blocks + shared->flags + part * s->column_parts, true, s->column_parts) != NULL;
        multiply_columns(s, piece, (struct packed_block){shared->blocks + part * s->block_bytes, has_spikes},
                         scratch);
    }
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const struct winograd_schedule s = halfk_schedule_winograd(call, threads);
    const size_t parts = s.blocks * call->conv->groups, pieces = parts * s.column_parts;
    if (!s.shares_transform)
        return halfk_run_job_in_shares(
            call->name,
            &(struct job){pieces, s.tasks, s.task_bytes + s.block_bytes, transform_and_multiply, &s},
            threads);

    struct shared_blocks shared = {&s, .flags = parts * s.block_bytes};
    const struct job jobs[] = {{pieces, s.tasks, s.task_bytes, transform_shares, &shared},
                               {pieces, s.tasks, s.task_bytes, multiply_shares, &shared}};
    return halfk_run_two_jobs(call->name, jobs, shared.flags + pieces, &shared.blocks, threads);
}

static struct product_plan product(const halfk_conv *conv) {
    const struct winograd_plan *p = &conv->winograd;
    return (struct product_plan){p->method->traits & INTEGERS, p->segments * p->depth, .transforms = true};
}

const struct conv_algorithm halfk_conv_winograd = {halfk_plan_winograd, product, halfk_pack_winograd, run};
