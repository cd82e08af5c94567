/* An implicit GEMM's packed filter, which is [group][panel][slice][tap]. */
#ifndef HALFK_CONV_IMPLICIT_FILTER_H
#define HALFK_CONV_IMPLICIT_FILTER_H

#include "implicit_plan.h"

halfk_status halfk_pack_implicit_gemm(const char *call, halfk_conv *conv, struct filter filter);

INLINE char *column_weights(const halfk_conv *conv, size_t group, size_t column) {
    size_t panel = group * divide_up(conv->outputs, PANEL) + column / PANEL;
    return (char *)conv->weights + panel * conv->implicit.panel_stride;
}

#endif
