/* Winograd's convolution, for windows of 3x3 and 1x3 at stride 1. Each position of a transformed tile is a
 * matrix product of its own, with a row for each tile. */
#ifndef HALFK_CONV_WINOGRAD_H
#define HALFK_CONV_WINOGRAD_H

#include "segments.h"

INLINE size_t padded_outputs(const halfk_conv *conv) { return round_up(conv->outputs, PANEL); }

/* The weights are [group][position][panel][segment]. */
INLINE char *position_weights(const halfk_conv *conv, size_t group, size_t position, size_t column) {
    size_t matrix = group * conv->winograd.positions + position;
    return (char *)conv->weights +
           (matrix * padded_outputs(conv) + column) / PANEL * conv->winograd.panel_stride;
}

/* What each output's sums must be multiplied by, since its weights were scaled. */
INLINE float *output_factors(const halfk_conv *conv, size_t group) {
    return (float *)conv->tables + group * padded_outputs(conv);
}

bool halfk_plan_winograd(halfk_conv *conv);
halfk_status halfk_pack_winograd(const char *call, halfk_conv *conv, const halfk_f16 *filter);

#endif
