/* What convolutions and pools share. An image is [batch][channel][width] or [batch][channel][height][width].
 * Their results have the channels innermost in memory, and later operators keep that order. */
#ifndef PROVIDER_WINDOW_H
#define PROVIDER_WINDOW_H

#include "operators/operators.h"

/* An image as halfk reads it: [batch][height][width][channel]. A volume's depth joins its batch. */
struct tensor pixels_of(struct run *run, const struct tensor *image);
halfk_shape halfk_shape_of(const struct tensor *pixels);
struct shape image_shape(halfk_shape shape, size_t axes);
struct tensor image_of(struct run *run, const struct tensor *pixels, struct shape shape);
/* Pixels in the type that the node's result is held in. */
struct tensor new_pixels(struct run *run, halfk_shape shape);

/* The image's size matters only to auto_pad, and a size of 0 gives its least padding. */
halfk_window window_on(const struct window_parameters *parameters, halfk_shape image);
/* The parameters of a convolution with a filter of that shape. */
struct window_parameters with_filter(const struct node *node, const struct shape *filter);

/* Makes halfk's convolution for a node, from a contiguous filter and bias. The bias need not exist. */
typedef halfk_conv *conv_maker(const struct node *node, const struct tensor *filter,
                               const struct tensor *bias, halfk_precision precision);
halfk_conv *make_from_weights(conv_maker *make, const struct packed *packed, halfk_precision precision);
unsigned request_conv(struct node *node, struct weights *weights, packer *pack);
/* With the node's packed weights, or else with what `make` makes of this run's. The output's pixels are
 * evenly spaced. */
void convolve(struct run *run, conv_maker *make, const struct tensor *pixels, const struct tensor *residual,
              halfk_activation activation, const struct tensor *output);

#endif
