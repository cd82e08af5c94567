#include "depthwise_tile.h"

enum { PATCH_TILES = 8 };

/* The steps are in bytes. */
struct piece {
    uint32_t taps, skipped; /* the inputs that are padding, before the first */
    size_t first, last;     /* from the tile's corner: its first input, and one at or before its last */
    size_t filter;
};

struct tile {
    uintptr_t corner; /* under the first output's first tap, in the first line that is not padding */
    const char *filter;
    size_t lines, pixel;
    char *output;
};

/* A few tiles that meet the padding alike. All is worked out beforehand, since a piece may be only a few
 * dozen instructions. */
struct patch {
    const struct block *block;
    size_t input_step; /* from one output to the next, and from one tap of a phase to the next */
    size_t line_step;
    size_t tap_step, filter_line; /* to the next tap of a phase, and the next line */
    size_t output_step, pixel_step;
    halfk_type filter_type, output_type;
    struct finish finish;
    size_t outputs;
    struct tile *end_of_tiles, tiles[PATCH_TILES];
    struct piece *end_of_pieces, pieces[MOST_PIECES];
};

/* ---- Summing ---- */

/* Adds input `i` of a piece to the sums that read it, and says whether there is another. */
INLINE bool add_input(vterm *sums, const size_t i, const vterm *weights, const size_t taps,
                      const struct lanes *lanes, const struct variant variant, uintptr_t *input, size_t step,
                      uintptr_t last) {
    if (i >= LONGEST_TILE + taps - 1) return false;
    const vterm x = load_inputs(lanes, *input, variant);
    UNROLLED (t, taps)
        if (t <= i && i - t < LONGEST_TILE) sums[i - t] = add_product(sums[i - t], x, weights[t]);
    if (__builtin_expect(*input >= last, 0)) return false;
    *input += step;
    HIDE(*input);
    return true;
}

/* One unrolled body serves every tile. It is entered past the padding, and left at the image's end or the
 * tile's. A short tile's last inputs reach a few more sums, which are thrown away. */
INLINE void add_piece(vterm *sums, const struct patch *patch, const struct piece *piece, const size_t taps,
                      struct tile tile, const struct lanes *lanes, const struct variant variant) {
    uintptr_t first = tile.corner + piece->first, last = tile.corner + piece->last;
    const char *filter = tile.filter + piece->filter;
    const size_t step = patch->input_step;
    do {
        vterm weights[LONGEST_PIECE];
        load_taps(patch->filter_type, weights, taps, filter, patch->tap_step, lanes, variant);
        uintptr_t input = first;
#define FROM(i)                                                                                              \
    case i:                                                                                                  \
        if (!add_input(sums, i, weights, taps, lanes, variant, &input, step, last)) break;                   \
        __attribute__((fallthrough));
        if (__builtin_expect(piece->skipped == 0, 1)) goto from_the_first; /* which spares an indirect jump */
        /* clang-format off */
        switch (piece->skipped) {
        from_the_first:
            FROM(0) FROM(1) FROM(2) FROM(3) FROM(4) FROM(5) FROM(6) FROM(7) FROM(8) FROM(9) FROM(10) FROM(11)
            FROM(12) FROM(13) FROM(14) FROM(15) FROM(16) FROM(17) FROM(18) FROM(19)
        default: break;
        }
        /* clang-format on */
        _Static_assert(LONGEST_TILE + LONGEST_PIECE - 1 <= 20, "each input has a case");
        first += patch->line_step;
        last += patch->line_step;
        filter += patch->filter_line;
    } while (--tile.lines > 0);
}

