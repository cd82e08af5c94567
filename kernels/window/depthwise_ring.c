/* Depthwise convolution that converts each input once.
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
    BAND_ROWS = 28 /* a band's pixels stay in L2 until the last vector of channels has read them */
};

struct phase {
    size_t taps;
    struct range inside; /* its inputs that are not padding */
    size_t input_offset; /* of the first of those, in the image's line */
};

/* The ring for a strip: some neighbouring outputs along the block, all the way across it. */
struct ring {
    struct range outputs;
    size_t phase_count, phase_length, line_length; /* lengths are in vectors */
    vfloat *weights;                               /* in the order of their use */
    vfloat *lines, *end;
    struct phase phases[RING_PHASES];
};

/* ---- Filling the ring ---- */

static struct phase phase_of(const struct block_axis *along, struct range outputs, size_t first_tap) {
    const size_t stride = along->stride, taps = divide_up(along->taps - first_tap, stride);
    const ptrdiff_t start = start_of(along, outputs.first) + (ptrdiff_t)first_tap;
    const struct range positions = inside(along, start, (outputs.count + taps - 2) * stride + 1);
    const size_t first = divide_up(positions.first, stride);
    const size_t end = divide_up(positions.first + positions.count, stride);
    return (struct phase){taps, {first, end - first}, ((size_t)start + first * stride) * along->input_step};
}

/* Every line has its padding in the same places, so the zeros are written only here. */
static void lay_out(struct ring *ring, const struct depthwise_block *block, struct range outputs) {
    const struct block_axis *along = &block->along, *across = &block->across;
    ring->outputs = outputs;
    ring->phase_count = smaller(along->stride, along->taps);
    ring->phase_length = outputs.count + divide_up(along->taps, along->stride) - 1;
    ring->line_length = ring->phase_count * ring->phase_length;
    ring->weights = block->ring;
    ring->lines = ring->weights + along->taps * across->taps;
    ring->end = ring->lines + across->taps * ring->line_length;
    for (size_t p = 0; p < ring->phase_count; p++) {
        const struct range inputs = (ring->phases[p] = phase_of(along, outputs, p)).inside;
        for (size_t i = 0; i < ring->phase_length - inputs.count; i++) {
            vfloat *zero = ring->lines + p * ring->phase_length + (i < inputs.first ? i : i + inputs.count);
            for (size_t line = 0; line < across->taps; line++) zero[line * ring->line_length] = splat(0);
        }
    }
}

INLINE void widen_as(const halfk_type type, vfloat *destination, const void *source, size_t step,
                     size_t count, size_t lanes) {
    if (lanes < LANES) {
        ROLLED for (size_t i = 0; i < count; i++) destination[i] =
            load_weights(type, source, i * step, lanes);
        return;
    }
    size_t i = 0;
    const size_t in_fours = type == HALFK_F16 ? count / 4 * 4 : 0;
    ROLLED for (; i < in_fours; i += 4) {
        UNROLLED (j, 4) destination[i + j] = load_f16_indexed(element_at(source, type, (i + j) * step));
    }
    ROLLED for (; i < count; i++) destination[i] = load_weights(type, source, i * step, LANES);
}

/* Converts `count` vectors that lie `step` apart, of which `lanes` elements may be read. */
INLINE void widen(halfk_type type, vfloat *destination, const void *source, size_t step, size_t count,
                  size_t lanes) {
    if (type == HALFK_F16)
        widen_as(HALFK_F16, destination, source, step, count, lanes);
    else if (type == HALFK_F32)
        widen_as(HALFK_F32, destination, source, step, count, lanes);
    else
        widen_as(HALFK_BF16, destination, source, step, count, lanes);
}

static void widen_weights(const struct ring *ring, const struct depthwise_block *block,
                          const struct lanes *lanes) {
    const struct block_axis *along = &block->along, *across = &block->across;
    vfloat *weights = ring->weights;
    for (size_t line = 0; line < across->taps; line++) {
        for (size_t p = 0; p < ring->phase_count; weights += ring->phases[p++].taps)
            widen(block->filter_type, weights,
                  element_at(block->filter, block->filter_type,
                             line * across->filter_step + p * along->filter_step + lanes->channel),
                  along->stride * along->filter_step, ring->phases[p].taps, block->channels);
    }
}

