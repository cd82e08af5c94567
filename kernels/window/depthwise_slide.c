/* The sliding band for windows of 2x2 and 3x3. */
#include "depthwise_slide.h"

BANDS(for_3x3, 3, 1, false)
BANDS(for_3x3_stride_2, 3, 2, false)
BANDS(for_2x2, 2, 1, false)
BANDS(for_3x3_with_multiplier, 3, 1, true)

static const struct bands *bands_for(const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    if (is_square(g, 3, 1)) return SUMS_ARE_FP32 && p->multiplier > 1 ? &for_3x3_with_multiplier : &for_3x3;
    if (p->multiplier > 1) return NULL;
    return is_square(g, 3, 2) ? &for_3x3_stride_2 : is_square(g, 2, 1) ? &for_2x2 : NULL;
}

static bool suits(const struct depthwise_problem *p) { return bands_for(p) && fills_bands(&p->geometry); }

static bool is_able(const struct depthwise_problem *p, struct depthwise_needs *needs) {
    return bands_for(p) && can_slide(p, needs);
}

static void convolve(const struct depthwise_problem *p, const struct region *region, void *scratch) {
    (void)scratch;
    convolve_in_bands(p, region, bands_for(p));
}

const struct depthwise_kernel KERNEL(sliding_depthwise) = {suits, is_able, convolve};