/* Without masks, part of a vector is too much code to store from registers. */
INLINE void finish_tile(const struct patch *patch, const struct tile *tile, const struct lanes *lanes,
                        const vterm *sums, size_t output_offset) {
    if (!PLAIN_LOOPS &&
        __builtin_expect(patch->finish.ending != IN_MEMORY && (HAS_MASKS || lanes->count == TERM_LANES), 1)) {
        finish_in_registers(&patch->finish, SUMS_ARE_FP32 ? patch->output_type : HALFK_F16, lanes, sums,
                            LONGEST_TILE, patch->outputs, tile->output + output_offset, patch->output_step);
        return;
    }
    _Alignas(vfloat) float values[LONGEST_TILE + 1][TERM_LANES];
    UNROLLED (i, LONGEST_TILE) keep_totals(lanes, sums[i], values[i]);
    const struct totals totals = {values[0],   TERM_LANES,
                                  tile->pixel, {patch->outputs, patch->pixel_step},
                                  {1, 0},      {lanes->channel, lanes->count},
                                  lanes->done};
    KERNEL_OF(BASE_SET, finish_totals)(patch->block->output, &totals);
}

INLINE void convolve_patch(const struct patch *patch, const struct variant variant) {
    const struct range channels = patch->block->channels;
    const size_t count = SUMS_ARE_FP32 ? smaller(channels.count, LANES) : TERM_LANES;
    const size_t filter_size = size_of(patch->filter_type), output_size = size_of(patch->output_type);
    ROLLED for (size_t channel = channels.first; channel < end_of(channels); channel += TERM_LANES) {
        struct lanes lanes;
        move_lanes(&lanes, patch->block, channel, count, variant);
        const size_t filter_offset = lanes.channel * filter_size, output_offset = lanes.channel * output_size;
        ROLLED for (const struct tile *tile = patch->tiles; tile < patch->end_of_tiles; tile++) {
            vterm sums[LONGEST_TILE];
            UNROLLED (i, LONGEST_TILE) sums[i] = first_sum(&lanes);
            for (const struct piece *piece = patch->pieces; tile->lines && piece < patch->end_of_pieces;
                 piece++) {
                const struct tile moved = {.corner = tile->corner + lanes.first * size_of(variant.type),
                                           .filter = tile->filter + filter_offset,
                                           .lines = tile->lines};
                UNROLLED_FROM (taps, 1, LONGEST_PIECE + 1)
                    if (taps <= longest_piece(variant.permutes) && piece->taps == taps)
                        add_piece(sums, patch, piece, taps, moved, &lanes, variant);
            }
            finish_tile(patch, tile, &lanes, sums, output_offset);
        }
    }
}

typedef void patch_function(const struct patch *patch);

#define VARIANT(name, ...)                                                                                   \
    static void name(const struct patch *patch) { convolve_patch(patch, (struct variant){__VA_ARGS__}); }

VARIANT(whole_f16, HALFK_F16, false, false)
VARIANT(whole_f32, HALFK_F32, false, false)
VARIANT(masked_f16, HALFK_F16, false, true)
VARIANT(masked_f32, HALFK_F32, false, true)
VARIANT(permuted_f16, HALFK_F16, true, HAS_MASKS)
VARIANT(permuted_f32, HALFK_F32, true, HAS_MASKS)

INLINE bool permutes(const struct block *block) {
    return SUMS_ARE_FP32 && (block->multiplier > 1 || block->skip);
}

/* The portable set converts slowly, so its inputs are always staged. */
static patch_function *variant_for(const struct block *block) {
    const bool is_f32 = PLAIN_LOOPS || (SUMS_ARE_FP32 && block->input_type == HALFK_F32);
    if (permutes(block)) return is_f32 ? permuted_f32 : permuted_f16;
    if (HAS_MASKS && block->inputs < LANES) return is_f32 ? masked_f32 : masked_f16;
    return is_f32 ? whole_f32 : whole_f16;
}

/* ---- Cutting a block into patches ---- */

