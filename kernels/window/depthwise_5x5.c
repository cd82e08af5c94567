/* The sliding band for a window of 5x5, which takes 32 registers. */
#include "depthwise_slide.h"

BANDS(for_5x5, 5, 1, TALLEST_BAND, false)
BANDS(shorter_5x5, 5, 1, TALLEST_BAND - 1, false)
BANDS(for_5x5_stride_2, 5, 2, TALLEST_BAND, false)
BANDS(shorter_5x5_stride_2, 5, 2, TALLEST_BAND - 1, false)

/* Tiles skip more of the padding, and are as fast where they load little and conversions are cheap. */
static bool suits(const struct depthwise_problem *p) {
    const struct geometry *g = &p->geometry;
    const bool saves_loads =
        p->input_type == HALFK_F32 || g->down.stride > 1 || p->target.tuning->costly_conversions;
    return g->down.taps == 5 && saves_loads && undilated_outputs(&g->down, g->output.height) >= 3 &&
           fills_bands(g);
}

static bool is_able(const struct depthwise_problem *p, struct depthwise_needs *needs) {
    return p->multiplier == 1 && (is_square(&p->geometry, 5, 1) || is_square(&p->geometry, 5, 2)) &&
           can_slide(p, needs);
}

static void convolve(const struct depthwise_problem *p, const struct region *region, void *scratch) {
    NOTE_RUN(depthwise_5x5);
    (void)scratch;
    convolve_in_bands(p, region,
                      undilated_stride(&p->geometry.down) == 1
                          ? (struct bands){for_5x5, shorter_5x5}
                          : (struct bands){for_5x5_stride_2, shorter_5x5_stride_2});
}

const struct depthwise_kernel KERNEL(depthwise_5x5) = {suits, is_able, convolve};
