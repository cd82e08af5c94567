/* A created convolution, and the algorithms that pack and run one. */
#ifndef HALFK_CONV_H
#define HALFK_CONV_H

#include "base/error.h"
#include "conv/contract.h"
#include "gemm/contract.h"
#include "window/geometry.h"

/* Each algorithm's choices, which are made once, since the packed filter follows from them. */

struct implicit_plan {
    const struct gemm_method *method;
    /* Where a pixel has too few channels, a packed row of A gathers several taps: 1 or all, on each axis. */
    size_t folded_lines, folded_columns;
    bool rows_overlap;             /* neighbouring rows share their packed pixels, so folding costs nothing */
    size_t tap_lines, tap_columns; /* those that are left */
    size_t depth, slice_depth;     /* of a packed row: in all, and in each slice but the last */
    size_t panel_stride;
};

struct winograd_plan {
    const struct gemm_method *method;
    const struct winograd_transforms *transforms;
    size_t positions;
    size_t segments, depth; /* a group's input channels, padded with zeros to make equal segments */
    size_t panel_stride;
};

struct small_group_plan {
    const struct small_group_kernels *kernels;
    size_t group_lanes;
    size_t groups_in_vector;
};

struct halfk_conv {
    const struct conv_algorithm *algorithm;
    struct target target;
    halfk_precision precision;
    size_t groups, inputs, outputs; /* the channels of one group */
    halfk_window window;            /* with no stride or dilation of 0 */
    union {
        struct implicit_plan implicit;
        struct winograd_plan winograd;
        struct small_group_plan small_groups;
    };
    /* The convolution owns these. */
    float *bias; /* or NULL */
    void *weights;
    void *tables; /* what else the algorithm keeps, or NULL */
};

INLINE size_t conv_taps(const halfk_conv *conv) { return conv->window.height * conv->window.width; }

/* A checked call, with at least one output. */
struct conv_call {
    const char *name;
    const halfk_conv *conv;
    struct geometry geometry;
    const halfk_f16 *input;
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

/* The pixel must be inside the image. */
INLINE const halfk_f16 *input_pixel(const struct conv_call *call, size_t image, ptrdiff_t y, ptrdiff_t x) {
    halfk_shape input = call->geometry.input;
    return (const halfk_f16 *)call->input +
           ((image * input.height + (size_t)y) * input.width + (size_t)x) * call->input_ld;
}

/* pack and run fail only for want of memory. */
struct conv_algorithm {
    /* Fills in the plan, or returns false if the algorithm does not suit this convolution. */
    bool (*plan)(halfk_conv *conv);
    /* `filter` is HWIO. */
    halfk_status (*pack)(const char *call, halfk_conv *conv, const halfk_f16 *filter);
    halfk_status (*run)(const struct conv_call *call, const halfk_threadpool *threads);
};

extern const struct conv_algorithm halfk_conv_without_terms, halfk_conv_depthwise, halfk_conv_small_groups,
    halfk_conv_pointwise, halfk_conv_winograd, halfk_conv_implicit_gemm;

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
