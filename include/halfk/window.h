/* Depthwise convolution and pooling, on contiguous NHWC tensors. */
#ifndef HALFK_API_WINDOW_H
#define HALFK_API_WINDOW_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t batch, height, width, channels;
} halfk_shape;

/* The most that an image's or a window's height or width, a stride, a dilation or a padding may be. A dilated
 * window's extent and its number of taps have the same limit. Past it, a call returns HALFK_UNSUPPORTED. */
#define HALFK_MAX_WINDOW_EXTENT ((size_t)1 << 28)

/* A sliding window, as in ONNX and PyTorch. */
typedef struct {
    size_t height, width;                              /* taps; at least 1 */
    size_t stride_h, stride_w, dilation_h, dilation_w; /* 0: 1 */
    size_t pad_top, pad_left, pad_bottom, pad_right;
    /* Rounds the output's size up, but drops a last window that would start at or past the input's end. */
    bool ceil_mode;
} halfk_window;

/* The shape of pooling's output; depthwise multiplies its channels. A height or width below 1 is an error. */
HALFK_API halfk_status halfk_output_shape(halfk_shape input, const halfk_window *window, halfk_shape *output);

typedef struct {
    const void *input;
    halfk_shape shape;
    halfk_window window;
    size_t multiplier;    /* 0: 1. Output channel c * multiplier + j reads input channel c. */
    const void *filter;   /* [window.height][window.width][channels * multiplier] */
    const void *bias;     /* channels * multiplier values, or NULL */
    halfk_type bias_type; /* F16, F32 or BF16 */
    halfk_activation activation;
    halfk_precision precision; /* F32 and BF16 values are used as they are, whatever it is */
    void *output;
    halfk_type input_type, output_type; /* F16 or F32 */
    halfk_type filter_type;             /* F16, F32 or BF16 */
} halfk_depthwise_args;

/* Padding is skipped or multiplied as zero, which differs only for a weight that is not finite. */
HALFK_API halfk_status halfk_depthwise(const halfk_depthwise_args *args, const halfk_threadpool *threads);

typedef struct {
    const void *input;
    halfk_shape shape;
    halfk_window window;    /* one the size of the image is global pooling */
    bool count_include_pad; /* average only: count the explicit padding, but never ceil mode's overhang */
    void *output;
    halfk_type input_type, output_type; /* F16 or F32 */
} halfk_pool_args;

/* Ignores padding, and gives NaN if any tap is NaN. A window with no tap gives -infinity. */
HALFK_API halfk_status halfk_max_pool(const halfk_pool_args *args, const halfk_threadpool *threads);

/* Sums in fp32. A window with no tap gives 0. */
HALFK_API halfk_status halfk_avg_pool(const halfk_pool_args *args, const halfk_threadpool *threads);

#ifdef __cplusplus
}
#endif
#endif
