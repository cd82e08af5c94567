/* What convolutions and pools share. An image is [batch][channel][width] or [batch][channel][height][width].
 */
#ifndef PROVIDER_WINDOW_H
#define PROVIDER_WINDOW_H

#include "operators/operators.h"

/* The image as halfk reads it: [batch][height][width][channel]. */
struct tensor pixels_of(struct run *run, const struct tensor *image);
halfk_shape halfk_shape_of(const struct tensor *pixels);
/* Makes such pixels the value's image, of that rank. */
void set_image(struct run *run, const struct value *value, const struct tensor *pixels, size_t rank);

/* An attribute's value along the height (0) or the width (1), from the list's `half`th group of `axes`. */
size_t along(const struct node *node, const char *name, size_t axes, size_t axis, size_t half,
             size_t otherwise);
bool pads_to_same(const struct node *node);
/* The image's size matters only to auto_pad, and a size of 0 gives its least padding. */
halfk_window filter_window(const struct node *node, const struct shape *filter, halfk_shape image);

const char *accept_window(const struct node *node, int axes);
bool has_constant_weights(const struct node *node);
void release_conv(void *state);

#endif
