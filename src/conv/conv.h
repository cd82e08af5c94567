/* A created convolution, and the algorithms that pack and run one. */
#ifndef HALFK_CONV_H
#define HALFK_CONV_H

#include "base/error.h"
#include "conv/contract.h"
#include "gemm/balance.h"
#include "window/geometry.h"

/* Each algorithm's choices, which are made once, since the packed filter follows from them. */

struct implicit_plan {
    const struct gemm_method *method;
    /* Where a pixel has too few channels, a packed row of A gathers several taps: 1 or all, on each axis. */
    size_t folded_lines, folded_columns;
    bool rows_overlap;             /* neighbouring rows share their packed pixels, so folding costs nothing */
    size_t tap_lines, tap_columns; /* those that are left */
    /* A packed row is cut into its frames, or is one part, and each part into slices, whose last may be
     * shorter. */
    size_t depth, part_depth, slice_depth;
    size_t panel_stride;
};

struct winograd_plan {
    const struct gemm_method *method;
    const struct winograd_transforms *transforms;
    const struct position_scaling_kernel *scaler; /* or NULL */
    size_t positions;
    size_t segments, depth; /* a group's input channels, padded with zeros to make equal segments */
    size_t panel_stride;
};

struct small_group_plan {
    const struct small_group_kernels *kernels;
    size_t group_lanes, turns;
    size_t groups_in_vector;
};

/* How one kernel takes a direct convolution's windows and weights. */
struct direct_layout {
    const struct direct_kernels *kernels;
    size_t lanes_per_output, segment_steps, runs;
    double cycles; /* roughly, for one pixel of one group */
};

struct direct_plan {
    struct direct_layout floats, integers; /* the second may have no kernels */
    size_t segments, segment_values;
    size_t chunk, segment_chunks; /* the values that the guard takes at once, and the most chunks that a
                                     segment touches */
    bool has_extreme_weights;     /* whose steps, times a band's, might leave fp32's range */
};

/* In normwise precision an output may feel the input this many pixels from its window, and no farther. */
enum { PROMISED_REACH = 4 };

struct halfk_conv {
    const struct conv_algorithm *algorithm;
    struct target target;
    halfk_precision precision;
    size_t groups, channels, outputs; /* of one group, in and out */
    /* A window over several frames is a plain one over their channels, side by side: [frame][channel]. */
    size_t inputs;
    halfk_window window; /* this and the next have no 0 that stands for 1 */
    halfk_depth_window frames;
    enum evenness evenness; /* of the filter, in normwise precision */
    union {
        struct implicit_plan implicit;
        struct winograd_plan winograd;
        struct small_group_plan small_groups;
        struct direct_plan direct;
        halfk_type depthwise_type; /* of its weights */
    };
    /* The convolution owns these. */
    float *bias; /* with a panel of zeros after it; or NULL */
    /* Those of the filter's balance, or NULL. A group's lifts repeat, to the length of a packed row. */
    float *scales, *lifts;
    void *weights;
    int32_t *lane_tables; /* for small groups */
};

INLINE size_t conv_taps(const halfk_conv *conv) { return conv->window.height * conv->window.width; }

/* Whether each image of the output comes from the same image of the input, and no other. */
INLINE bool conv_is_planar(const halfk_conv *conv) {
    const halfk_depth_window *w = &conv->frames;
    return w->taps == 1 && w->stride == 1 && w->pad_front == 0 && w->pad_back == 0;
}

/* Whether F32 operands are rounded to fp16 first. */
INLINE bool conv_rounds(const halfk_conv *conv) { return conv->precision != HALFK_NORMWISE; }

/* A checked call, with at least one output. */
struct conv_call {
    const char *name;
    const halfk_conv *conv;
    struct geometry geometry; /* its batch counts the output's frames */
    struct axis frames;
    size_t output_frames; /* for each input of the caller's batch */
    const void *input;
    halfk_type input_type;
    size_t input_ld;
    struct epilogue output; /* a matrix with a row for each pixel */
};

INLINE size_t output_pixels(const struct conv_call *call) {
    halfk_shape output = call->geometry.output;
    return output.batch * output.height * output.width;
}

/* The products of the direct sum. */
INLINE double direct_products(const struct conv_call *call) {
    const halfk_conv *conv = call->conv;
    return (double)output_pixels(call) *
           (double)(conv->groups * conv->outputs * conv->inputs * conv_taps(conv));
}

