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

/* A line is the window's taps along the block, at one position across it. */
struct tile {
    const struct depthwise_block *block;
    size_t pixel, outputs;           /* the first output's row in the epilogue's matrices, and their number */
    ptrdiff_t start;                 /* the position of the first output's first tap */
    size_t phase_taps;               /* the most taps of a line that lie a stride apart */
    size_t lines;                    /* that are not padding */
    const halfk_f16 *input, *filter; /* of the first of those */
};

INLINE void add_piece(vterm *sums, const size_t length, const struct tile *tile, const struct lanes *lanes,
                      size_t first_tap, const size_t taps) {
    const struct depthwise_block *block = tile->block;
    HIDE(block);
    const struct block_axis *along = &block->along, *across = &block->across;
    const halfk_f16 *input = tile->input + lanes->first;
    const halfk_f16 *filter = tile->filter + first_tap * along->filter_step + lanes->channel;
    /* An offset before the image wraps round, so one comparison finds the padding at both ends. */
    const uint64_t first = (uint64_t)(int64_t)(tile->start + (ptrdiff_t)first_tap) * along->input_step;
    const uint64_t step = (uint64_t)along->stride * along->input_step, end = along->size * along->input_step;
    const size_t weight_step = along->stride * along->filter_step;
    ROLLED for (size_t line = 0; line < tile->lines; line++) {
        vterm weights[LONGEST_PIECE];
        const halfk_f16 *weight = filter;
        UNROLLED (t, taps) {
            HIDE(weight);
            weights[t] = load_terms(weight);
            weight += weight_step;
        }
        uint64_t offset = first;
        UNROLLED (i, length + taps - 1) {
            HIDE(offset);
            if (__builtin_expect(offset < end, 1)) {
                vterm x = spread(lanes, SUMS_ARE_FP32 ? (vterm)load_f16_indexed(input + offset)
                                                      : load_terms(input + offset));
                UNROLLED (t, taps)
                    if (t <= i && i - t < length) sums[i - t] = add_product(sums[i - t], x, weights[t]);
            }
            offset += step;
        }
        input += across->input_step;
        filter += across->filter_step;
    }
}

INLINE void add_pieces(vterm *sums, const size_t length, const struct tile *tile, const struct lanes *lanes) {
    const size_t taps = tile->block->along.taps, stride = tile->block->along.stride;
    /* A phase is the taps that lie a stride apart. The later phases may have one fewer. */
    const size_t phases = smaller(stride, taps);
    size_t most = tile->phase_taps;
    ROLLED for (size_t phase = 0; phase < phases; phase++) {
        if (phase + (most - 1) * stride >= taps) most--;
        ROLLED for (size_t done = 0, piece; done < most; done += piece) {
            piece = next_run(most - done, LONGEST_PIECE);
            UNROLLED_FROM (size, 1, LONGEST_PIECE + 1)
                if (piece == size) add_piece(sums, length, tile, lanes, phase + done * stride, size);
        }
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
                           const size_t length, const bool spreads) {
    const struct block_axis *along = &block->along, *across = &block->across;
    const struct lanes lanes = lanes_of(block, spreads);
    const size_t phase_taps = divide_up(along->taps, along->stride);
    ROLLED for (size_t i = 0; i < across->outputs; i++) {
        ptrdiff_t start = start_of(across, i);
        struct range lines = inside(across, start, across->taps);
        size_t position = lines.count ? (size_t)start + lines.first : 0;
        struct tile tile = {.block = block,
                            .pixel = i * across->pixel_step + first * along->pixel_step,
                            .outputs = outputs,
                            .start = start_of(along, first),
                            .phase_taps = phase_taps,
                            .lines = lines.count,
                            .input = block->input + position * across->input_step,
                            .filter = block->filter + lines.first * across->filter_step};
        convolve_tile(&tile, length, lanes);
    }
}

/* Blocks with sources are rare, and make do with two lengths of tile. */
INLINE void convolve_in_tiles(const struct depthwise_block *block, const bool spreads) {
    ROLLED for (size_t first = 0, outputs; first < block->along.outputs; first += outputs) {
        outputs = next_run(block->along.outputs - first, spreads ? smaller(LONGEST_TILE, 7) : LONGEST_TILE);
        if (outputs == 1 && !PLAIN_LOOPS)
            convolve_tiles(block, first, outputs, 1, spreads);
        else if ((outputs <= 4 && !spreads) || LONGEST_TILE == 4)
            convolve_tiles(block, first, outputs, 4, spreads);
        else if (outputs <= 7 || spreads)
            convolve_tiles(block, first, outputs, 7, spreads);
        else if (outputs <= 10 || LONGEST_TILE == 10)
            convolve_tiles(block, first, outputs, 10, spreads);
        else
            convolve_tiles(block, first, outputs, 14, spreads);
    }
}

#endif
