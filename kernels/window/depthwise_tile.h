/* Depthwise convolution with any window. A tile is a run of neighbouring outputs along the block, by one
 * vector of channels, whose sums stay in registers.
 *
 * At a stride of s, taps t, t + s, t + 2s... of all those outputs read the same inputs, s apart. A piece is a
 * few such taps: it converts each of their inputs once, and multiplies it by every weight that meets it.
 * Every window is a sum of pieces. */
#ifndef HALFK_DEPTHWISE_TILE_H
#define HALFK_DEPTHWISE_TILE_H

#include "depthwise_lanes.h"

/* A tile's sums and a piece's weights leave one register for an input. Sums in fp16 have no conversions to
 * share, so long pieces would gain them little. */
enum {
    LONGEST_TILE = PLAIN_LOOPS       ? 4
                   : REGISTERS >= 32 ? 14
                                     : 10,
    LONGEST_PIECE = PLAIN_LOOPS                        ? 3
                    : REGISTERS >= 32 && SUMS_ARE_FP32 ? 7
                                                       : 5
};

/* What all of a block's tiles share, worked out once since a piece may be only a few dozen instructions. A
 * line is the window's taps along the block, at one position across it. A phase is those that lie a stride
 * apart. */
struct walk {
    size_t phases, phase_taps;
    size_t long_phases;              /* the rest have a tap fewer */
    uint64_t input_step;             /* from one tap of a phase to the next */
    size_t filter_step, filter_line; /* in bytes: to a phase's next tap, and to the next line */
    halfk_type filter_type;
    uint64_t end; /* of a line's inputs */
};

struct tile {
    const struct depthwise_block *block;
    const struct walk *walk;
    size_t pixel, outputs; /* the first output's row in the epilogue's matrices, and their number */
    /* The offset in a line of the first output's first tap. One before the image wraps round, so one
     * comparison with the end finds the padding on both sides. */
    uint64_t offset;
    size_t lines;               /* that are not padding */
    const void *input, *filter; /* of the first of those */
};

/* A piece's first input and first weight, in the tile's first line. */
struct piece {
    const void *input;
    uint64_t offset;
    const char *filter;
};

INLINE void add_piece(vterm *sums, const size_t length, const struct tile *tile, const struct lanes *lanes,
                      const struct piece piece, const size_t taps) {
    const struct walk *walk = tile->walk;
    HIDE(walk);
    const uint64_t step = walk->input_step, end = walk->end;
    const size_t weight_step = walk->filter_step;
    const void *input = piece.input;
    const char *filter = piece.filter;
    ROLLED for (size_t left = tile->lines; left > 0; left--) {
        vterm weights[LONGEST_PIECE];
        load_taps(walk->filter_type, weights, taps, filter, weight_step);
        uint64_t offset = piece.offset;
        UNROLLED (i, length + taps - 1) {
            HIDE(offset);
            if (__builtin_expect(offset < end, 1)) {
                const void *source = element_at(input, lanes->type, (size_t)offset);
                vterm x = spread(lanes, SUMS_ARE_FP32 && lanes->type == HALFK_F16
                                            ? (vterm)load_f16_indexed(source)
                                            : load_terms_as(lanes->type, source));
                UNROLLED (t, taps)
                    if (t <= i && i - t < length) sums[i - t] = add_product(sums[i - t], x, weights[t]);
            }
            offset += step;
        }
        input = element_at(input, lanes->type, tile->block->across.input_step);
        filter += walk->filter_line;
    }
}

INLINE void add_pieces(vterm *sums, const size_t length, const struct tile *tile, const struct lanes *lanes) {
    const struct walk *walk = tile->walk;
    struct piece first = {element_at(tile->input, lanes->type, lanes->first), tile->offset,
                          element_at(tile->filter, walk->filter_type, lanes->channel)};
    ROLLED for (size_t phase = 0; phase < walk->phases; phase++) {
        struct piece piece = first;
        for (size_t left = walk->phase_taps - (phase >= walk->long_phases);;) {
            const size_t taps = next_run(left, LONGEST_PIECE);
            UNROLLED_FROM (size, 1, LONGEST_PIECE + 1)
                if (taps == size) add_piece(sums, length, tile, lanes, piece, size);
            left -= taps;
            if (left == 0) break;
            piece.offset += taps * walk->input_step;
            piece.filter += taps * walk->filter_step;
        }
        first.offset += tile->block->along.input_step;
        first.filter = element_at(first.filter, walk->filter_type, tile->block->along.filter_step);
    }
}

