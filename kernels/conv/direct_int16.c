/* Direct convolution in int16, with a multiplication for every pair of products. */
#define CROSSES false

#include "direct_int16.h"

static void multiply(const struct direct_block *block) {
    NOTE_RUN(direct_int16);
    run_strips((struct direct_tile){.block = block});
}

#if defined(__AVXVNNI__)
#define SCALING_SET avx2 /* VNNI adds nothing to it */
#else
#define SCALING_SET HALFK_SET
#endif

const struct direct_kernels KERNEL(direct_int16) = {
    LANES, PIXELS, 2, LOADS, HAS_MASKS, NULL, multiply, KERNEL_OF(SCALING_SET, scale_band)};