#define NO_FRAME SIZE_MAX

/* The input's image under one tap of an output's image; or NO_FRAME, in the padding. */
INLINE size_t frame_under(const struct conv_call *call, size_t image, size_t tap) {
    if (conv_is_planar(call->conv)) return image;
    const struct axis *axis = &call->frames;
    size_t frame =
        (size_t)(window_start(axis, image % call->output_frames) + (ptrdiff_t)tap * axis->dilation);
    return frame < (size_t)axis->size ? image / call->output_frames * (size_t)axis->size + frame : NO_FRAME;
}

/* Whether the taps that an image has in the padding's frames are left out. That parts its products from its
 * neighbours', which a small one would feel. */
INLINE bool skips_frames(const struct conv_call *call, size_t least_pixels) {
    const halfk_shape output = call->geometry.output;
    return call->frames.taps > 1 && call->frames.pad_before + call->frames.pad_after > 0 &&
           output.height * output.width >= least_pixels;
}

/* The taps that have a frame; or all, if none has. */
INLINE struct range taps_with_frames(const struct conv_call *call, size_t image) {
    const struct axis *axis = &call->frames;
    const struct range taps = unpadded(axis, window_start(axis, image % call->output_frames),
                                       (size_t)axis->taps, (size_t)axis->dilation);
    return taps.count > 0 ? taps : (struct range){0, (size_t)axis->taps};
}

/* The pixel must be inside the image. */
INLINE const void *input_at(const struct conv_call *call, size_t frame, ptrdiff_t y, ptrdiff_t x,
                            size_t channel) {
    halfk_shape input = call->geometry.input;
    size_t pixel = (frame * input.height + (size_t)y) * input.width + (size_t)x;
    return element_at(call->input, call->input_type, pixel * call->input_ld + channel);
}

/* A copy of the source's filter, as HWIO floats, which the convolution's precision has rounded or not. */
struct filter {
    const float *weights;
    halfk_type source_type;
};

/* How an algorithm multiplies a balanced filter. */
struct product_plan {
    bool in_integers;
    /* Of a packed row of A, which is whole pixels of a group's channels, or one and some zeros. */
    size_t depth;
    bool transforms; /* the filter, and so cannot keep even an F16 one exactly */
};

/* pack and run fail only for want of memory. */
struct conv_algorithm {
    /* Fills in the plan, or returns false if the algorithm does not suit this convolution. */
    bool (*plan)(halfk_conv *conv);
    /* NULL if the algorithm keeps a normwise filter's range by itself. */
    struct product_plan (*product)(const halfk_conv *conv);
    halfk_status (*pack)(const char *call, halfk_conv *conv, struct filter filter);
    halfk_status (*run)(const struct conv_call *call, const halfk_threadpool *threads);
};

extern const struct conv_algorithm halfk_conv_without_terms, halfk_conv_depthwise, halfk_conv_small_groups,
    halfk_conv_pointwise, halfk_conv_winograd, halfk_conv_implicit_gemm, halfk_conv_direct_in_integers,
    halfk_conv_direct_in_floats;

/* For one pixel of one group, or infinity if they are not small. */
double halfk_cycles_of_small_groups(halfk_conv conv);

/* The lifts of a packed row of A, from its value `first` on; or NULL. */
INLINE const float *lifts_from(const halfk_conv *conv, size_t group, size_t first) {
    return conv->lifts ? conv->lifts + group * conv->algorithm->product(conv).depth + first : NULL;
}

/* Checks the window along a depth, which is not 0. */
halfk_status halfk_check_frames(const char *call, size_t depth, const halfk_depth_window *window,
                                bool ceil_mode, struct axis *axis, size_t *outputs);

/* Zeroed memory for halfk_free_aligned; or NULL, with the error set. The product may overflow. */
void *halfk_conv_allocate(const char *call, size_t count, size_t bytes_each);

/* Gives SIZE_MAX on overflow, which no allocation can then satisfy. */
INLINE size_t saturating_product(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

/* Places the next array in a task's scratch, of which *bytes are taken, and returns its offset. */
INLINE size_t reserve(size_t *bytes, size_t array_bytes) {
    size_t offset = *bytes;
    *bytes += round_up_to_power(array_bytes, CACHE_LINE);
    return offset;
}

#endif
