/* Dense and grouped convolution, on NHWC tensors; or in three dimensions, on NDHWC tensors. */
#ifndef HALFK_API_CONV_H
#define HALFK_API_CONV_H

#include "window.h"

#ifdef __cplusplus
extern "C" {
#endif

/* O counts the output channels, and I the input channels of one group. A third dimension goes before H. */
typedef enum { HALFK_OIHW, HALFK_OHWI, HALFK_HWIO } halfk_filter_layout;

/* A window along the depth of a volume or the frames of a video. It has halfk_window's rules and limits, and
 * shares its ceil_mode. */
typedef struct {
    size_t taps, stride, dilation; /* 0: 1 */
    size_t pad_front, pad_back;
} halfk_depth_window;

typedef struct {
    size_t in_channels, out_channels;
    size_t groups; /* 0: 1. It divides both counts of channels. */
    halfk_window window;
    const void *filter;
    /* F16, F32 or BF16. HALFK_NORMWISE takes it as it is; the others round it to fp16 first. */
    halfk_type filter_type;
    halfk_filter_layout filter_layout;
    const void *bias;     /* out_channels values, or NULL */
    halfk_type bias_type; /* F16, F32 or BF16, used as it is */
    halfk_precision precision;
    halfk_depth_window depth_window; /* all zeros for one or two dimensions */
} halfk_conv_source;

/* An immutable, packed copy of a source. Threads may share it, and it keeps its kernels if the cap changes.
 */
typedef struct halfk_conv halfk_conv;

/* Sets *conv only on success. Unless the precision is HALFK_NORMWISE, a finite weight that would round to
 * infinity in fp16 is an error. */
HALFK_API halfk_status halfk_conv_create(const halfk_conv_source *source, halfk_conv **conv);

/* NULL is allowed. */
HALFK_API void halfk_conv_destroy(halfk_conv *conv);

/* output = activation(convolution + bias + residual), rounded once. */
typedef struct {
    const halfk_conv *conv;
    const void *input;
    halfk_shape shape;    /* of the input: any batch and size, and in_channels channels */
    const void *residual; /* the output's shape and type, or NULL. It may be `output`, with the same ld. */
    halfk_activation activation;
    void *output;
    size_t input_ld, residual_ld, output_ld; /* elements between pixels; 0: the channels */
    /* F16 or F32. HALFK_NORMWISE takes an F32 input as it is; the others round it to fp16 first. */
    halfk_type input_type, output_type;
    size_t depth; /* 0: 1. Each of the batch's inputs is this many images, one after another. */
} halfk_conv_args;

/* The output's depth for an input of this depth, where 0 means 1. One that the window does not fit is an
 * error.
 */
HALFK_API halfk_status halfk_conv_output_depth(const halfk_conv *conv, size_t depth, size_t *output_depth);

/* Padding is skipped or multiplied as zero, which differs only for a weight that is not finite. */
HALFK_API halfk_status halfk_convolve(const halfk_conv_args *args, const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
