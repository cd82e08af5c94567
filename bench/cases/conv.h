/* Dense and grouped convolution: a layer's data and reference. */
#ifndef BENCH_CASES_CONV_H
#define BENCH_CASES_CONV_H

#include "harness/race.h"

/* Each side is padded by half of the dilated window, so that a stride of 1 keeps the image's size. */
typedef struct {
    size_t height, width, in_channels, out_channels;
    size_t window_height, window_width;
    size_t stride, dilation, groups, batch; /* 0: 1 */
    size_t depth, window_depth;             /* 0: 1. The stride and the dilation apply to a depth too. */
} conv_layer;

/* Every layer has a bias and a ReLU. */
typedef struct {
    halfk_conv_source source;        /* fp16, with an OHWI filter; no field is left to its default */
    halfk_shape shape, output_shape; /* their batches count the images at every depth */
    size_t depth, output_depth;
    const halfk_f16 *input;
    const reference *expected;
} conv_problem;

conv_problem make_conv_problem(conv_layer layer);

size_t conv_tensor_elements(halfk_shape shape);
size_t conv_filter_elements(const conv_problem *p);

/* The fields that every contender for the problem shares. */
contender conv_contender(const conv_problem *p, const char *name, contender_role role);

void enter_onednn_conv(const conv_problem *p);
void enter_xnnpack_conv(const conv_problem *p);

#endif