INLINE void widen_line(const struct ring *ring, vfloat *line, const struct depthwise_block *block,
                       const struct lanes *lanes, size_t position) {
    const size_t first = position * block->across.input_step + lanes->first;
    ASSUME(lanes->type != HALFK_BF16);
    for (size_t p = 0; p < ring->phase_count; p++, line += ring->phase_length) {
        const struct range inputs = ring->phases[p].inside;
        if (inputs.count == 0) continue;
        vfloat *x = line + inputs.first;
        widen(lanes->type, x, element_at(block->input, lanes->type, first + ring->phases[p].input_offset),
              block->along.stride * block->along.input_step, inputs.count, block->input_channels);
        if (!lanes->spreads) continue;
        ROLLED for (size_t i = 0; i < inputs.count; i++) x[i] = permute(x[i], lanes->sources);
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
        outputs = next_run(ring->outputs.count - first, LONGEST_TILE);
        UNROLLED_FROM (length, 1, LONGEST_TILE + 1)
            if (outputs == length) sum_tile(ring, lines, first, length, lanes->bias[0], totals + first);
    }
}

/* ---- Storing ---- */

INLINE void store_totals(const struct lanes *shared, const halfk_type type, const enum ending ending,
                         const vfloat *totals, size_t count, void *output, size_t step, size_t channels) {
    const struct lanes lanes = {.low = shared->low, .high = shared->high}; /* the stores cannot alias it */
    if (channels < LANES) {
        ROLLED for (size_t i = 0; i < count; i++)
            store_as(type, output, i * step, ended(&lanes, ending, totals[i]), channels);
        return;
    }
    ROLLED for (size_t i = 0; i < count; i++)
        store_as(type, output, i * step, ended(&lanes, ending, totals[i]), LANES);
}

INLINE void finish_row(const struct depthwise_block *block, const halfk_type type, const struct lanes *lanes,
                       const vfloat *totals, size_t pixel, size_t count) {
    void *output = output_of(block, lanes, pixel);
    const size_t step = block->along.pixel_step * block->output.ldc;
    switch (lanes->ending) {
    case STORES: store_totals(lanes, type, STORES, totals, count, output, step, block->channels); break;
    case CLAMPS: store_totals(lanes, type, CLAMPS, totals, count, output, step, block->channels); break;
    case HARD_SWISH:
        store_totals(lanes, type, HARD_SWISH, totals, count, output, step, block->channels);
        break;
    case IN_MEMORY: finish_in_memory(block, lanes, (const float *)totals, pixel, count);
    }
}

/* ---- The walk ---- */

static void convolve_band(const struct ring *ring, const struct depthwise_block *block,
                          const struct lanes *lanes, struct range rows) {
    const struct block_axis *along = &block->along, *across = &block->across;
    vfloat totals[LONGEST_STRIP + 1];
    size_t next_position = 0, next_slot = 0;
    for (size_t row = rows.first; row < rows.first + rows.count; row++) {
        const ptrdiff_t start = start_of(across, row);
        const struct range taps = inside(across, start, across->taps);
        const size_t top = taps.count ? (size_t)start + taps.first : 0;
        for (next_position = larger(next_position, top); next_position < top + taps.count; next_position++) {
            widen_line(ring, ring->lines + next_slot * ring->line_length, block, lanes, next_position);
            if (++next_slot == across->taps) next_slot = 0;
        }
        /* The window's lines are always the newest. */
        const size_t slot = next_slot - taps.count + (next_slot < taps.count ? across->taps : 0);
        const struct window_lines lines = {ring->lines + slot * ring->line_length,
                                           ring->weights + taps.first * along->taps, taps.count};
        sum_row(ring, &lines, lanes, totals);
        const size_t pixel = row * across->pixel_step + ring->outputs.first * along->pixel_step;
        if (lanes->type == HALFK_F16)
            finish_row(block, HALFK_F16, lanes, totals, pixel, ring->outputs.count);
        else
            finish_row(block, HALFK_F32, lanes, totals, pixel, ring->outputs.count);
    }
}

static void convolve_through_ring(const struct depthwise_block *block) {
    struct lanes lanes = lanes_of(block, (struct variant){block->input_type, block->sources != NULL});
    struct ring ring;
    struct range strip = {0, 0};
    for (; strip.first < block->along.outputs; strip.first += strip.count) {
        strip.count = next_run(block->along.outputs - strip.first, block->strip);
        lay_out(&ring, block, strip);
        for (struct range rows = {0, 0}; rows.first < block->across.outputs; rows.first += rows.count) {
            rows.count = next_run(block->across.outputs - rows.first, BAND_ROWS);
            for (size_t channel = 0; channel < block->channels; channel += LANES) {
                move_lanes(&lanes, block, channel);
                widen_weights(&ring, block, &lanes);
                convolve_band(&ring, block, &lanes, rows);
            }
        }
    }
}

const struct depthwise_kernels KERNEL(ring_depthwise) = {.lanes = LANES, .convolve = convolve_through_ring};
