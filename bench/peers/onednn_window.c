#include "cases/window.h"
#include "onednn.h"

enum { INPUT, FILTER, BIAS, OUTPUT };

static dnnl_status_t plan_window(dnnl_primitive_desc_t *plan, const window_problem *p, const tensor *tensors,
                                 type_mix types, dnnl_format_tag_t layout) {
    const halfk_window *w = &p->window;
    const dnnl_dims_t taps = {(dnnl_dim_t)w->height, (dnnl_dim_t)w->width};
    const dnnl_dims_t gaps = {(dnnl_dim_t)w->dilation_h - 1, (dnnl_dim_t)w->dilation_w - 1};
    const dnnl_dims_t strides = {(dnnl_dim_t)w->stride_h, (dnnl_dim_t)w->stride_w};
    const dnnl_dims_t padding = {(dnnl_dim_t)w->pad_top, (dnnl_dim_t)w->pad_left};
    dnnl_memory_desc_t input = describe(&tensors[INPUT], types.data, layout);
    dnnl_memory_desc_t output = describe(&tensors[OUTPUT], types.data, layout);
    if (p->kind == DEPTHWISE)
        return dnnl_convolution_forward_primitive_desc_create(
            plan, onednn_engine(), dnnl_forward_inference, dnnl_convolution_direct, input,
            describe(&tensors[FILTER], types.weights, dnnl_format_tag_any),
            describe(&tensors[BIAS], types.data, dnnl_a), output, strides, gaps, padding, padding, NULL);
    if (types.weights != types.data) return dnnl_unimplemented; /* pooling has no weights */
    dnnl_alg_kind_t algorithm = p->kind == MAX_POOL ? dnnl_pooling_max : dnnl_pooling_avg_exclude_padding;
    return dnnl_pooling_forward_primitive_desc_create(plan, onednn_engine(), dnnl_forward_inference,
                                                      algorithm, input, output, strides, taps, gaps, padding,
                                                      padding, NULL);
}

static tensor image(int argument, halfk_shape shape, float *values) {
    dnnl_dim_t height = (dnnl_dim_t)shape.height, width = (dnnl_dim_t)shape.width;
    return (tensor){argument, 4, {1, (dnnl_dim_t)shape.channels, height, width}, dnnl_nhwc, values};
}

void enter_onednn_window(const window_problem *p) {
    /* Pooling cannot choose its own layout, so the blocked ones are named. */
    static const dnnl_format_tag_t layouts[] = {dnnl_nhwc, dnnl_format_tag_any, dnnl_nChw8c, dnnl_nChw16c};
    dnnl_dim_t channels = (dnnl_dim_t)p->shape.channels, multiplier = (dnnl_dim_t)p->multiplier;
    dnnl_dim_t height = (dnnl_dim_t)p->window.height, width = (dnnl_dim_t)p->window.width;
    float *filter = as_floats(p->filter, p->type, (size_t)(height * width * channels * multiplier));
    const tensor tensors[] = {
        [INPUT] = image(DNNL_ARG_SRC, p->shape, as_floats(p->input, p->type, shape_elements(p->shape))),
        [FILTER] = {DNNL_ARG_WEIGHTS, 5, {channels, multiplier, 1, height, width}, dnnl_hwigo, filter},
        [BIAS] = {DNNL_ARG_BIAS,
                  1,
                  {channels * multiplier},
                  dnnl_a,
                  as_floats(p->bias, p->type, p->output_shape.channels)},
        [OUTPUT] = image(DNNL_ARG_DST, p->output_shape, NULL)};
    for (const type_mix *types = type_mixes; types < type_mixes + LENGTH(type_mixes); types++) {
        for (size_t i = 0; i < LENGTH(layouts); i++) {
            dnnl_primitive_desc_t plan;
            if (plan_window(&plan, p, tensors, *types, layouts[i]) == dnnl_success)
                enter_implementations(window_contender(p, onednn_peer.name, PEER), plan, tensors, *types,
                                      layouts[i]);
        }
    }
    admit_if_absent();
}
