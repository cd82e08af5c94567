/* The sliding band for a window of 5x5, which takes 32 registers. */
#include "depthwise_slide.h"

TYPED_KERNEL(slide_5x5, convolve_in_bands(block, 5, 1, (struct variant){type, false}))
TYPED_KERNEL(slide_5x5_stride_2, convolve_in_bands(block, 5, 2, (struct variant){type, false}))

static void convolve(const struct depthwise_block *block) {
    block->along.stride == 1 ? slide_5x5(block) : slide_5x5_stride_2(block);
}

const struct depthwise_kernels KERNEL(depthwise_5x5) = {.lanes = LANES, .convolve = convolve};
