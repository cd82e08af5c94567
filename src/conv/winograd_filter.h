/* The transformed filter of Winograd's convolution, which is [group][position][panel][segment]. */
#ifndef HALFK_CONV_WINOGRAD_FILTER_H
#define HALFK_CONV_WINOGRAD_FILTER_H

#include "winograd_plan.h"

halfk_status halfk_pack_winograd(const char *call, halfk_conv *conv, struct filter filter);

INLINE size_t padded_outputs(const halfk_conv *conv) { return round_up(conv->outputs, PANEL); }

INLINE char *position_weights(const halfk_conv *conv, size_t group, size_t position, size_t column) {
    size_t matrix = group * conv->winograd.positions + position;
    return (char *)conv->weights +
           (matrix * padded_outputs(conv) + column) / PANEL * conv->winograd.panel_stride;
}

#endif
