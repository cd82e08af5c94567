#include "cases/window.h"
#include "xnnpack_operator.h"

#include <math.h>

void enter_xnnpack_window(const window_problem *p) {
    const halfk_window *w = &p->window;
    size_t height = p->shape.height, width = p->shape.width, channels = p->shape.channels;
    pthreadpool_t workers = xnnpack_workers();
    void *output = allocate(shape_elements(p->output_shape), sizeof(halfk_f16));
    xnn_operator_t operation = NULL;
    enum xnn_status status = xnn_status_unsupported_parameter;
    if (p->kind == DEPTHWISE) {
        status = xnn_create_convolution2d_nhwc_f16(
            w->pad_top, w->pad_right, w->pad_bottom, w->pad_left, w->height, w->width, w->stride_h,
            w->stride_w, w->dilation_h, w->dilation_w, channels, 1, p->multiplier, channels,
            p->output_shape.channels, p->filter, p->bias, -INFINITY, INFINITY, XNN_FLAG_DEPTHWISE_CONVOLUTION,
            &operation);
        if (operation)
            status = xnn_setup_convolution2d_nhwc_f16(operation, 1, height, width, p->input, output, workers);
    } else if (p->kind == MAX_POOL) {
        status = xnn_create_max_pooling2d_nhwc_f16(w->pad_top, w->pad_right, w->pad_bottom, w->pad_left,
                                                   w->height, w->width, w->stride_h, w->stride_w,
                                                   w->dilation_h, w->dilation_w, channels, channels, channels,
                                                   -INFINITY, INFINITY, 0, &operation);
        if (operation)
            status = xnn_setup_max_pooling2d_nhwc_f16(operation, 1, height, width, p->input, output, workers);
    } else if (p->global) {
        status = xnn_create_global_average_pooling_nwc_f16(channels, channels, channels, -INFINITY, INFINITY,
                                                           0, &operation);
        if (operation)
            status = xnn_setup_global_average_pooling_nwc_f16(operation, 1, height * width, p->input, output,
                                                              workers);
    }
    enter_operation(window_contender(p, xnnpack_peer.name, PEER), operation, status, output);
}
