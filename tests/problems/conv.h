/* Dense and grouped convolution. */
#ifndef HALFK_TESTS_CONV_H
#define HALFK_TESTS_CONV_H

#include "problem.h"

enum conv_residual { NO_CONV_RESIDUAL, RESIDUAL_APART, RESIDUAL_IN_OUTPUT };

struct conv_case {
    halfk_shape shape;
    size_t out_channels, groups;
    halfk_window window;
    halfk_type input_type, output_type, filter_type;
    halfk_filter_layout filter_layout;
    enum addend bias;
    enum conv_residual residual;
    halfk_activation activation;
    halfk_precision precision;
    bool created_in_call;  /* each call then creates and destroys the convolution too */
    double most_rms_error; /* relative to the outputs' RMS, for a case with no activation; 0: not checked */
    struct setting setting;
    size_t depth; /* 0: 1 */
    halfk_depth_window depth_window;
};

/* Draws everything but the geometry and the channels. */
struct conv_case draw_conv_options(struct source *source, halfk_shape shape, size_t out_channels,
                                   size_t groups, halfk_window window);

struct problem *conv_problem(struct conv_case spec);

#endif
