/* Depthwise convolution and pooling, direct and through MLAS's pointer tables. */
#ifndef HALFK_TESTS_WINDOW_H
#define HALFK_TESTS_WINDOW_H

#include "processor.h"

enum window_operation { DEPTHWISE, MAX_POOL, AVERAGE_POOL, WINDOW_OPERATIONS };

struct window_case {
    enum window_operation operation;
    halfk_shape shape;
    halfk_window window;
    /* The window becomes a pointer table, with NULL for padding. That form has only halves, has no
     * multiplier, precision or count_include_pad, and activates only through its processor. */
    bool through_table;
    size_t multiplier;
    halfk_type input_type, output_type, filter_type;
    bool has_bias;
    halfk_type bias_type;
    halfk_activation activation;
    halfk_precision precision;
    bool count_include_pad;
    enum processor_kind processor;
    /* If set, the input's and the filter's values, and those that the output must have. */
    const float *input, *filter, *output;
    struct setting setting;
};

/* Padded on every side by half of its size. */
halfk_window square_window(size_t size, size_t stride);

/* Any window that fits the image, which may be smaller than it. */
halfk_window draw_window(struct source *source, halfk_shape shape);

/* Draws everything but the geometry, the multiplier and the form. */
struct window_case draw_window_options(struct source *source, enum window_operation operation,
                                       halfk_shape shape, halfk_window window);

struct problem *window_problem(struct window_case spec);

#endif
