/* Depthwise convolution with any window. A tile is a few outputs along the block, by one vector of channels,
 * whose sums stay in registers.
 *
 * A line is the window's taps along the block, at one position across it. At a stride of s, its taps t, t +
 * s, t + 2s... read the same inputs for neighbouring outputs: they are a phase. A piece is a few taps of a
 * phase. It loads each of their inputs once, and multiplies it by every weight that meets it. */
#include "depthwise_lanes.h"

/* A tile's sums and a piece's weights leave one register for an input. Sums in fp16 have no conversions to
 * share, so long pieces would gain them little. */
enum {
    LONGEST_TILE = REGISTERS >= 32 ? 14 : 10,
    LONGEST_PIECE = REGISTERS >= 32 && SUMS_ARE_FP32 ? 7 : 5,
    PATCH_ROWS = 8
};

/* ---- Planning ---- */

/* How tiles run along one axis. */
struct course {
    size_t period; /* from one of a tile's outputs to the next */
    size_t phases; /* and from one tap of a phase to the next */
    float cycles;  /* about, for each tap of a vector */
};

INLINE struct course course_with(size_t period, size_t phases, size_t taps, size_t outputs) {
    const float load_cycles = 1, piece_cycles = 4, latency = 4;
    const float tile = (float)(int)smaller(outputs, LONGEST_TILE), count = (float)(int)taps,
                pieces = (float)(int)phases;
    const float loading = (load_cycles * ((tile - 1) * pieces + count) + piece_cycles * pieces) / count;
    const float adding = tile / 2 > latency ? tile / 2 : latency;
    return (struct course){period, phases, (loading > adding ? loading : adding) / tile};
}

/* With dilation, neighbours share no inputs. Those that do are further apart, and may be too few. */
static struct course course_along(const struct axis *axis, size_t outputs) {
    const size_t taps = (size_t)axis->taps, period = period_of(axis);
    const struct course sharing =
        course_with(period, smaller(undilated_stride(axis), taps), taps, undilated_outputs(axis, outputs));
    if (period == 1) return sharing;
    const struct course neighbours = course_with(1, taps, taps, outputs);
    return period < outputs && 1.2f * sharing.cycles < neighbours.cycles ? sharing : neighbours;
}

/* ---- Tiles ---- */

/* What all of a block's tiles share, worked out once since a piece may be only a few dozen instructions. */
struct walk {
    struct block block;
    size_t period, phases, phase_taps;
    size_t long_phases;  /* the rest have a tap fewer */
    uint64_t input_step; /* in bytes: from one output to the next, and from one tap of a phase to the next */
    uint64_t phase_step, end; /* to the next phase, and to the end of a line's inputs */
    size_t line_step;
    size_t tap_step; /* in the filter's bytes, from one tap of a phase to the next */
    halfk_type filter_type;
};

/* The same outputs of a few rows. */
struct patch {
    size_t first, outputs;
    struct range rows;
};

struct piece {
    uintptr_t input; /* position 0 of the first line that is not padding */
    size_t lines;
    /* Of the first input. One before the image wraps round, so one comparison with the end finds the padding
     * on both sides. */
    uint64_t offset;
    const char *filter;
};

INLINE void load_taps_as(const halfk_type type, vterm *weights, const size_t taps, const char *filter,
                         size_t step, const struct lanes *lanes, const struct variant variant) {
    UNROLLED (t, taps) {
        HIDE(filter);
        weights[t] =
            variant.is_partial ? (vterm)load_part(type, filter, lanes->count) : load_terms_as(type, filter);
        filter += step;
    }
}

/* One test of the filter's type serves several weights, each of which serves many products. */
INLINE void load_taps(const struct walk *walk, const struct lanes *lanes, const struct variant variant,
                      vterm *weights, const size_t taps, const char *filter) {
    const halfk_type other = variant.type == HALFK_F16 ? HALFK_F32 : HALFK_F16;
    if (!SUMS_ARE_FP32 || __builtin_expect(walk->filter_type == variant.type, 1))
        load_taps_as(variant.type, weights, taps, filter, walk->tap_step, lanes, variant);
    else if (walk->filter_type == other)
        load_taps_as(other, weights, taps, filter, walk->tap_step, lanes, variant);
    else
        load_taps_as(HALFK_BF16, weights, taps, filter, walk->tap_step, lanes, variant);
}

INLINE void add_piece(vterm *sums, const size_t length, const struct walk *walk, const struct lanes *lanes,
                      const struct variant variant, struct piece piece, const size_t taps) {
    ROLLED for (; piece.lines > 0; piece.lines--) {
        HIDE(walk); /* or else GCC keeps its steps in vector registers, from which they come late */
        const uint64_t step = walk->input_step, end = walk->end;
        vterm weights[LONGEST_PIECE];
        load_taps(walk, lanes, variant, weights, taps, piece.filter);
        uint64_t offset = piece.offset;
        UNROLLED (i, length + taps - 1) {
            HIDE(offset);
            if (__builtin_expect(offset < end, 1)) {
                vterm x = load_inputs(lanes, piece.input + (size_t)offset, variant, true);
                UNROLLED (t, taps)
                    if (t <= i && i - t < length) sums[i - t] = add_product(sums[i - t], x, weights[t]);
            }
            offset += step;
        }
        piece.input += walk->line_step;
        piece.filter += walk->block.across.filter_step;
    }
}

