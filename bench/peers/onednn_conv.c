#include "cases/conv.h"
#include "onednn.h"

enum { INPUT, FILTER, BIAS, OUTPUT };

static bool has_depth(const conv_problem *p) { return p->depth > 1 || p->source.depth_window.taps > 1; }

/* The tensor with a depth before its height and width. */
static tensor deepened(tensor t, size_t depth, dnnl_format_tag_t layout) {
    t.dims[t.rank] = t.dims[t.rank - 1];
    t.dims[t.rank - 1] = t.dims[t.rank - 2];
    t.dims[t.rank++ - 2] = (dnnl_dim_t)depth;
    t.layout = layout;
    return t;
}

static tensor batch_of_images(const conv_problem *p, int argument, halfk_shape s, size_t depth,
                              float *values) {
    const tensor images = {
        argument,
        4,
        {(dnnl_dim_t)(s.batch / depth), (dnnl_dim_t)s.channels, (dnnl_dim_t)s.height, (dnnl_dim_t)s.width},
        dnnl_nhwc,
        values};
    return has_depth(p) ? deepened(images, depth, dnnl_ndhwc) : images;
}

static tensor filter_of(const conv_problem *p) {
    const halfk_conv_source *s = &p->source;
    dnnl_dim_t groups = (dnnl_dim_t)s->groups;
    dnnl_dim_t outputs = (dnnl_dim_t)s->out_channels / groups, inputs = (dnnl_dim_t)s->in_channels / groups;
    dnnl_dim_t height = (dnnl_dim_t)s->window.height, width = (dnnl_dim_t)s->window.width;
    float *values = widen(s->filter, conv_filter_elements(p));
    const tensor filter =
        groups == 1
            ? (tensor){DNNL_ARG_WEIGHTS, 4, {outputs, inputs, height, width}, dnnl_ohwi, values}
            : (tensor){DNNL_ARG_WEIGHTS, 5, {groups, outputs, inputs, height, width}, dnnl_gohwi, values};
    return has_depth(p) ? deepened(filter, s->depth_window.taps, groups == 1 ? dnnl_odhwi : dnnl_godhwi)
                        : filter;
}

static void enter_algorithm(const conv_problem *p, const tensor *tensors, type_mix types,
                            dnnl_alg_kind_t algorithm) {
    const halfk_window *w = &p->source.window;
    const halfk_depth_window *d = &p->source.depth_window;
    const dnnl_dims_t strides = {(dnnl_dim_t)d->stride, (dnnl_dim_t)w->stride_h, (dnnl_dim_t)w->stride_w};
    const dnnl_dims_t gaps = {(dnnl_dim_t)d->dilation - 1, (dnnl_dim_t)w->dilation_h - 1,
                              (dnnl_dim_t)w->dilation_w - 1};
    const dnnl_dims_t padding = {(dnnl_dim_t)d->pad_front, (dnnl_dim_t)w->pad_top, (dnnl_dim_t)w->pad_left};
    const dnnl_format_tag_t layout = tensors[INPUT].layout;
    const size_t first = has_depth(p) ? 0 : 1;
    dnnl_primitive_desc_t plan;
    dnnl_status_t status = dnnl_convolution_forward_primitive_desc_create(
        &plan, onednn_engine(), dnnl_forward_inference, algorithm,
        describe(&tensors[INPUT], types.data, layout),
        describe(&tensors[FILTER], types.weights, dnnl_format_tag_any),
        describe(&tensors[BIAS], types.data, dnnl_a), describe(&tensors[OUTPUT], types.data, layout),
        strides + first, gaps + first, padding + first, padding + first,
        fuse(NULL, (halfk_activation){.kind = HALFK_RELU}));
    if (status == dnnl_success)
        enter_implementations(conv_contender(p, onednn_peer.name, PEER), plan, tensors, types, layout);
}

void enter_onednn_conv(const conv_problem *p) {
    size_t outputs = p->source.out_channels;
    const tensor tensors[] = {
        [INPUT] = batch_of_images(p, DNNL_ARG_SRC, p->shape, p->depth,
                                  widen(p->input, conv_tensor_elements(p->shape))),
        [FILTER] = filter_of(p),
        [BIAS] = {DNNL_ARG_BIAS, 1, {(dnnl_dim_t)outputs}, dnnl_a, widen(p->source.bias, outputs)},
        [OUTPUT] = batch_of_images(p, DNNL_ARG_DST, p->output_shape, p->output_depth, NULL)};
    for (size_t i = 0; i < LENGTH(type_mixes); i++) {
        enter_algorithm(p, tensors, type_mixes[i], dnnl_convolution_direct);
        enter_algorithm(p, tensors, type_mixes[i], dnnl_convolution_winograd);
    }
    admit_if_absent();
}
