/* The sliding band for windows of 2x2 and 3x3. */
#include "depthwise_slide.h"

BANDS(for_3x3, 3, 1, TALLEST_BAND, false)
BANDS(shorter_3x3, 3, 1, TALLEST_BAND - 1, false)
BANDS(for_3x3_stride_2, 3, 2, TALLEST_BAND, false)
BANDS(shorter_3x3_stride_2, 3, 2, TALLEST_BAND - 1, false)
BANDS(for_2x2, 2, 1, TALLEST_BAND, false)
BANDS(spread_3x3, 3, 1, TALLEST_BAND, true)

/* NULL for any other window. */
static struct bands bands_for(const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    const struct bands none = {0};
    if (p->multiplier > 1)
        return SUMS_ARE_FP32 && is_square(g, 3, 1) ? (struct bands){spread_3x3, spread_3x3} : none;
    if (is_square(g, 3, 1)) return (struct bands){for_3x3, shorter_3x3};
    if (is_square(g, 3, 2)) return (struct bands){for_3x3_stride_2, shorter_3x3_stride_2};
    return is_square(g, 2, 1) ? (struct bands){for_2x2, for_2x2} : none;
}

static bool suits(const struct depthwise_problem *p) {
    return bands_for(p).tallest && fills_bands(&p->geometry);
}

static bool is_able(const struct depthwise_problem *p, struct depthwise_needs *needs) {
    return bands_for(p).tallest && can_slide(p, needs);
}

static void convolve(const struct depthwise_problem *p, const struct region *region, void *scratch) {
    NOTE_RUN(sliding_depthwise);
    (void)scratch;
    convolve_in_bands(p, region, bands_for(p));
}

const struct depthwise_kernel KERNEL(sliding_depthwise) = {suits, is_able, convolve};
