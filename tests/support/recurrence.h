/* An LSTM's or a GRU's step in double precision, for the tests and the benchmarks. It shares no code with the
 * library. */
#ifndef HALFK_TESTS_RECURRENCE_H
#define HALFK_TESTS_RECURRENCE_H

#include <halfk/halfk.h>
#include <math.h>

/* A source, and how to read an element of its arrays. */
struct exact_rnn {
    const halfk_rnn_source *source;
    double (*element)(const void *array, halfk_type type, size_t index);
};

static inline size_t gates_of(halfk_rnn_kind kind) { return kind == HALFK_LSTM ? 4 : 3; }

static inline double exact_weight(struct exact_rnn rnn, const void *array, size_t index) {
    return array ? rnn.element(array, rnn.source->weight_type, index) : 0;
}

/* One row of the input's weights, or of the recurrent ones, times x, plus its bias. */
static inline double exact_product(struct exact_rnn rnn, size_t direction, bool recurrent, size_t row,
                                   const double *x) {
    const halfk_rnn_source *s = rnn.source;
    size_t rows = gates_of(s->kind) * s->hidden_size, k = recurrent ? s->hidden_size : s->input_size;
    double sum = exact_weight(rnn, s->bias, (2 * direction + recurrent) * rows + row);
    for (size_t i = 0; i < k; i++)
        sum += x[i] * exact_weight(rnn, recurrent ? s->recurrent_weights : s->input_weights,
                                   (direction * rows + row) * k + i);
    return sum;
}

static inline double exact_gate(struct exact_rnn rnn, double x, bool is_candidate) {
    if (rnn.source->clip > 0) x = fmax(-rnn.source->clip, fmin(x, rnn.source->clip));
    return is_candidate ? tanh(x) : 1 / (1 + exp(-x));
}

/* `state` has the hidden state, an LSTM's cell, and room for a third such vector. */
static inline void exact_rnn_step(struct exact_rnn rnn, size_t d, const double *x, double *state) {
    const halfk_rnn_source *s = rnn.source;
    size_t size = s->hidden_size;
    double *hidden = state, *cell = state + size, *next = cell + size, *reset_hidden = cell;
    for (size_t i = 0; s->kind == HALFK_GRU && i < size; i++) {
        next[i] = exact_gate(
            rnn, exact_product(rnn, d, false, size + i, x) + exact_product(rnn, d, true, size + i, hidden),
            false);
        reset_hidden[i] = next[i] * hidden[i];
    }
    for (size_t i = 0; i < size; i++) {
        double sums[4] = {0}, peepholes[3];
        for (size_t g = 0; g < (s->kind == HALFK_LSTM ? 4 : 1); g++)
            sums[g] = exact_product(rnn, d, false, g * size + i, x) +
                      exact_product(rnn, d, true, g * size + i, hidden);
        if (s->kind == HALFK_GRU) {
            double recurrent = s->linear_before_reset
                                   ? next[i] * exact_product(rnn, d, true, 2 * size + i, hidden)
                                   : exact_product(rnn, d, true, 2 * size + i, reset_hidden);
            double update = exact_gate(rnn, sums[0], false);
            next[i] = update * hidden[i] +
                      (1 - update) *
                          exact_gate(rnn, exact_product(rnn, d, false, 2 * size + i, x) + recurrent, true);
            continue;
        }
        for (size_t g = 0; g < 3; g++) peepholes[g] = exact_weight(rnn, s->peepholes, (3 * d + g) * size + i);
        cell[i] = exact_gate(rnn, sums[2] + peepholes[2] * cell[i], false) * cell[i] +
                  exact_gate(rnn, sums[0] + peepholes[0] * cell[i], false) * exact_gate(rnn, sums[3], true);
        next[i] = exact_gate(rnn, sums[1] + peepholes[1] * cell[i], false) * tanh(cell[i]);
    }
    for (size_t i = 0; i < size; i++) hidden[i] = next[i];
}

#endif
