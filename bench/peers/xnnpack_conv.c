#include "cases/conv.h"
#include "xnnpack_operator.h"

#include <math.h>

void enter_xnnpack_conv(const conv_problem *p) {
    const halfk_conv_source *s = &p->source;
    const halfk_window *w = &s->window;
    if (p->depth > 1 || s->depth_window.taps > 1) return; /* it has no third dimension */
    pthreadpool_t workers = xnnpack_workers();
    void *output = allocate(conv_tensor_elements(p->output_shape), sizeof(halfk_f16));
    xnn_operator_t operation = NULL;
    enum xnn_status status = xnn_create_convolution2d_nhwc_f16(
        w->pad_top, w->pad_right, w->pad_bottom, w->pad_left, w->height, w->width, w->stride_h, w->stride_w,
        w->dilation_h, w->dilation_w, s->groups, s->in_channels / s->groups, s->out_channels / s->groups,
        s->in_channels, s->out_channels, s->filter, s->bias, 0, INFINITY, 0, &operation);
    if (operation)
        status = xnn_setup_convolution2d_nhwc_f16(operation, p->shape.batch, p->shape.height, p->shape.width,
                                                  p->input, output, workers);
    enter_operation(conv_contender(p, xnnpack_peer.name, PEER), operation, status, output);
}
