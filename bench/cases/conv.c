#include "conv.h"

#include <math.h>

static size_t at_least_one(size_t value) { return value ? value : 1; }

static size_t terms_in_sum(const halfk_conv_source *s) {
    return product(product(s->window.height, s->window.width),
                   product(s->depth_window.taps, s->in_channels / s->groups));
}

size_t conv_tensor_elements(halfk_shape shape) {
    return product(product(shape.batch, shape.height), product(shape.width, shape.channels));
}

size_t conv_filter_elements(const conv_problem *p) {
    return product(terms_in_sum(&p->source), p->source.out_channels);
}

static double exact_output(const void *problem, size_t index) {
    const conv_problem *p = problem;
    const halfk_conv_source *s = &p->source;
    const halfk_window *w = &s->window;
    size_t channel = index % s->out_channels, pixel = index / s->out_channels;
    size_t line = pixel / p->output_shape.width, image = line / p->output_shape.height;
    size_t inputs = s->in_channels / s->groups, first = channel / (s->out_channels / s->groups) * inputs;
    const halfk_f16 *weights = (const halfk_f16 *)s->filter + channel * terms_in_sum(s);
    double sum = element(s->bias, HALFK_F16, channel);
    const halfk_depth_window *d = &s->depth_window;
    for (size_t i = 0, taps = w->height * w->width; i < d->taps * taps; i++, weights += inputs) {
        /* A position before the image wraps round, and so is past it too. */
        size_t tap = i % taps,
               z = image % p->output_depth * d->stride + i / taps * d->dilation - d->pad_front;
        size_t y = line % p->output_shape.height * w->stride_h + tap / w->width * w->dilation_h - w->pad_top;
        size_t x = pixel % p->output_shape.width * w->stride_w + tap % w->width * w->dilation_w - w->pad_left;
        if (z >= p->depth || y >= p->shape.height || x >= p->shape.width) continue;
        z += image / p->output_depth * p->depth;
        const halfk_f16 *under =
            p->input + ((z * p->shape.height + y) * p->shape.width + x) * s->in_channels + first;
        for (size_t c = 0; c < inputs; c++) sum += (double)halfk_to_f32(under[c]) * halfk_to_f32(weights[c]);
    }
    return fmax(sum, 0);
}

static halfk_window window_of(conv_layer layer) {
    size_t stride = at_least_one(layer.stride), dilation = at_least_one(layer.dilation);
    size_t above = product(layer.window_height - 1, dilation) / 2;
    size_t beside = product(layer.window_width - 1, dilation) / 2;
    return (halfk_window){layer.window_height,
                          layer.window_width,
                          stride,
                          stride,
                          dilation,
                          dilation,
                          above,
                          beside,
                          above,
                          beside,
                          false};
}

static halfk_depth_window depth_window_of(conv_layer layer) {
    size_t taps = at_least_one(layer.window_depth), dilation = at_least_one(layer.dilation);
    size_t padding = product(taps - 1, dilation) / 2;
    return (halfk_depth_window){taps, layer.depth > 1 ? at_least_one(layer.stride) : 1, dilation, padding,
                                padding};
}

conv_problem make_conv_problem(conv_layer layer) {
    conv_problem p = {.source = {.in_channels = layer.in_channels,
                                 .out_channels = layer.out_channels,
                                 .groups = at_least_one(layer.groups),
                                 .window = window_of(layer),
                                 .filter_layout = HALFK_OHWI,
                                 .depth_window = depth_window_of(layer)},
                      .depth = at_least_one(layer.depth),
                      .shape = {at_least_one(layer.batch), layer.height, layer.width, layer.in_channels}};
    if (layer.in_channels % p.source.groups || layer.out_channels % p.source.groups)
        fail("bad --groups: %zu does not divide both counts of channels", p.source.groups);
    const size_t batch = p.shape.batch;
    p.shape.batch = product(batch, p.depth);
    p.input = random_halves(conv_tensor_elements(p.shape), 1);
    require_ok(halfk_output_shape(p.shape, &p.source.window, &p.output_shape));
    const halfk_depth_window *d = &p.source.depth_window;
    size_t room = p.depth + 2 * d->pad_front, extent = (d->taps - 1) * d->dilation + 1;
    if (room < extent) fail("bad --window-depth: %zu does not fit the depth", d->taps);
    p.output_depth = (room - extent) / d->stride + 1;
    p.output_shape.batch = batch * p.output_depth;
    p.output_shape.channels = layer.out_channels;
    p.source.filter = random_halves(conv_filter_elements(&p), 1 / sqrt((double)terms_in_sum(&p.source)));
    p.source.bias = random_halves(layer.out_channels, 0.125);
    p.expected = make_reference(conv_tensor_elements(p.output_shape), exact_output, &p);
    return p;
}

contender conv_contender(const conv_problem *p, const char *name, contender_role role) {
    double products = (double)conv_tensor_elements(p->output_shape) * (double)terms_in_sum(&p->source);
    return (contender){.name = name, .role = role, .work = 2 * products, .expected = p->expected};
}
