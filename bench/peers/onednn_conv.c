#include "cases/conv.h"
#include "onednn.h"

enum { INPUT, FILTER, BIAS, OUTPUT };

static tensor batch_of_images(int argument, halfk_shape s, float *values) {
    return (tensor){argument,
                    4,
                    {(dnnl_dim_t)s.batch, (dnnl_dim_t)s.channels, (dnnl_dim_t)s.height, (dnnl_dim_t)s.width},
                    dnnl_nhwc,
                    values};
}

static tensor filter_of(const conv_problem *p) {
    const halfk_conv_source *s = &p->source;
    dnnl_dim_t groups = (dnnl_dim_t)s->groups;
    dnnl_dim_t outputs = (dnnl_dim_t)s->out_channels / groups, inputs = (dnnl_dim_t)s->in_channels / groups;
    dnnl_dim_t height = (dnnl_dim_t)s->window.height, width = (dnnl_dim_t)s->window.width;
    float *values = widen(s->filter, conv_filter_elements(p));
    if (groups == 1)
        return (tensor){DNNL_ARG_WEIGHTS, 4, {outputs, inputs, height, width}, dnnl_ohwi, values};
    return (tensor){DNNL_ARG_WEIGHTS, 5, {groups, outputs, inputs, height, width}, dnnl_gohwi, values};
}

static void enter_algorithm(const conv_problem *p, const tensor *tensors, type_mix types,
                            dnnl_alg_kind_t algorithm) {
    const halfk_window *w = &p->source.window;
    const dnnl_dims_t strides = {(dnnl_dim_t)w->stride_h, (dnnl_dim_t)w->stride_w};
    const dnnl_dims_t gaps = {(dnnl_dim_t)w->dilation_h - 1, (dnnl_dim_t)w->dilation_w - 1};
    const dnnl_dims_t padding = {(dnnl_dim_t)w->pad_top, (dnnl_dim_t)w->pad_left};
    dnnl_primitive_desc_t plan;
    dnnl_status_t status = dnnl_convolution_forward_primitive_desc_create(
        &plan, onednn_engine(), dnnl_forward_inference, algorithm,
        describe(&tensors[INPUT], types.data, dnnl_nhwc),
        describe(&tensors[FILTER], types.weights, dnnl_format_tag_any),
        describe(&tensors[BIAS], types.data, dnnl_a), describe(&tensors[OUTPUT], types.data, dnnl_nhwc),
        strides, gaps, padding, padding, fuse(NULL, (halfk_activation){.kind = HALFK_RELU}));
    if (status == dnnl_success)
        enter_implementations(conv_contender(p, onednn_peer.name, PEER), plan, tensors, types, dnnl_nhwc);
}

void enter_onednn_conv(const conv_problem *p) {
    size_t outputs = p->source.out_channels;
    const tensor tensors[] = {
        [INPUT] = batch_of_images(DNNL_ARG_SRC, p->shape, widen(p->input, conv_tensor_elements(p->shape))),
        [FILTER] = filter_of(p),
        [BIAS] = {DNNL_ARG_BIAS, 1, {(dnnl_dim_t)outputs}, dnnl_a, widen(p->source.bias, outputs)},
        [OUTPUT] = batch_of_images(DNNL_ARG_DST, p->output_shape, NULL)};
    for (size_t i = 0; i < LENGTH(type_mixes); i++) {
        enter_algorithm(p, tensors, type_mixes[i], dnnl_convolution_direct);
        enter_algorithm(p, tensors, type_mixes[i], dnnl_convolution_winograd);
    }
    admit_if_absent();
}
