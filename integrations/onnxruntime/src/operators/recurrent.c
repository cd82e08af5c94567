/* LSTM and GRU. */
#include "operators/operators.h"

static const void *data_of(const struct node *node, size_t i) {
    return input_of(node, i) ? node->inputs[i]->constant->tensor.data : NULL;
}

static void pack_recurrent(struct packed *packed, halfk_precision precision) {
    const struct node *node = packed->node;
    const struct recurrent_parameters *p = &node->parameters.recurrent;
    halfk_rnn_source source = {
        .kind = p->kind,
        .direction = p->direction,
        .input_size = p->input_size,
        .hidden_size = p->hidden_size,
        .input_weights = data_of(node, RECURRENT_W),
        .recurrent_weights = data_of(node, RECURRENT_R),
        .bias = data_of(node, RECURRENT_BIAS),
        .peepholes = data_of(node, RECURRENT_PEEPHOLES),
        .weight_type = to_halfk(node->inputs[RECURRENT_W]->type),
        .linear_before_reset = p->linear_before_reset,
        .clip = p->clip,
        .precision = precision,
    };
    check_halfk(halfk_rnn_create(&source, &packed->rnn));
}

unsigned prepare_recurrent(struct node *node, struct weights *weights) {
    const struct recurrent_parameters *p = &node->parameters.recurrent;
    const char *key = format_string(
        &weights->arena, "recurrent %d %d %d %a %s\n%s\n%s\n%s", p->kind, p->direction,
        p->linear_before_reset, (double)p->clip, identity_of(weights, node->inputs[RECURRENT_W]),
        identity_of(weights, node->inputs[RECURRENT_R]), identity_of(weights, input_of(node, RECURRENT_BIAS)),
        identity_of(weights, input_of(node, RECURRENT_PEEPHOLES)));
    node->packed = request_form(weights, key, 0, pack_recurrent, node, NULL);
    return 1 << RECURRENT_W | 1 << RECURRENT_R | 1 << RECURRENT_BIAS | 1 << RECURRENT_PEEPHOLES;
}

/* NULL if it is left out. */
static const void *dense_input(struct run *run, size_t i, enum type type, const struct shape *shape) {
    const struct tensor *t = input(run, i);
    if (exists(t) && !same_shape(&t->shape, shape)) fail("input %zu has the wrong shape", i);
    return exists(t) ? dense(run, t, type).data : NULL;
}

void run_recurrent(struct run *run) {
    const struct recurrent_parameters *p = &run->node->parameters.recurrent;
    const struct shape *x = &input(run, RECURRENT_X)->shape;
    if (x->rank != 3 || x->dims[2] != p->input_size)
        fail("X does not have %zu features for each step of each sequence", p->input_size);
    size_t steps = x->dims[p->is_batch_first], batch = x->dims[!p->is_batch_first];
    size_t directions = p->direction == HALFK_BIDIRECTIONAL ? 2 : 1;
    struct shape state = p->is_batch_first ? SHAPE(batch, directions, p->hidden_size)
                                           : SHAPE(directions, batch, p->hidden_size);
    struct shape all = p->is_batch_first ? SHAPE(batch, steps, directions, p->hidden_size)
                                         : SHAPE(steps, directions, batch, p->hidden_size);
    struct tensor results[3] = {0};
    for (size_t i = 0; i < LENGTH(results); i++)
        if (output_of(run->node, i)) results[i] = temporary(run, TYPE_F32, i ? state : all, NULL);
    halfk_rnn_args args = {
        .rnn = run->node->packed->rnn,
        .steps = steps,
        .batch = batch,
        .batch_first = p->is_batch_first,
        .input = dense_input(run, RECURRENT_X, TYPE_F32, x),
        .lengths = dense_input(run, RECURRENT_LENGTHS, TYPE_I32, &SHAPE(batch)),
        .initial_hidden = dense_input(run, RECURRENT_HIDDEN, TYPE_F32, &state),
        .initial_cell = dense_input(run, RECURRENT_CELL, TYPE_F32, &state),
        .input_type = HALFK_F32,
        .output = results[0].data,
        .final_hidden = results[1].data,
        .final_cell = results[2].data,
        .output_type = HALFK_F32,
    };
    check_halfk(halfk_rnn_run(&args, run->pool));
    for (size_t i = 0; i < LENGTH(results); i++) give(run, i, results[i]);
}
