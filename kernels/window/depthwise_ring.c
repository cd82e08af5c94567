/* Depthwise convolution of halves with a large window, for CPUs on which a conversion delays the
 * multiplications. It converts each input once.
 *
 * A line is a run of inputs along the block, at one position across it. For one vector of channels, a ring in
 * scratch memory holds the lines under a row of windows as fp32, with zeros for their padding. Each step
 * across the block replaces only the oldest lines. The arithmetic then reads aligned, neighbouring vectors
 * from L1, whatever the image's layout, and never tests for an edge.
 *
 * At a stride of s, taps t, t + s, t + 2s... of all the outputs read the same inputs, s apart. Those are a
 * phase. A line keeps each phase together, which makes it a convolution at a stride of 1. */
#include "depthwise_lanes.h"

enum {
    LONGEST_PIECE = 3, /* the taps that share the loads of their inputs */
    LONGEST_TILE = REGISTERS >= 32 ? 14 : 12,
    FULL_TILE = 12, /* outputs, which are enough to pay for a line's overheads */
    LONGEST_STRIP = 56,
    MOST_PHASES = 4,
    USUAL_RING_BYTES = 20 << 10, /* it stays in L1 */
    BAND_ROWS = 28 /* a band's pixels stay in L2 until the last vector of channels has read them */
};

struct phase {
    size_t taps;
    struct range inside; /* its inputs that are not padding */
    size_t input_offset; /* of the first of those, in bytes */
};

/* The ring for a strip: some neighbouring outputs along the block, all the way across it. */
struct ring {
    struct range outputs;
    size_t phase_count, phase_length, line_length; /* lengths are in vectors */
    vfloat *weights;                               /* in the order of their use */
    vfloat *lines, *end;
    struct phase phases[MOST_PHASES];
};

/* ---- Filling the ring ---- */

static struct phase phase_of(const struct block_axis *along, struct range outputs, size_t first_tap) {
    const size_t stride = (size_t)along->window.stride,
                 taps = divide_up((size_t)along->window.taps - first_tap, stride);
    const ptrdiff_t start = window_start(&along->window, outputs.first) + (ptrdiff_t)first_tap;
    const struct range inside = unpadded(&along->window, start, outputs.count + taps - 1, stride);
    return (struct phase){taps, inside, ((size_t)start + inside.first * stride) * along->input_step};
}

/* Every line has its padding in the same places, so the zeros are written only here. */
static void lay_out(struct ring *ring, const struct block *block, struct range outputs, void *scratch) {
    const size_t taps = (size_t)block->along.window.taps, stride = (size_t)block->along.window.stride,
                 lines = (size_t)block->across.window.taps;
    ring->outputs = outputs;
    ring->phase_count = smaller(stride, taps);
    ring->phase_length = outputs.count + divide_up(taps, stride) - 1;
    ring->line_length = ring->phase_count * ring->phase_length;
    ring->weights = scratch;
    ring->lines = ring->weights + taps * lines;
    ring->end = ring->lines + lines * ring->line_length;
    for (size_t p = 0; p < ring->phase_count; p++) {
        const struct range inputs = (ring->phases[p] = phase_of(&block->along, outputs, p)).inside;
        for (size_t i = 0; i < ring->phase_length - inputs.count; i++) {
            vfloat *zero = ring->lines + p * ring->phase_length + (i < inputs.first ? i : i + inputs.count);
            for (size_t line = 0; line < lines; line++) zero[line * ring->line_length] = splat(0);
        }
    }
}

static void widen_weights(const struct ring *ring, const struct block *block, size_t channel) {
    const struct block_axis *along = &block->along, *across = &block->across;
    const halfk_type type = block->problem->filter_type;
    const char *line = element_at(block->problem->filter, type, channel);
    const size_t step = (size_t)along->window.stride * along->filter_step;
    vfloat *weights = ring->weights;
    for (ptrdiff_t left = across->window.taps; left > 0; left--, line += across->filter_step)
        for (size_t p = 0; p < ring->phase_count; p++)
            for (size_t t = 0, taps = ring->phases[p].taps; t < taps; t++)
                *weights++ = load_weights(type, line + p * along->filter_step + t * step, 0, LANES);
}

