/* Depthwise convolution with any window. A tile is a few outputs along a block, by one vector of channels,
 * whose sums stay in registers.
 *
 * A line is the window's taps along the block, at one position across it. At a stride of s, its taps t, t +
 * s, t + 2s... read the same inputs for neighbouring outputs: they are a phase. A piece is a few taps of a
 * phase. It loads each of their inputs once, and multiplies it by every weight that meets it. */
#ifndef HALFK_DEPTHWISE_TILE_H
#define HALFK_DEPTHWISE_TILE_H

#include "depthwise_block.h"

/* A tile's sums and a piece's weights leave one register for an input. */
enum {
    LONGEST_TILE = PLAIN_LOOPS       ? 8
                   : REGISTERS >= 32 ? 14
                                     : 10,
    LONGEST_PIECE = PLAIN_LOOPS       ? 3
                    : REGISTERS >= 32 ? 7
                                      : 5,
    MOST_PIECES = 256 /* in a line */
};

/* A permutation takes another register. */
INLINE size_t longest_piece(bool permutes) { return LONGEST_PIECE - (permutes && REGISTERS < 32); }

struct phases {
    size_t count;
    size_t period; /* from one of a tile's outputs to the next */
};

/* With dilation, neighbours share no inputs. Those that do are spaced further apart, and may be too few. */
INLINE struct phases phases_of(const struct axis *axis, bool spaced) {
    const size_t taps = (size_t)axis->taps, period = period_of(axis);
    return spaced || period == 1 ? (struct phases){smaller(undilated_stride(axis), taps), period}
                                 : (struct phases){taps, 1};
}

/* Without masks, whole vectors are loaded from the inputs, the filter and the bias, however few the channels.
 */
void KERNEL(convolve_tiles)(const struct block *block, bool spaced);

/* ---- The cost, in cycles. The constants were fitted to timings. ---- */

/* About how many of a window's taps are not padding. */
INLINE float useful_taps(const struct axis *axis, size_t outputs) {
    const float taps = (float)axis->taps, before = (float)axis->pad_before, after = (float)axis->pad_after;
    if (axis->pad_before + axis->pad_after == 0) return taps;
    const float dilation = (float)axis->dilation, most = ((float)axis->size + dilation - 1) / dilation;
    const float lost = (before * (before + dilation) + after * (after + dilation)) /
                       (2 * dilation * (float)axis->stride * as_float(outputs));
    const float useful = slowest(taps - lost, slowest(0.5f * taps, 1));
    return useful < most ? useful : most;
}

/* What one input costs: on the load ports, and on the multipliers' own. */
struct input_cost {
    float loading, competing;
};

/* One direction of an image. */
struct side {
    const struct axis *axis;
    size_t outputs;
    float taps; /* that are useful */
};

INLINE float cycles_along(struct side along, struct side across, struct phases phases,
                          struct input_cost input) {
    if (phases.count + (size_t)along.axis->taps / longest_piece(true) > MOST_PIECES) return INFINITY;
    const size_t each = phases.period == 1 ? along.outputs : divide_up(along.outputs, phases.period);
    const float tiles = as_float(phases.period * ((each + LONGEST_TILE - 1) / LONGEST_TILE)),
                outputs = as_float(along.outputs), shares = as_float(phases.count);
    const float weights = tiles * (float)along.axis->taps, pieces = tiles * shares;
    const float inputs = outputs * (shares < along.taps ? shares : along.taps) + weights - pieces;
    const float multiplying = 0.5f * outputs * along.taps + input.competing * inputs,
                loading = input.loading * inputs + 0.5f * weights, waiting = 2.5f * tiles * along.taps;
    const float line = slowest(slowest(multiplying, loading), waiting) + 2 * pieces;
    return as_float(across.outputs) * (across.taps * line + outputs + 4 * pieces + 10 * tiles);
}

INLINE struct course course_along(struct side along, struct side across, struct input_cost input) {
    const float neighbours = cycles_along(along, across, phases_of(along.axis, false), input);
    const struct phases spaced = phases_of(along.axis, true);
    const float apart = spaced.period == 1 || spaced.period >= along.outputs
                            ? INFINITY
                            : 1.1f * cycles_along(along, across, spaced, input);
    return (struct course){.spaced = apart < neighbours, .cycles = apart < neighbours ? apart : neighbours};
}

/* For one vector of channels of one image. Tiles run down it only if that gains by the factor `handicap`. */
INLINE struct course best_course(const struct axis *down, size_t height, const struct axis *across,
                                 size_t width, struct input_cost input, float handicap) {
    const struct side rows = {down, height, useful_taps(down, height)},
                      columns = {across, width, useful_taps(across, width)};
    const struct course level = course_along(columns, rows, input);
    if (height == 1 && level.cycles < INFINITY) return level;
    struct course upright = course_along(rows, columns, input);
    upright.runs_down = true;
    upright.cycles *= handicap;
    return upright.cycles < level.cycles ? upright : level;
}

#endif
