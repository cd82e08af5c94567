/* The packed filter of a direct convolution. Each group has the arrays of a struct direct_weights. */
#ifndef HALFK_CONV_DIRECT_FILTER_H
#define HALFK_CONV_DIRECT_FILTER_H

#include "direct_plan.h"

halfk_status halfk_pack_direct(const char *call, halfk_conv *conv, struct filter filter);

/* Offsets in bytes. Those after `floats` are for integers. */
struct direct_weights {
    size_t bias, floats, pairs, steps, corrections;
    size_t group_bytes, column_stride;
};

/* Of so many outputs, which are whole strips or all of them. */
INLINE size_t strips_bytes(const struct direct_plan *p, const struct direct_layout *l, size_t outputs) {
    return round_up_to_power(outputs * l->lanes_per_output, l->kernels->lanes) * p->segments *
           l->segment_steps * l->kernels->loads_in_step * sizeof(uint32_t);
}

INLINE struct direct_weights direct_weights_of(const halfk_conv *conv) {
    const struct direct_plan *p = &conv->direct;
    struct direct_weights w = {.column_stride = conv->outputs + PANEL};
    w.bias = reserve(&w.group_bytes, w.column_stride * sizeof(float));
    w.floats = reserve(&w.group_bytes, strips_bytes(p, &p->floats, conv->outputs));
    if (!p->integers.kernels) return w;
    w.pairs = reserve(&w.group_bytes, strips_bytes(p, &p->integers, conv->outputs));
    w.steps = reserve(&w.group_bytes, p->integers.runs * w.column_stride * sizeof(float));
    w.corrections = reserve(&w.group_bytes, p->integers.runs * w.column_stride * sizeof(uint32_t));
    return w;
}

#endif