INLINE void widen_line(const struct ring *ring, vfloat *line, const struct block *block,
                       const struct lanes *lanes, size_t position) {
    const struct variant halves = {HALFK_F16, false, false};
    const size_t step = (size_t)block->along.window.stride * block->along.input_step;
    const uintptr_t input =
        block->input + position * block->across.input_step + lanes->first * sizeof(halfk_f16);
    for (size_t p = 0; p < ring->phase_count; p++, line += ring->phase_length) {
        const size_t count = ring->phases[p].inside.count;
        const uintptr_t first = input + ring->phases[p].input_offset;
        vfloat *x = line + ring->phases[p].inside.first;
        size_t i = 0;
        ROLLED for (; i + 4 <= count; i += 4) {
            UNROLLED (j, 4) x[i + j] = load_inputs(lanes, first + (i + j) * step, halves, true);
        }
        ROLLED for (; i < count; i++) x[i] = load_inputs(lanes, first + i * step, halves, false);
        if (block->problem->multiplier == 1) continue;
        ROLLED for (i = 0; i < count; i++) x[i] = permute(x[i], lanes->sources);
    }
}

/* ---- Summing ---- */

/* The lines under one row of windows, without those that are padding. */
struct window_lines {
    const vfloat *first, *weights;
    size_t count;
};

INLINE void add_piece(vfloat *sums, const size_t length, const vfloat *inputs, const vfloat *weights,
                      const size_t taps) {
    HIDE(inputs);
    vfloat held[LONGEST_PIECE];
    UNROLLED (t, taps) held[t] = weights[t];
    UNROLLED (i, length + taps - 1) {
        vfloat x = taps > 1 ? load_once(inputs + i) : inputs[i];
        UNROLLED (t, taps)
            if (t <= i && i - t < length) sums[i - t] = accumulate(sums[i - t], x, held[t]);
    }
}

/* A tile is `length` neighbouring outputs from the strip's `first`, whose sums stay in registers. */
INLINE void sum_tile(const struct ring *ring, const struct window_lines *lines, size_t first,
                     const size_t length, vfloat bias, vfloat *totals) {
    vfloat sums[LONGEST_TILE];
    const vfloat *line = lines->first, *weights = lines->weights;
    UNROLLED (i, length) sums[i] = bias;
    ROLLED for (size_t left = lines->count; left > 0; left--) {
        ROLLED for (size_t p = 0; p < ring->phase_count; p++) {
            const vfloat *inputs = line + p * ring->phase_length + first;
            size_t taps = ring->phases[p].taps;
            ROLLED for (; taps >= LONGEST_PIECE; taps -= LONGEST_PIECE) {
                add_piece(sums, length, inputs, weights, LONGEST_PIECE);
                inputs += LONGEST_PIECE;
                weights += LONGEST_PIECE;
            }
            UNROLLED_FROM (size, 1, LONGEST_PIECE)
                if (taps == size) add_piece(sums, length, inputs, weights, size);
            weights += taps;
        }
        line += ring->line_length;
        if (line == ring->end) line = ring->lines;
    }
    UNROLLED (i, length) totals[i] = sums[i];
}

NOINLINE void sum_row(const struct ring *ring, const struct window_lines *lines, const struct lanes *lanes,
                      vfloat *totals) {
    ROLLED for (size_t first = 0, outputs; first < ring->outputs.count; first += outputs) {
        outputs = even_part_from((struct range){0, ring->outputs.count}, first, LONGEST_TILE).count;
        UNROLLED_FROM (length, 1, LONGEST_TILE + 1)
            if (outputs == length) sum_tile(ring, lines, first, length, lanes->bias[0], totals + first);
    }
}

/* ---- Storing ---- */

INLINE void store_totals(struct finish finish, const enum ending ending, const vfloat *totals, size_t count,
                         halfk_f16 *output, size_t step) {
    ROLLED for (size_t i = 0; i < count; i++) store_f16(output + i * step, ended(&finish, ending, totals[i]));
}

INLINE void finish_row(const struct block *block, const struct lanes *lanes, const vfloat *totals,
                       size_t pixel, size_t count) {
    const struct epilogue *e = &block->problem->output;
    halfk_f16 *output = output_at(e->c, e->c_type, pixel * e->ldc + lanes->channel);
    const size_t step = block->along.pixel_step * e->ldc;
    switch (block->finish.ending) {
    case STORES: store_totals(block->finish, STORES, totals, count, output, step); break;
    case CLAMPS: store_totals(block->finish, CLAMPS, totals, count, output, step); break;
    case HARD_SWISH: store_totals(block->finish, HARD_SWISH, totals, count, output, step); break;
    case IN_MEMORY:
        finish_in_memory(block, lanes, (const float *)totals, pixel, block->along.pixel_step, count);
    }
}

/* ---- The walk ---- */