INLINE void add_pieces(vterm *sums, const size_t length, const struct walk *walk, const struct lanes *lanes,
                       const struct variant variant, struct piece first) {
    /* With few channels, large windows are staged. */
    const size_t longest_piece = variant.is_partial ? 4 : LONGEST_PIECE;
    ROLLED for (size_t phase = 0; phase < walk->phases; phase++, first.offset += walk->phase_step) {
        struct piece piece = first;
        for (size_t left = walk->phase_taps - (phase >= walk->long_phases);;) {
            const size_t taps = even_part_from((struct range){0, left}, 0, longest_piece).count;
            UNROLLED_FROM (size, 1, LONGEST_PIECE + 1)
                if (size <= longest_piece && taps == size)
                    add_piece(sums, length, walk, lanes, variant, piece, size);
            left -= taps;
            if (left == 0) break;
            piece.offset += taps * walk->input_step;
            piece.filter += taps * walk->tap_step;
        }
        first.filter += walk->block.along.filter_step;
    }
}

/* `length` is at least the patch's outputs. The sums past those are thrown away. */
INLINE void convolve_patch(const struct walk *walk, const struct patch *patch, const struct variant variant,
                           const size_t length) {
    const struct block *block = &walk->block;
    const struct block_axis *along = &block->along, *across = &block->across;
    const struct epilogue *e = &block->problem->output;
    const size_t size = size_of(variant.type), pixel_step = walk->period * along->pixel_step;
    const size_t output_step = pixel_step * e->ldc * size, filter_size = size_of(walk->filter_type);
    struct row {
        struct piece piece;
        size_t pixel;
        char *output;
    } rows[PATCH_ROWS];
    ROLLED for (size_t i = 0; i < patch->rows.count; i++) {
        const ptrdiff_t start = window_start(&across->window, patch->rows.first + i);
        const struct range lines =
            unpadded(&across->window, start, (size_t)across->window.taps, (size_t)across->window.dilation);
        const size_t pixel =
            block->pixel + (patch->rows.first + i) * across->pixel_step + patch->first * along->pixel_step;
        rows[i] = (struct row){
            {block->input + (size_t)start * across->input_step + lines.first * walk->line_step, lines.count,
             (uint64_t)(int64_t)window_start(&along->window, patch->first) * along->input_step,
             (const char *)block->problem->filter + lines.first * across->filter_step},
            pixel,
            output_at(e->c, variant.type, pixel * e->ldc)};
    }
    ROLLED for (size_t channel = block->channels.first; channel < end_of(block->channels);
                channel += TERM_LANES) {
        struct lanes lanes;
        move_lanes(&lanes, block, channel, variant);
        ROLLED for (const struct row *row = rows; row < rows + patch->rows.count; row++) {
            vterm sums[LONGEST_TILE];
            HIDE(walk);
            struct piece piece = row->piece;
            piece.input += lanes.first * size;
            piece.filter += lanes.channel * filter_size;
            UNROLLED (i, length) sums[i] = first_sum(&lanes);
            add_pieces(sums, length, walk, &lanes, variant, piece);
            if (block->finish.ending != IN_MEMORY) {
                finish_in_registers(block, &lanes, variant, block->finish.ending, sums, length,
                                    patch->outputs, row->output + lanes.channel * size, output_step);
                continue;
            }
            _Alignas(vfloat) float totals[LONGEST_TILE + 1][TERM_LANES];
            UNROLLED (i, length) keep_totals(&lanes, sums[i], totals[i]);
            finish_in_memory(block, &lanes, totals[0], row->pixel, pixel_step, patch->outputs);
        }
    }
}

/* The rare variants make do with fewer lengths of tile. */
INLINE size_t longest_tile(bool spreads) { return spreads ? 7 : LONGEST_TILE; }

INLINE void convolve_channels(const struct walk *walk, const struct patch *patch,
                              const struct variant variant) {
    const bool is_rare = variant.spreads || variant.is_partial;
    if (patch->outputs == 1 && !is_rare)
        convolve_patch(walk, patch, variant, 1);
    else if (patch->outputs <= 4 && !is_rare)
        convolve_patch(walk, patch, variant, 4);
    else if (patch->outputs <= 7 || variant.spreads)
        convolve_patch(walk, patch, variant, 7);
    else if ((patch->outputs <= 10 && !is_rare) || LONGEST_TILE == 10)
        convolve_patch(walk, patch, variant, 10);
    else
        convolve_patch(walk, patch, variant, 14);
}

