/* Plans depthwise_staged.c's patches: their direction, their size and their place in scratch memory. */
#ifndef HALFK_WINDOW_DEPTHWISE_STAGED_LAYOUT_H
#define HALFK_WINDOW_DEPTHWISE_STAGED_LAYOUT_H

#include "depthwise_sources.h"

enum {
    LONGEST_TILE = PLAIN_LOOPS       ? 4
                   : REGISTERS >= 32 ? 14
                                     : 12,
    LONGEST_PIECE = REGISTERS >= 32 ? 5 : 3,
    MOST_LOADS = PLAIN_LOOPS ? 1 : 4, /* that fill one staged vector */
    SLAB = 16,                        /* of a pixel that is staged in parts */
    WIDEST_PIXEL = 31,
    USUAL_FLOATS = 6 << 10, /* of staged inputs, which stay in L1 */
    MOST_FLOATS = WINDOW_SCRATCH / sizeof(float)
};

/* The taps of a phase lie `period` staged inputs apart. */
struct phases {
    size_t taps, count, period;
};

INLINE struct phases phases_of(const struct axis *axis) {
    return (struct phases){(size_t)axis->taps, smaller(undilated_stride(axis), (size_t)axis->taps),
                           period_of(axis)};
}

INLINE size_t taps_in(struct phases phases, size_t phase) {
    return phases.count == 1 ? phases.taps : divide_up(phases.taps - phase, phases.count);
}

/* A few taps whose inputs lie a pitch apart, like a tile's outputs, and so are loaded once for them all. */
struct piece {
    uint32_t offset, taps;
};

/* Lengths are in floats. A patch takes every `down.period`-th row of outputs, since those share their inputs.
 */
struct layout {
    struct phases down, across;
    size_t pixel; /* the channels of a staged pixel */
    size_t cycle; /* the fewest pixels that fill whole vectors */
    bool runs_down;
    size_t rows, columns; /* the most outputs of a patch */
    size_t line;          /* one phase of one row of inputs */
    size_t phase_rows;    /* of inputs */
    size_t sums_row, weight_row;
    size_t weights, inputs, sums, end; /* where each starts in the scratch memory, after the pieces */
};

/* About the cycles for a tap of a vector, in a tile of this length whose taps share inputs in such numbers.
 * Most loads cross a line of the cache. */
INLINE float tap_cycles(size_t length, size_t sharing) {
    const float latency = 4 / as_float(smaller(length, 8)),
                loading = 0.45f + 0.6f / as_float(smaller(sharing, LONGEST_PIECE));
    return latency > loading ? latency : loading;
}

/* From one of a phase's taps to the next that shares its inputs, in a tile that runs across. */
INLINE size_t sharing_step(const struct layout *l) {
    return l->across.period == 1         ? l->cycle
           : l->cycle % l->across.period ? l->across.taps
                                         : l->cycle / l->across.period;
}

INLINE uint64_t whole_vectors(uint64_t floats) { return (floats + LANES - 1) / LANES * LANES; }

/* Sets the fields up to `runs_down`, and returns the tap_cycles of that direction. */
static float choose_direction(struct layout *l, const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    l->down = phases_of(&g->down);
    l->across = phases_of(&g->across);
    l->pixel = output_channels(p) <= WIDEST_PIXEL ? output_channels(p) : SLAB;
    const int unfilled = __builtin_ctz(LANES) - __builtin_ctz((unsigned)l->pixel | LANES);
    l->cycle = (size_t)1 << unfilled;
    const float down = tap_cycles(undilated_outputs(&g->down, g->output.height), taps_in(l->down, 0));
    /* Across, each row's last pixels may make a tile of one, and every tile is a call. */
    const size_t cycles = g->output.width >> unfilled;
    const float lone = g->output.width > cycles << unfilled ? 1.0f : 0.0f,
                calls = lone + as_float((cycles + LONGEST_TILE - 1) / LONGEST_TILE);
    const float tap = tap_cycles(larger(cycles, 1), divide_up(taps_in(l->across, 0), sharing_step(l)));
    const float across =
        (as_float(cycles) * tap + lone * tap_cycles(1, 1) + calls * 40 / as_float(taps_of(g))) /
        (as_float(cycles) + lone);
    l->runs_down = down <= across;
    return l->runs_down ? down : across;
}

/* Fails if the window is too large. */
static bool lay_out(struct layout *l, const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    choose_direction(l, p);
    const size_t taps = taps_of(g), height = undilated_outputs(&g->down, g->output.height);
    const size_t down_taps = taps_in(l->down, 0), halo = (taps_in(l->across, 0) - 1) * l->across.period;
    l->rows = smaller(height, l->runs_down || down_taps > 1 ? LONGEST_TILE : 1);
    l->weight_row = whole_vectors(l->pixel) + LANES;
    if (taps > MOST_FLOATS / 2 / l->weight_row || halo > MOST_FLOATS) return false;
    l->weights = whole_vectors(taps * sizeof(struct piece) / sizeof(float));
    l->inputs = l->weights + (taps + 1) * l->weight_row;

    /* A patch is several windows wide, or else most inputs would be staged more than once. */
    const size_t lines = l->down.count * (l->rows + down_taps - 1) * l->across.count,
                 step = l->cycle * (l->runs_down ? 1 : LONGEST_TILE);
    const size_t all = g->output.width;
    l->columns = all * lines * l->pixel <= USUAL_FLOATS
                     ? all
                     : smaller(round_up(larger(USUAL_FLOATS / (lines * l->pixel), 3 * halo + 1), step), all);
    for (;;) {
        l->line = whole_vectors((l->columns + halo) * l->pixel) + 2 * LANES; /* the copies overrun */
        l->phase_rows = l->rows + down_taps - 1;
        l->sums_row = whole_vectors(l->columns * l->pixel);
        const uint64_t sums = l->inputs + (uint64_t)l->down.count * l->phase_rows * l->across.count * l->line;
        const uint64_t end = sums + l->rows * l->sums_row + LANES;
        l->sums = (size_t)sums;
        l->end = (size_t)end;
        if (end <= MOST_FLOATS) return true;
        if (l->rows * l->columns == 1) return false;
        *(l->columns > l->rows ? &l->columns : &l->rows) /= 2;
        l->rows = larger(l->rows, 1);
    }
}

#endif