/* For tiles of the patch's length that start at this position along the block. */
static void list_pieces(struct patch *patch, struct phases phases, ptrdiff_t start) {
    const struct block_axis *along = &patch->block->along;
    const int64_t step = (int64_t)phases.period * along->window.stride, size = along->window.size;
    const size_t taps = (size_t)along->window.taps,
                 most = phases.count == 1 ? taps : divide_up(taps, phases.count);
    const size_t long_phases = taps - (most - 1) * phases.count; /* the rest have a tap fewer */
    struct piece *piece = patch->pieces;
    for (size_t phase = 0; phase < phases.count; phase++) {
        const struct range all = {0, most - (phase >= long_phases)};
        for (struct range part = {0, 0}; end_of(part) < all.count;) {
            part = even_part_from(all, end_of(part), longest_piece(permutes(patch->block)));
            int64_t first = start + (int64_t)phase * along->window.dilation + (int64_t)part.first * step;
            int64_t last = first + (int64_t)(patch->outputs + part.count - 2) * step;
            uint32_t skipped = 0;
            if (last < 0) continue;
            for (; first < 0; first += step) skipped++;
            if (first >= size) continue;
            if (last >= size) last = size - step > first ? size - step : first;
            *piece++ =
                (struct piece){(uint32_t)part.count, skipped, (size_t)(first - start) * along->input_step,
                               (size_t)(last - start) * along->input_step,
                               phase * along->filter_step + part.first * patch->tap_step};
        }
    }
    patch->end_of_pieces = piece;
}

/* Its first output is at `first` along the block, in this row across it. */
INLINE struct tile tile_at(const struct patch *patch, size_t first, size_t row) {
    const struct block *block = patch->block;
    const struct block_axis *along = &block->along, *across = &block->across;
    const struct axis *window = &across->window;
    const ptrdiff_t start = window_start(window, row);
    const struct range lines = start >= 0 && start + (ptrdiff_t)span_of(window, 1) <= window->size
                                   ? (struct range){0, (size_t)window->taps}
                                   : unpadded(window, start, (size_t)window->taps, (size_t)window->dilation);
    const size_t pixel = block->pixel + row * across->pixel_step + first * along->pixel_step;
    return (struct tile){block->input + (size_t)window_start(&along->window, first) * along->input_step +
                             (size_t)start * across->input_step + lines.first * patch->line_step,
                         block->filter + lines.first * patch->filter_line, lines.count, pixel,
                         output_at(block->output->c, patch->output_type, pixel * block->output->ldc)};
}

INLINE void add_next_tile(struct patch *patch) {
    const struct tile last = patch->end_of_tiles[-1];
    *patch->end_of_tiles++ = (struct tile){last.corner + LONGEST_TILE * patch->input_step, last.filter,
                                           last.lines, last.pixel + LONGEST_TILE * patch->pixel_step,
                                           last.output + LONGEST_TILE * patch->output_step};
}

INLINE void start_patches(struct patch *patch, const struct block *block, struct phases phases) {
    const struct block_axis *along = &block->along, *across = &block->across;
    patch->block = block;
    patch->input_step = phases.period * (size_t)along->window.stride * along->input_step;
    patch->line_step = (size_t)across->window.dilation * across->input_step;
    patch->tap_step = phases.count * along->filter_step;
    patch->filter_line = across->filter_step;
    patch->pixel_step = phases.period * along->pixel_step;
    patch->filter_type = block->filter_type;
    patch->output_type = block->output->c_type;
    patch->output_step = patch->pixel_step * block->output->ldc * size_of(patch->output_type);
    patch->finish = block->finish;
    patch->outputs = 0;
    patch->end_of_tiles = patch->tiles;
}

/* A patch's tiles find most of their inputs in L1, unless deep pixels share a few of its sets, or leave the
 * tiles few in common. */
INLINE size_t tiles_in_patch(const struct patch *patch) {
    const struct block *block = patch->block;
    const bool is_deep = block->channels.count * size_of(block->input_type) > 4 * CACHE_LINE;
    const bool shares_little = block->across.window.stride > 2 || block->across.outputs.count == 1;
    return is_deep && (shares_little || power_of_two_in(patch->input_step) >= 512) ? 1 : PATCH_TILES;
}

INLINE void flush(struct patch *patch, patch_function *convolve_variant) {
    if (patch->end_of_tiles > patch->tiles) convolve_variant(patch);
    patch->end_of_tiles = patch->tiles;
}