/* `length` is at least the tile's outputs. The sums past those are thrown away. */
INLINE void convolve_tile(const struct tile *tile, const size_t length, struct lanes lanes) {
    const struct depthwise_block *block = tile->block;
    ASSUME(block->channels >= TERM_LANES);
    ROLLED for (size_t channel = 0; channel < block->channels; channel += TERM_LANES) {
        vterm sums[LONGEST_TILE];
        move_lanes(&lanes, block, channel);
        UNROLLED (i, length) sums[i] = first_sum(&lanes);
        add_pieces(sums, length, tile, &lanes);
        if (!PLAIN_LOOPS && lanes.ending != IN_MEMORY) {
            finish_in_registers(&lanes, sums, length, tile->outputs, output_of(block, &lanes, tile->pixel),
                                block->along.pixel_step * block->output.ldc);
            continue;
        }
        _Alignas(vfloat) float totals[LONGEST_TILE + 1][TERM_LANES];
        UNROLLED (i, length) keep_totals(&lanes, sums[i], totals[i]);
        finish_in_memory(block, &lanes, totals[0], tile->pixel, tile->outputs);
    }
}

/* The tiles of `outputs` from `first` on, all the way across the block. */
INLINE void convolve_tiles(const struct depthwise_block *block, size_t first, size_t outputs,
                           const size_t length, const struct variant variant) {
    const struct block_axis *along = &block->along, *across = &block->across;
    const struct lanes lanes = lanes_of(block, variant);
    const size_t phase_taps = divide_up(along->taps, along->stride);
    const struct walk walk = {.phases = smaller(along->stride, along->taps),
                              .phase_taps = phase_taps,
                              .long_phases = along->taps - (phase_taps - 1) * along->stride,
                              .input_step = (uint64_t)along->stride * along->input_step,
                              .filter_step = along->stride * along->filter_step * size_of(block->filter_type),
                              .filter_line = across->filter_step * size_of(block->filter_type),
                              .filter_type = block->filter_type,
                              .end = (uint64_t)along->size * along->input_step};
    ROLLED for (size_t i = 0; i < across->outputs; i++) {
        ptrdiff_t start = start_of(across, i);
        struct range lines = inside(across, start, across->taps);
        size_t position = lines.count ? (size_t)start + lines.first : 0;
        struct tile tile = {
            .block = block,
            .pixel = i * across->pixel_step + first * along->pixel_step,
            .outputs = outputs,
            .offset = (uint64_t)(int64_t)start_of(along, first) * along->input_step,
            .walk = &walk,
            .lines = lines.count,
            .input = element_at(block->input, variant.type, position * across->input_step),
            .filter = element_at(block->filter, block->filter_type, lines.first * across->filter_step)};
        convolve_tile(&tile, length, lanes);
    }
}

/* Blocks with sources are rare, and make do with two lengths of tile. */
INLINE void convolve_in_tiles(const struct depthwise_block *block, const struct variant variant) {
    const bool spreads = variant.spreads;
    ROLLED for (size_t first = 0, outputs; first < block->along.outputs; first += outputs) {
        outputs = next_run(block->along.outputs - first, spreads ? smaller(LONGEST_TILE, 7) : LONGEST_TILE);
        if (outputs == 1 && !PLAIN_LOOPS)
            convolve_tiles(block, first, outputs, 1, variant);
        else if ((outputs <= 4 && !spreads) || LONGEST_TILE == 4)
            convolve_tiles(block, first, outputs, 4, variant);
        else if (outputs <= 7 || spreads)
            convolve_tiles(block, first, outputs, 7, variant);
        else if (outputs <= 10 || LONGEST_TILE == 10)
            convolve_tiles(block, first, outputs, 10, variant);
        else
            convolve_tiles(block, first, outputs, 14, variant);
    }
}

#endif
