/* A recurrent layer, and the parts of a call. */
#ifndef HALFK_RNN_H
#define HALFK_RNN_H

#include "base/checks.h"
#include "rnn/contract.h"

/* A packed matrix of k x n. */
struct rnn_weights {
    size_t n, k;
    void *packed;
    const float *bias; /* or NULL */
};

struct rnn_direction {
    bool reverses;
    struct rnn_weights input, recurrent;
    struct rnn_weights
        after_reset;        /* the candidate's, in a GRU without linear_before_reset; otherwise n is 0 */
    const float *peepholes; /* or NULL */
};

/* It is one allocation, with all that it points to. */
struct halfk_rnn {
    struct target target;
    halfk_rnn_kind kind;
    halfk_precision precision;
    size_t input_size, hidden_size, gate_columns;
    float clip;
    size_t direction_count;
    struct rnn_direction directions[2];
};

/* The floats from one sequence's state to the next's. */
INLINE size_t state_stride(const halfk_rnn *rnn) { return round_up_to_power(rnn->hidden_size, STATE_STEP); }

INLINE size_t length_of(const halfk_rnn_args *args, size_t sequence) {
    return args->lengths ? (size_t)args->lengths[sequence] : args->steps;
}

/* A few sequences that advance together in one direction. A step counts from where that direction starts. */
struct minibatch {
    size_t direction;
    struct range sequences;
    float *history; /* [steps + 1][sequences] hidden states, from the initial one on */
    float *cells;   /* [sequences] */
};

INLINE float *hidden_before(const halfk_rnn *rnn, const struct minibatch *batch, size_t step, size_t row) {
    return batch->history + (step * batch->sequences.count + row) * state_stride(rnn);
}

/* The step in which a sequence meets a time, or the time that it meets in a step. */
INLINE size_t in_order_of(const struct rnn_direction *direction, size_t length, size_t i) {
    return direction->reverses ? length - 1 - i : i;
}

/* Fills the history, up to each sequence's length, from the initial states. Fails only for want of memory. */
halfk_status halfk_advance_minibatch(const halfk_rnn_args *args, const struct minibatch *batch,
                                     const halfk_threadpool *threads);

#endif