void KERNEL(convolve_tiles)(const struct block *block, bool spaced) {
    const struct axis *window = &block->along.window;
    const struct phases phases = phases_of(window, spaced);
    struct patch patch;
    start_patches(&patch, block, phases);
    patch_function *convolve_variant = variant_for(block);
    const size_t most_tiles = tiles_in_patch(&patch);
    const struct range all_rows = block->across.outputs, all = block->along.outputs;
    const struct range firsts = part_from(all, all.first, phases.period);
    ptrdiff_t listed = 0; /* where the pieces' tiles start, or PTRDIFF_MAX for all that meet no padding */
    for (struct range rows = {all_rows.first, 0}; end_of(rows) < end_of(all_rows);) {
        rows = even_part_from(all_rows, end_of(rows), most_tiles);
        for (size_t offset = firsts.first; offset < end_of(firsts); offset++) {
            const struct range spaced_outputs = every(phases.period, offset, all);
            for (size_t i = 0; i < spaced_outputs.count; i += patch.outputs) {
                const size_t first = offset + i * phases.period,
                             outputs = even_part_from(spaced_outputs, i, LONGEST_TILE).count;
                const ptrdiff_t start = window_start(window, first),
                                end = start + (ptrdiff_t)span_of(window, (outputs - 1) * phases.period + 1);
                const ptrdiff_t place = start >= 0 && end <= window->size ? PTRDIFF_MAX : start;
                const bool differs = place != listed || outputs != patch.outputs;
                if (differs || (size_t)(patch.end_of_tiles - patch.tiles) + rows.count > most_tiles)
                    flush(&patch, convolve_variant);
                patch.outputs = outputs;
                listed = place;
                if (differs) list_pieces(&patch, phases, start);
                ROLLED for (size_t row = rows.first; row < end_of(rows); row++) *patch.end_of_tiles++ =
                    tile_at(&patch, first, row);
                if (rows.count > 1 || place != PTRDIFF_MAX) continue;
                /* A lone row fills the patch with its next tiles, while those are whole too. */
                const ptrdiff_t advance = (ptrdiff_t)(LONGEST_TILE * phases.period) * window->stride;
                for (ptrdiff_t next_end = end + advance;
                     i + 3 * LONGEST_TILE <= spaced_outputs.count && next_end <= window->size &&
                     patch.end_of_tiles < patch.tiles + most_tiles;
                     next_end += advance, i += LONGEST_TILE)
                    add_next_tile(&patch);
            }
        }
    }
    flush(&patch, convolve_variant);
}

/* ---- The kernel that runs tiles over the caller's own image ---- */

static void convolve(const struct depthwise_problem *p, const struct depthwise_plan *plan,
                     const struct region *region, void *scratch) {
    NOTE_RUN(tiled_depthwise);
    struct block block;
    (void)scratch;
    set_block(&block, p, region, plan->course.runs_down);
    KERNEL(convolve_tiles)(&block, plan->course.spaced);
}

static bool improve(const struct depthwise_problem *p, struct depthwise_plan *plan) {
    const struct geometry *g = &p->geometry;
    const size_t vectors = vectors_in(output_channels(p));
    const float setup = 100;
    if ((g->input.channels < TERM_LANES && !HAS_MASKS) || !can_read_in_place(p) ||
        setup + least_cycles(g, vectors) >= plan->cycles)
        return false;
    const bool converts = SUMS_ARE_FP32 && p->input_type == HALFK_F16, masks = g->input.channels < LANES;
    /* Pixels that crowd a few sets of L1 come from L2 for every line. */
    const size_t size = size_of(p->input_type);
    const bool is_crowded = power_of_two_in(p->input_ld * size * period_of(&g->across)) >= 512;
    const struct input_cost input = {is_crowded                   ? 0.7f * as_float(size)
                                     : masks || p->multiplier > 1 ? 1.1f
                                                                  : 0.8f,
                                     converts && p->target.tuning->costly_conversions ? 0.7f : 0.1f};
    const float handicap = 1.2f; /* rows of memory are easier to prefetch */
    const struct course course =
        best_course(&g->down, g->output.height, &g->across, g->output.width, input, handicap);
    return take_if_faster(plan, (struct depthwise_plan){.cycles = setup + as_float(vectors) * course.cycles,
                                                        .column_step = LONGEST_TILE,
                                                        .course = course});
}

const struct depthwise_kernel KERNEL(tiled_depthwise) = {improve, convolve};
