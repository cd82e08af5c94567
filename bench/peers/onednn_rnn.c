#include "cases/rnn.h"
#include "onednn.h"

#include <string.h>

enum { INPUT, INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIAS, OUTPUT };

/* An LSTM's gates are input, forget, candidate and output there. */
static size_t onnx_gate(const halfk_rnn_source *source, size_t gate) {
    return source->kind == HALFK_LSTM ? (size_t[]){0, 2, 3, 1}[gate] : gate;
}

static float *reordered(const halfk_rnn_source *source, const float *weights, size_t gates, size_t k) {
    size_t count = source->hidden_size * k;
    float *copy = allocate(gates * count, sizeof *copy);
    for (size_t g = 0; g < gates; g++)
        memcpy(copy + g * count, weights + onnx_gate(source, g) * count, count * sizeof *copy);
    return copy;
}

/* The two biases are summed, but a GRU's candidate keeps its recurrent one as a fourth. */
static float *summed_bias(const halfk_rnn_source *source, size_t gates) {
    size_t size = source->hidden_size;
    const float *bias = source->bias;
    float *sums = allocate(4 * size, sizeof *sums);
    for (size_t i = 0; i < gates * size; i++) {
        size_t from = onnx_gate(source, i / size) * size + i % size;
        sums[i] += bias[from];
        sums[source->kind == HALFK_GRU && i >= 2 * size ? i + size : i] += bias[gates * size + from];
    }
    return sums;
}

void enter_onednn_rnn(const rnn_problem *p) {
    const halfk_rnn_source *s = &p->source;
    size_t gates = s->kind == HALFK_LSTM ? 4 : 3;
    dnnl_dim_t steps = (dnnl_dim_t)p->steps, batch = (dnnl_dim_t)p->batch, inputs = (dnnl_dim_t)s->input_size,
               size = (dnnl_dim_t)s->hidden_size;
    const tensor tensors[] = {
        [INPUT] = {DNNL_ARG_SRC_LAYER,
                   3,
                   {steps, batch, inputs},
                   dnnl_tnc,
                   as_floats(p->input, options.activation_type, p->steps * p->batch * s->input_size)},
        [INPUT_WEIGHTS] = {DNNL_ARG_WEIGHTS_LAYER,
                           5,
                           {1, 1, inputs, (dnnl_dim_t)gates, size},
                           dnnl_ldgoi,
                           reordered(s, s->input_weights, gates, s->input_size)},
        [RECURRENT_WEIGHTS] = {DNNL_ARG_WEIGHTS_ITER,
                               5,
                               {1, 1, size, (dnnl_dim_t)gates, size},
                               dnnl_ldgoi,
                               reordered(s, s->recurrent_weights, gates, s->hidden_size)},
        [BIAS] = {DNNL_ARG_BIAS, 4, {1, 1, 4, size}, dnnl_ldgo, summed_bias(s, gates)},
        [OUTPUT] = {DNNL_ARG_DST_LAYER, 3, {steps, batch, size}, dnnl_tnc, NULL}};
    dnnl_memory_desc_t d[LENGTH(tensors)];
    for (size_t t = 0; t < LENGTH(tensors); t++)
        d[t] =
            describe(&tensors[t], dnnl_f32,
                     t == INPUT_WEIGHTS || t == RECURRENT_WEIGHTS ? dnnl_format_tag_any : tensors[t].layout);
    dnnl_primitive_desc_t plan;
    dnnl_rnn_direction_t forward = dnnl_unidirectional_left2right;
    require_dnnl(s->kind == HALFK_LSTM
                     ? dnnl_lstm_forward_primitive_desc_create(&plan, onednn_engine(), dnnl_forward_inference,
                                                               forward, d[INPUT], NULL, NULL,
                                                               d[INPUT_WEIGHTS], d[RECURRENT_WEIGHTS], NULL,
                                                               NULL, d[BIAS], d[OUTPUT], NULL, NULL, 0, NULL)
                     : dnnl_lbr_gru_forward_primitive_desc_create(
                           &plan, onednn_engine(), dnnl_forward_inference, forward, d[INPUT], NULL,
                           d[INPUT_WEIGHTS], d[RECURRENT_WEIGHTS], d[BIAS], d[OUTPUT], NULL, 0, NULL));
    contender entrant = p->shared;
    entrant.name = onednn_peer.name;
    entrant.role = PEER;
    /* Here even the implementation that is named "ref" runs on its fast GEMM, so each one races. */
    do {
        chain *c = new_chain();
        entrant.form = text("f32, %s", add_step(c, plan));
        for (size_t t = 0; t < OUTPUT; t++) bind_values(c, &tensors[t]);
        enter_chain(entrant, c, bind_new(c, DNNL_ARG_DST_LAYER), &tensors[OUTPUT]);
    } while (dnnl_primitive_desc_next_impl(plan) == dnnl_success);
    dnnl_primitive_desc_destroy(plan);
}
