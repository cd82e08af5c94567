/* Brings a source's filter into the one layout and type that the algorithms pack. */
#ifndef HALFK_CONV_FILTER_H
#define HALFK_CONV_FILTER_H

#include "conv.h"

/* Writes the filter, which is not empty, as HWIO floats, where I is [frame][channel]. Returns an error for a
 * weight that the convolution's precision would make infinite. */
halfk_status halfk_read_filter(const char *call, const halfk_conv_source *source, const halfk_conv *conv,
                               float *hwio);

/* Divides the balance's lifts and scales out of the filter, and gives them to the convolution. */
halfk_status halfk_apply_balance(const char *call, const struct balance *balance, halfk_conv *conv,
                                 float *hwio);

#endif
