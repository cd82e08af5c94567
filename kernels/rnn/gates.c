/* All of an LSTM's or a GRU's step that follows its products. */
#include "contract.h"
#include "epilogue/activations.h"

INLINE vfloat activated(const halfk_activation_kind kind, vfloat x) {
    activate(&x, 1, (halfk_activation){.kind = kind});
    return x;
}

INLINE vfloat gate_of(const halfk_activation_kind kind, const struct gate_step *s, vfloat argument) {
    return activated(kind, clamp(argument, -s->clip, s->clip));
}

INLINE vfloat both_products(const struct gate_step *s, const size_t gate, size_t i) {
    return load_f32(s->from_input + gate * s->size + i) + load_f32(s->from_hidden + gate * s->size + i);
}

INLINE vfloat lstm_gate(const struct gate_step *s, const size_t gate, size_t i, vfloat cell) {
    vfloat argument = both_products(s, gate, i);
    if (s->peepholes) argument = multiply_add(load_f32(s->peepholes + gate * s->size + i), cell, argument);
    return gate_of(HALFK_SIGMOID, s, argument);
}

/* In two loops, since one chain of dependent functions would be too long for its turns to overlap. */
static void lstm(const struct gate_step *step) {
    NOTE_RUN(rnn_gates);
    const struct gate_step s = *step;
    ROLLED for (size_t i = 0; i < s.size; i += LANES) {
        vfloat cell = load_f32(s.cell + i),
               candidate = gate_of(HALFK_TANH, &s, both_products(&s, LSTM_CANDIDATE, i));
        store_f32(s.cell + i, multiply_add(lstm_gate(&s, LSTM_FORGET, i, cell), cell,
                                           lstm_gate(&s, LSTM_INPUT, i, cell) * candidate));
    }
    ROLLED for (size_t i = 0; i < s.size; i += LANES) {
        vfloat cell = load_f32(s.cell + i);
        store_f32(s.result + i, lstm_gate(&s, LSTM_OUTPUT, i, cell) * activated(HALFK_TANH, cell));
    }
}

INLINE void multiply_by_reset(const struct gate_step s, const float *values) {
    ROLLED for (size_t i = 0; i < s.size; i += LANES) store_f32(
        s.result + i, gate_of(HALFK_SIGMOID, &s, both_products(&s, GRU_RESET, i)) * load_f32(values + i));
}

/* `recurrent` is the hidden state's part of the candidate. It may be the result. */
NOINLINE void update_hidden(const struct gate_step *step, const float *recurrent) {
    const struct gate_step s = *step;
    ROLLED for (size_t i = 0; i < s.size; i += LANES) {
        vfloat update = gate_of(HALFK_SIGMOID, &s, both_products(&s, GRU_UPDATE, i));
        vfloat candidate = gate_of(
            HALFK_TANH, &s, load_f32(s.from_input + GRU_CANDIDATE * s.size + i) + load_f32(recurrent + i));
        store_f32(s.result + i, multiply_add(update, load_f32(s.hidden + i), (1.0f - update) * candidate));
    }
}

static void linear_gru(const struct gate_step *step) {
    multiply_by_reset(*step, step->from_hidden + GRU_CANDIDATE * step->size);
    update_hidden(step, step->result);
}

static void reset_hidden(const struct gate_step *step) { multiply_by_reset(*step, step->hidden); }
static void gru(const struct gate_step *step) {
    update_hidden(step, step->from_hidden + GRU_CANDIDATE * step->size);
}

const struct rnn_kernels KERNEL(rnn_gates) = {lstm, linear_gru, reset_hidden, gru};