static void convolve_band(const struct ring *ring, const struct block *block, const struct lanes *lanes,
                          struct range rows) {
    const struct block_axis *along = &block->along, *across = &block->across;
    const size_t slots = (size_t)across->window.taps;
    vfloat totals[LONGEST_STRIP + 1];
    size_t next_position = 0, next_slot = 0;
    for (size_t row = rows.first; row < end_of(rows); row++) {
        const ptrdiff_t start = window_start(&across->window, row);
        const struct range taps = unpadded(&across->window, start, slots, 1);
        const size_t first = taps.count ? (size_t)start + taps.first : 0;
        for (next_position = larger(next_position, first); next_position < first + taps.count;
             next_position++) {
            widen_line(ring, ring->lines + next_slot * ring->line_length, block, lanes, next_position);
            if (++next_slot == slots) next_slot = 0;
        }
        /* The window's lines are always the newest. */
        const size_t slot = next_slot - taps.count + (next_slot < taps.count ? slots : 0);
        const struct window_lines lines = {ring->lines + slot * ring->line_length,
                                           ring->weights + taps.first * (size_t)along->window.taps,
                                           taps.count};
        sum_row(ring, &lines, lanes, totals);
        finish_row(block, lanes, totals,
                   block->pixel + row * across->pixel_step + ring->outputs.first * along->pixel_step,
                   ring->outputs.count);
    }
}

INLINE bool runs_down(const struct geometry *g) {
    return g->output.width < FULL_TILE && g->output.height > g->output.width;
}

/* The weights, and the inputs under a strip's windows. */
static uint64_t ring_bytes(const struct geometry *g, size_t strip) {
    const struct axis *along = runs_down(g) ? &g->down : &g->across,
                      *across = runs_down(g) ? &g->across : &g->down;
    const size_t taps = (size_t)along->taps, stride = (size_t)along->stride;
    return (uint64_t)across->taps *
           (taps + (uint64_t)smaller(stride, taps) * (strip + divide_up(taps, stride) - 1)) * sizeof(vfloat);
}

static size_t longest_strip(const struct geometry *g) {
    const size_t strip = smaller(runs_down(g) ? g->output.height : g->output.width, LONGEST_STRIP);
    return ring_bytes(g, strip) > USUAL_RING_BYTES ? smaller(strip, LONGEST_STRIP / 2) : strip;
}

static void convolve(const struct depthwise_problem *p, const struct region *region, void *scratch) {
    NOTE_RUN(ring_depthwise);
    const size_t longest = longest_strip(&p->geometry);
    struct block block;
    struct ring ring;
    struct lanes lanes;
    set_block(&block, p, region, runs_down(&p->geometry));
    const struct range outputs = block.along.outputs, all_rows = block.across.outputs;
    for (struct range strip = {outputs.first, 0}; end_of(strip) < end_of(outputs);) {
        strip = even_part_from(outputs, end_of(strip), longest);
        lay_out(&ring, &block, strip, scratch);
        for (struct range rows = {all_rows.first, 0}; end_of(rows) < end_of(all_rows);) {
            rows = even_part_from(all_rows, end_of(rows), BAND_ROWS);
            for (size_t channel = block.channels.first; channel < end_of(block.channels); channel += LANES) {
                move_lanes(&lanes, &block, channel, (struct variant){HALFK_F16, true, false});
                widen_weights(&ring, &block, lanes.channel);
                convolve_band(&ring, &block, &lanes, rows);
            }
        }
    }
}

/* Whether tiles would convert each input so often that the extra pass costs less. The ring takes one vector
 * of channels through many rows before the next, which is slow for wide pixels that come from beyond L2. */
static bool suits(const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    if (!p->target.tuning->costly_conversions) return false;
    const size_t down = divide_up((size_t)g->down.taps, (size_t)g->down.stride),
                 across = divide_up((size_t)g->across.taps, (size_t)g->across.stride);
    const size_t pixel_bytes = g->input.channels * sizeof(halfk_f16);
    const bool is_large = smaller(down, across) >= 4 || (runs_down(g) ? down : across) >= 24;
    const bool streams_well =
        pixel_bytes <= CACHE_LINE || down * across > 32 ||
        g->input.height * g->input.width * pixel_bytes <= p->target.tuning->l2_bytes / 2;
    return is_large && streams_well && larger(g->output.height, g->output.width) >= FULL_TILE;
}

static bool is_able(const struct depthwise_problem *p, struct depthwise_needs *needs) {
    const struct geometry *g = &p->geometry;
    const uint64_t bytes = ring_bytes(g, longest_strip(g));
    *needs = (struct depthwise_needs){.scratch_bytes = (size_t)bytes, .column_step = LONGEST_TILE};
    return p->input_type == HALFK_F16 && g->input.channels >= LANES && g->down.dilation == 1 &&
           g->across.dilation == 1 && g->down.stride <= MOST_PHASES && g->across.stride <= MOST_PHASES &&
           bytes <= WINDOW_SCRATCH;
}

const struct depthwise_kernel KERNEL(ring_depthwise) = {suits, is_able, convolve};
