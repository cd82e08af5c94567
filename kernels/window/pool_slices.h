/* Cuts a block of pooling into slices. A slice is a few vectors whose windows are taken together, so that
 * one's additions need not wait for the last. They are neighbouring channels, pixels or rows: whichever
 * wastes least. */
#ifndef HALFK_POOL_SLICES_H
#define HALFK_POOL_SLICES_H

#include "contract.h"
#include "lanes.h"

enum { SLICE = PLAIN_LOOPS ? 1 : 4 };

/* In bytes. The last turn overlaps the one before, rather than pass the end. */
struct loop {
    size_t input_step, output_step, last_input, last_output;
};

enum { ROWS, PIXELS, CHANNELS, LOOPS };

struct slicing {
    struct loop loops[LOOPS];
    size_t vectors; /* in a slice: 1, SLICE, or the widest */
    bool takes_channels;
    size_t input_step, output_step, scale_step; /* from each to the next */
    size_t stored;                              /* the lanes of each */
    bool compacts;                              /* the outputs are not side by side in a vector of inputs */
    vint sources;
    ptrdiff_t last_whole_load; /* the last offset of a slice that can be taken at once, in whole vectors */
    /* Within a row, the last offset of an output whose later pixels overwrite what a whole store spills. */
    ptrdiff_t last_spill;
};

/* For `count` of something, of which a vector takes `each`. */
INLINE struct loop loop_over(size_t count, size_t each, size_t input_step, size_t output_step) {
    return (struct loop){each * input_step, each * output_step, (count - each) * input_step,
                         (count - each) * output_step};
}

/* The share of the work that overlapping repeats, in 64ths; or more than all if no slice fits. */
INLINE size_t waste_of(size_t count, size_t slice) {
    return count < slice ? 128
           : count > 64 * slice
               ? 0
               : 64 * (uint32_t)(slice - 1 - ((uint32_t)count - 1) % (uint32_t)slice) / (uint32_t)count;
}

/* `loop` is the one along which the slices lie. */
INLINE void lengthen_slices(struct slicing *s, struct loop *loop, size_t vectors) {
    const size_t more = vectors - s->vectors;
    *loop = (struct loop){vectors * s->input_step, vectors * s->output_step,
                          loop->last_input - more * s->input_step, loop->last_output - more * s->output_step};
    s->vectors = vectors;
}

/* `size` is an input's. Only floats can be compacted. */
INLINE void cut_into_slices(struct slicing *s, const struct pool_block *b, const size_t size,
                            const size_t lanes, const size_t widest) {
    const size_t output_size = size_of(b->output_type);
    struct pool_axis pixels = b->pixels;
    size_t channels = b->channels, joined = 1;
    const bool is_dense = pixels.output_step == channels * output_size;
    if (is_dense && pixels.input_step == channels * size) { /* they are one pixel of many channels */
        channels *= pixels.count;
        pixels.count = 1;
    } else if (is_dense && lanes == LANES)
        joined = smaller(pixels_in_a_vector(pixels.input_step / size, channels, lanes), pixels.count);
    const size_t each = smaller(channels, lanes);
    s->loops[ROWS] = loop_over(b->rows.count, 1, b->rows.input_step, b->rows.output_step);
    s->loops[PIXELS] = loop_over(pixels.count, joined, pixels.input_step, pixels.output_step);
    s->loops[CHANNELS] = loop_over(channels, each, size, output_size);
    s->stored = joined * each;
    s->compacts = joined > 1;
    if (s->compacts)
        s->sources = (lane_numbers() + divide_lanes(lane_numbers(), channels) *
                                           (int32_t)(pixels.input_step / size - channels)) &
                     (LANES - 1);

    /* Channels are the cheapest to address, rows the furthest apart, and wide slices the fewest. */
    size_t vectors = 1, along = CHANNELS, least = 128;
    for (size_t width = SLICE; width <= widest; width *= 2) {
        const size_t wastes[LOOPS] = {waste_of(b->rows.count, width) + 14,
                                      waste_of(pixels.count, width * joined) + 4,
                                      waste_of(channels, width * lanes)};
        least += least < 128 ? 10 : 0;
        UNROLLED (i, LOOPS)
            if (wastes[i] < least) least = wastes[i], vectors = width, along = i;
    }
    s->takes_channels = along == CHANNELS;
    struct loop *loop = &s->loops[along];
    s->vectors = 1;
    s->input_step = loop->input_step;
    s->output_step = loop->output_step;
    s->scale_step = along == ROWS ? 0 : loop->input_step;
    lengthen_slices(s, loop, vectors);
    s->last_whole_load = vectors > 1 ? PTRDIFF_MAX : -1;
    s->last_spill = PTRDIFF_MAX;
    if (channels >= lanes || vectors == 1) return;
    s->last_whole_load = (const char *)b->input_end - (const char *)b->input -
                         (ptrdiff_t)(b->reach + (vectors - 1) * s->input_step + lanes * size);
    s->last_spill = s->stored == lanes ? PTRDIFF_MAX
                    : !is_dense
                        ? -1
                        : (ptrdiff_t)(s->loops[PIXELS].last_output - (lanes - s->stored) * output_size);
}

#endif
