#include "rnn.h"

#include "flaw.h"
#include "rows.h"
#include "support/recurrence.h"

#include <stdlib.h>

enum { HIDDEN, CELL, STATES };

struct rnn_problem {
    struct problem base;
    halfk_rnn_source source;
    halfk_rnn *rnn;
    size_t directions;
    const struct tensor *input, *output, *initial[STATES], *final[STATES];
    halfk_rnn_args args;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_rnn_run(&((struct rnn_problem *)problem)->args, threads);
}

static void release(struct problem *problem) { halfk_rnn_destroy(((struct rnn_problem *)problem)->rnn); }

static double element_of(const void *array, halfk_type type, size_t index) {
    return tensor_get(&(struct tensor){.type = type, .data = (void *)array}, 0, index);
}

/* A few times what rounding the weights and the states to 16 bits costs. NULL values are exactly 0. */
static void expect_state(const struct rnn_problem *self, const struct tensor *tensor, size_t row,
                         const double *values) {
    double tolerance = self->source.precision == HALFK_FAST ? 2e-2 : 2e-3;
    for (size_t i = 0; tensor->data && i < tensor->columns; i++)
        expect_element(tensor, row, i,
                       values ? around(values[i], tolerance * fmax(1, fabs(values[i]))) : exactly(0));
}

static void verify_sequence(const struct rnn_problem *self, size_t d, size_t b, double *x, double *state) {
    const halfk_rnn_args *args = &self->args;
    size_t size = self->source.hidden_size, length = args->lengths ? (size_t)args->lengths[b] : args->steps;
    size_t state_row = args->batch_first ? b * self->directions + d : d * args->batch + b;
    for (size_t i = 0; i < STATES * size; i++)
        state[i] =
            self->initial[i / size]->data ? tensor_get(self->initial[i / size], state_row, i % size) : 0;
    for (size_t step = 0; step < args->steps; step++) {
        bool reverses = step < length && (d == 1 || self->source.direction == HALFK_REVERSE);
        size_t t = reverses ? length - 1 - step : step;
        for (size_t i = 0; i < self->source.input_size; i++)
            x[i] = tensor_get(self->input, args->batch_first ? b * args->steps + t : t * args->batch + b, i);
        if (step < length) exact_rnn_step((struct exact_rnn){&self->source, element_of}, d, x, state);
        size_t row = args->batch_first ? (b * args->steps + t) * self->directions + d
                                       : (t * self->directions + d) * args->batch + b;
        expect_state(self, self->output, row, step < length ? state : NULL);
    }
    for (size_t s = 0; s < STATES; s++)
        expect_state(self, self->final[s], state_row, length ? state + s * size : NULL);
}

static void verify(struct problem *problem) {
    const struct rnn_problem *self = (struct rnn_problem *)problem;
    size_t size = self->source.hidden_size, sequences = self->directions * self->args.batch;
    double *x = allocate(self->source.input_size, sizeof *x), *state = allocate(3 * size, sizeof *state);
    size_t step = verifying_step(sequences, self->args.steps * 4 * size * (size + self->source.input_size));
    for (size_t i = 0; i < sequences; i += step)
        verify_sequence(self, i % self->directions, i / self->directions, x, state);
    free(x);
    free(state);
}

static const void *add_weights(struct rnn_problem *self, const char *name, size_t count, size_t terms) {
    struct tensor *weights =
        add_input(&self->base, vector_of(name, self->source.weight_type, self->directions * count), ORDINARY);
    for (size_t i = 0; i < weights->columns; i++)
        tensor_set(weights, 0, i, tensor_get(weights, 0, i) * 0.7 / sqrt((double)terms));
    return weights->data;
}

static void add_layer(struct rnn_problem *self, const struct rnn_case *spec) {
    halfk_rnn_source *source = &self->source;
    *source = spec->layer;
    size_t size = source->hidden_size, rows = gates_of(source->kind) * size;
    self->directions = source->direction == HALFK_BIDIRECTIONAL ? 2 : 1;
    source->input_weights = add_weights(self, "input_weights", rows * source->input_size, source->input_size);
    source->recurrent_weights = add_weights(self, "recurrent_weights", rows * size, size + 2);
    source->bias = add_weights(self, "bias", spec->bias ? 2 * rows : 0, 4);
    source->peepholes =
        add_weights(self, "peepholes", spec->peepholes && source->kind == HALFK_LSTM ? 3 * size : 0, 9);
    expect_ok(halfk_rnn_create(source, &self->rnn));
}

