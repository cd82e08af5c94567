/* How one depthwise convolution will run. It depends on the problem alone, and never on the threads. */
#ifndef HALFK_WINDOW_DEPTHWISE_PLAN_H
#define HALFK_WINDOW_DEPTHWISE_PLAN_H

#include "depthwise.h"
#include "regions.h"

enum {
    TILE_OUTPUTS = 14, /* about as many as a kernel takes at once */
    PATCH_SCRATCH = 2 * WINDOW_SCRATCH,
    NARROW_LANES = 8 /* of AVX2 */
};

struct depthwise_plan {
    const struct depthwise_problem *problem;
    size_t channels; /* of the output */
    size_t lanes;
    depthwise_kernel *kernel;
    bool runs_down;           /* the kernel shares inputs between rows, not between columns */
    size_t strip, ring_bytes; /* for the ring kernel, or else 0 */
    /* For a convolution that goes through copies, as depthwise_patches.c describes. */
    bool has_slabs;
    size_t group;                     /* the outputs that the kernel takes for one; 1 without patches too */
    size_t patch_rows, patch_columns; /* of the output; 0 without patches */
};

/* One direction of a view, with the steps of struct block_axis. */
struct view_axis {
    struct axis window;
    size_t input_step, filter_step, pixel_step;
};

/* One image's convolution, or a patch's. */
struct depthwise_view {
    struct view_axis down, across;
    const void *input, *filter;
    size_t input_channels; /* that may be read at each position */
    struct epilogue output;
    void *ring;
};

/* Fills in the plan and returns true, if the ring kernel is the best. */
bool halfk_plan_ring(struct depthwise_plan *plan);

/* Sizes the patches for the plan's group or slabs. It fails if a window is too large to copy. */
bool halfk_plan_patches(struct depthwise_plan *plan);

struct depthwise_view halfk_view_of_image(const struct depthwise_plan *plan, size_t image, void *ring);
void halfk_convolve_view(const struct depthwise_plan *plan, const struct depthwise_view *view,
                         const struct region *region);
void halfk_convolve_patches(const struct depthwise_plan *plan, const struct region *region, void *scratch);

INLINE size_t greatest_common_divisor(size_t a, size_t b) {
    while (b > 0) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* With a dilation of d, a window reads every d-th input, and so does every `period`-th window after it. Those
 * windows are a convolution without dilation, of an image d times smaller. */
INLINE size_t period_of(const struct axis *axis) {
    size_t dilation = (size_t)axis->dilation;
    return dilation == 1 ? 1 : dilation / greatest_common_divisor((size_t)axis->stride, dilation);
}

INLINE size_t undilated_stride(const struct axis *axis) {
    size_t stride = (size_t)axis->stride;
    return axis->dilation == 1 ? stride : stride / greatest_common_divisor(stride, (size_t)axis->dilation);
}

INLINE size_t undilated_outputs(const struct axis *axis, size_t outputs) {
    return axis->dilation == 1 ? outputs : divide_up(outputs, period_of(axis));
}

/* Whether to take a specialised kernel: where it pays, unless a test has forced it or the usual one. */
INLINE bool is_chosen(struct target target, const struct kernel_choice *choice, bool pays) {
    if (!target.forced) return pays;
    return target.forced == choice ||
           (pays && target.forced != choose_kernel(target, halfk_depthwise_choices));
}

/* Moves an epilogue's corner. */
INLINE struct epilogue epilogue_from(struct epilogue e, size_t pixel, size_t channel) {
    e.c = output_at(e.c, e.c_type, pixel * e.ldc + channel);
    if (e.residual) e.residual = element_at(e.residual, e.residual_type, pixel * e.ldr + channel);
    if (e.bias) e.bias = element_at(e.bias, e.bias_type, channel);
    return e;
}

#endif
