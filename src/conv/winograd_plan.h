/* Winograd's convolution, for windows of 3x3 and 1x3 at stride 1. Each position of a transformed tile is a
 * matrix product of its own, with a row for each tile. */
#ifndef HALFK_CONV_WINOGRAD_PLAN_H
#define HALFK_CONV_WINOGRAD_PLAN_H

#include "segments.h"

/* Decides whether it suits a convolution, and with which tile and method. */
bool halfk_plan_winograd(halfk_conv *conv);

/* For one pixel of one group, or infinity if it does not suit. */
double halfk_cycles_of_winograd(halfk_conv conv);

#endif