static void add_states(struct rnn_problem *self, const struct rnn_case *spec) {
    size_t size = spec->layer.hidden_size;
    for (size_t s = 0; s < STATES; s++) {
        size_t rows = s == HIDDEN || spec->layer.kind == HALFK_LSTM ? self->directions * spec->batch : 0;
        const char *name = s == HIDDEN ? "final_hidden" : "final_cell";
        self->initial[s] = add_input(
            &self->base, matrix_of("initial", spec->input_type, spec->initial_states ? rows : 0, size),
            ORDINARY);
        self->final[s] = spec->in_place
                             ? add_overwritten(&self->base, name, self->initial[s])
                             : add_output(&self->base, matrix_of(name, spec->output_type,
                                                                 spec->omits_final_states ? 0 : rows, size));
    }
}

static void offer_flaws(struct problem *problem, halfk_rnn_args *args) {
    offer_null(problem, "rnn", &args->rnn);
    if (args->batch == 0) return;
    offer_null(problem, "input", &args->input);
    offer_non_float_type(problem, "input_type", &args->input_type);
    offer_non_float_type(problem, "output_type", &args->output_type);
    offer_overflow(problem, "steps", &args->steps);
    offer_overflow(problem, "batch", &args->batch);
    if (args->lengths && args->lengths[0] > 0)
        offer_size(problem, "steps", &args->steps, (size_t)args->lengths[0] - 1);
    if (args->final_hidden && args->final_hidden == args->initial_hidden)
        offer_int(problem, "output_type", &args->output_type,
                  args->input_type == HALFK_F16 ? HALFK_F32 : HALFK_F16);
}

struct problem *rnn_problem(struct rnn_case spec) {
    spec.setting.gap = spec.setting.stride = 0;
    struct rnn_problem *self = problem_create(sizeof *self, "halfk_rnn_run", spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->call = call;
    problem->verify = verify;
    problem->release = release;
    spec.in_place &= spec.initial_states;
    if (spec.in_place) spec.output_type = spec.input_type;
    const halfk_rnn_source *layer = &spec.layer;
    problem_describe(
        problem, "; kind %d, direction %d, sizes %zu %zu, linear %d, clip %g, precision %d, types %d %d %d",
        layer->kind, layer->direction, layer->input_size, layer->hidden_size, layer->linear_before_reset,
        layer->clip, layer->precision, layer->weight_type, spec.input_type, spec.output_type);
    problem_describe(
        problem,
        ", %zu steps of %zu, bias %d, peepholes %d, lengths %d, states %d, batch first %d, in place %d",
        spec.steps, spec.batch, spec.bias, spec.peepholes, spec.lengths, spec.initial_states,
        spec.batch_first, spec.in_place);
    add_layer(self, &spec);
    add_states(self, &spec);
    size_t rows = spec.steps * spec.batch;
    self->input = add_input(problem, matrix_of("input", spec.input_type, rows, layer->input_size), ORDINARY);
    self->output =
        add_output(problem, matrix_of("output", spec.output_type,
                                      spec.omits_output ? 0 : rows * self->directions, layer->hidden_size));
    int32_t *lengths =
        add_blank(problem, vector_of("lengths", HALFK_I32, spec.lengths ? spec.batch : 0))->data;
    for (size_t b = 0; lengths && b < spec.batch; b++)
        lengths[b] = (int32_t)draw_below(&problem->random, spec.steps + 1);

    const struct tensor *const *initial = spec.in_place ? self->final : self->initial;
    self->args = (halfk_rnn_args){self->rnn,
                                  spec.steps,
                                  spec.batch,
                                  spec.batch_first,
                                  self->input->data,
                                  lengths,
                                  initial[HIDDEN]->data,
                                  initial[CELL]->data,
                                  spec.input_type,
                                  self->output->data,
                                  self->final[HIDDEN]->data,
                                  self->final[CELL]->data,
                                  spec.output_type};
    offer_flaws(problem, &self->args);
    return problem;
}