typedef void patch_function(const struct walk *walk, const struct patch *patch);

#define VARIANT(name, ...)                                                                                   \
    static void name(const struct walk *walk, const struct patch *patch) {                                   \
        convolve_channels(walk, patch, (struct variant){__VA_ARGS__});                                       \
    }

VARIANT(whole_f16, HALFK_F16, false, false)
VARIANT(whole_f32, HALFK_F32, false, false)
VARIANT(partial_f16, HALFK_F16, false, true)
VARIANT(partial_f32, HALFK_F32, false, true)
VARIANT(partial_spread_f16, HALFK_F16, true, true)
VARIANT(partial_spread_f32, HALFK_F32, true, true)
VARIANT(spread_f16, HALFK_F16, true, false)
VARIANT(spread_f32, HALFK_F32, true, false)

static patch_function *variant_for(const struct depthwise_problem *p) {
    const bool is_f32 = SUMS_ARE_FP32 && p->input_type == HALFK_F32;
    const bool is_partial = HAS_MASKS && p->geometry.input.channels < LANES;
    if (is_partial && p->multiplier > 1) return is_f32 ? partial_spread_f32 : partial_spread_f16;
    if (SUMS_ARE_FP32 && p->multiplier > 1) return is_f32 ? spread_f32 : spread_f16;
    if (is_partial) return is_f32 ? partial_f32 : partial_f16;
    return is_f32 ? whole_f32 : whole_f16;
}

/* ---- Cutting a region into patches ---- */

static void set_walk(struct walk *walk, const struct depthwise_problem *p, const struct region *region) {
    const struct geometry *g = &p->geometry;
    const struct course down = course_along(&g->down, g->output.height),
                        across = course_along(&g->across, g->output.width);
    const bool offsets_could_wrap = (uint64_t)g->input.width * p->input_ld > UINT32_MAX / 4;
    /* Rows of memory are easier to prefetch, so tiles run down the image only for a clear gain. */
    const bool runs_down = 1.2f * down.cycles < across.cycles && !offsets_could_wrap;
    const struct course course = runs_down ? down : across;
    set_block(&walk->block, p, region, runs_down);
    const struct block_axis *along = &walk->block.along;
    const size_t taps = (size_t)along->window.taps;
    walk->period = course.period;
    walk->phases = course.phases;
    walk->phase_taps = course.phases == 1 ? taps : divide_up(taps, course.phases);
    walk->long_phases = taps - (walk->phase_taps - 1) * course.phases;
    walk->input_step = (uint64_t)course.period * (size_t)along->window.stride * along->input_step;
    walk->phase_step = (uint64_t)along->window.dilation * along->input_step;
    walk->tap_step = course.phases * along->filter_step;
    walk->filter_type = p->filter_type;
    walk->end = (uint64_t)along->window.size * along->input_step;
    walk->line_step = (size_t)walk->block.across.window.dilation * walk->block.across.input_step;
}

/* A patch's rows find most of their inputs in L1, unless those share a few of its sets, or a long stride
 * leaves the rows few in common. */
static void convolve(const struct depthwise_problem *p, const struct region *region, void *scratch) {
    NOTE_RUN(tiled_depthwise);
    struct walk walk;
    (void)scratch;
    set_walk(&walk, p, region);
    patch_function *convolve_variant = variant_for(p);
    const struct range rows = walk.block.across.outputs, outputs = walk.block.along.outputs;
    const size_t period = walk.period, longest = longest_tile(p->multiplier > 1);
    const size_t patch_rows =
        power_of_two_in(walk.input_step) >= 512 || walk.block.across.window.stride > 2 ? 1 : PATCH_ROWS;
    struct patch patch;
    for (size_t row = rows.first; row < end_of(rows); row += patch.rows.count) {
        patch.rows = even_part_from(rows, row, patch_rows);
        for (size_t first = outputs.first; first < end_of(part_from(outputs, outputs.first, period));
             first++) {
            const struct range all = every(period, first, outputs);
            for (size_t i = 0; i < all.count; i += patch.outputs) {
                patch.first = first + i * period;
                patch.outputs = even_part_from(all, i, longest).count;
                convolve_variant(&walk, &patch);
            }
        }
    }
}

/* Vectors of half the width fit some pixels exactly. */
static bool suits(const struct depthwise_problem *p) {
    return !HAS_MASKS || 2 * p->geometry.input.channels != LANES || p->multiplier > 1;
}

static bool is_able(const struct depthwise_problem *p, struct depthwise_needs *needs) {
    *needs = (struct depthwise_needs){.column_step = LONGEST_TILE};
    return (p->geometry.input.channels >= TERM_LANES || HAS_MASKS) && keeps_precision(p) && !p->rounds_input;
}

const struct depthwise_kernel KERNEL(tiled_depthwise) = {suits, is_able, convolve};
