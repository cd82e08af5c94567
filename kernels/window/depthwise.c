/* Depthwise convolution: chooses between the sliding band and the general tile, and has the plain loop. */
#include "depthwise_slide.h"
#include "depthwise_tile.h"

TYPED_KERNEL(slide_3x3, convolve_in_bands(block, 3, 1, (struct variant){type, false}))
TYPED_KERNEL(slide_3x3_stride_2, convolve_in_bands(block, 3, 2, (struct variant){type, false}))
TYPED_KERNEL(slide_2x2, convolve_in_bands(block, 2, 1, (struct variant){type, false}))
TYPED_KERNEL(slide_3x3_with_sources, convolve_in_bands(block, 3, 1, (struct variant){type, true}))
TYPED_KERNEL(tile, convolve_in_tiles(block, (struct variant){type, false}))
TYPED_KERNEL(tile_with_sources, convolve_in_tiles(block, (struct variant){type, true}))

static void convolve(const struct depthwise_block *block) {
    const bool spreads = SUMS_ARE_FP32 && block->sources, may_slide = !PLAIN_LOOPS;
    if (may_slide && is_square(block, 3, 1))
        spreads ? slide_3x3_with_sources(block) : slide_3x3(block);
    else if (spreads)
        tile_with_sources(block);
    else if (may_slide && is_square(block, 3, 2))
        slide_3x3_stride_2(block);
    else if (may_slide && is_square(block, 2, 1))
        slide_2x2(block);
    else
        tile(block);
}

#if defined(HALF_ARITHMETIC)

const struct depthwise_kernels KERNEL(depthwise) = {.lanes = TERM_LANES, .convolve = convolve};

#else

/* The sums of up to a vector of channels, for output `i` along the block and `j` across it. */
INLINE vfloat plain_sum(const struct depthwise_block *block, size_t i, size_t j, size_t channel) {
    const struct block_axis *along = &block->along, *across = &block->across;
    const struct range taps = inside(along, start_of(along, i), along->taps);
    const struct range lines = inside(across, start_of(across, j), across->taps);
    const size_t count = smaller(block->channels - channel, LANES);
    const size_t first = block->sources ? (size_t)block->sources[channel] : channel;
    vint sources = {0};
    ROLLED for (size_t lane = 0; lane < count; lane++) {
        sources[lane] = block->sources ? block->sources[channel + lane] - (int32_t)first : (int32_t)lane;
    }

    const struct epilogue *e = &block->output;
    vfloat sum = e->bias ? load_weights(e->bias_type, e->bias, channel, count) : splat(0);
    ROLLED for (size_t line = lines.first; line < lines.first + lines.count; line++) {
        const size_t input = ((size_t)start_of(across, j) + line) * across->input_step + first;
        ROLLED for (size_t t = taps.first; t < taps.first + taps.count; t++) {
            size_t position = (size_t)start_of(along, i) + t;
            vfloat x = load_as(block->input_type, block->input, input + position * along->input_step,
                               block->input_channels - first);
            vfloat weights =
                load_weights(block->filter_type, block->filter,
                             line * across->filter_step + t * along->filter_step + channel, count);
            sum = multiply_add(permute(x, sources), weights, sum);
        }
    }
    return sum;
}

static void convolve_plainly(const struct depthwise_block *block) {
    struct epilogue output = block->output;
    output.bias = NULL; /* the sums start from it */
    for (size_t j = 0; j < block->across.outputs; j++) {
        for (size_t i = 0; i < block->along.outputs; i++) {
            size_t pixel = j * block->across.pixel_step + i * block->along.pixel_step;
            for (size_t channel = 0; channel < block->channels; channel += LANES) {
                vfloat sum = plain_sum(block, i, j, channel);
                halfk_tile tile = {pixel, channel, 1, smaller(block->channels - channel, LANES)};
                KERNEL(finish)(&output, (const float *)&sum, LANES, tile);
            }
        }
    }
}

const struct depthwise_kernels KERNEL(depthwise) = {LANES, convolve, convolve_plainly};

#endif
