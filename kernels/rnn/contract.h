/* The contract of the recurrent layers' gates. */
#ifndef HALFK_RNN_CONTRACT_H
#define HALFK_RNN_CONTRACT_H

#include "selection.h"

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE, LSTM_GATES, LSTM_PEEPHOLES = LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE, GRU_GATES };

/* The kernels take whole vectors. So each gate is read, and each state read and written, up to a multiple of
 * this. The spare values have no effect. */
enum { STATE_STEP = 16 };

/* One step of one sequence. */
struct gate_step {
    size_t size;                           /* of a gate and of a state */
    const float *from_input, *from_hidden; /* the two products, with their biases: the gates side by side */
    const float *peepholes;                /* likewise, or NULL */
    float clip;                            /* infinity for none */
    const float *hidden;
    float *result; /* the next hidden state */
    float *cell;   /* updated in place */
};

typedef void gate_kernel(const struct gate_step *step);

struct rnn_kernels {
    gate_kernel *lstm;
    gate_kernel *linear_gru; /* with linear_before_reset */
    /* Without that, the first's result is the hidden state once it is reset. The candidate's recurrent
     * product is made from that, before the second. */
    gate_kernel *reset_hidden, *gru;
};

extern const struct rnn_kernels BASE_KERNELS(rnn_gates);
extern const struct kernel_choice halfk_rnn_choices[];

#endif
