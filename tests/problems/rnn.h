/* Problems for halfk_rnn_run. */
#ifndef HALFK_TESTS_RNN_H
#define HALFK_TESTS_RNN_H

#include "problem.h"

/* The values are a trained layer's size, whatever the setting's data, so that errors fade from step to step.
 */
struct rnn_case {
    halfk_rnn_source layer; /* without its arrays */
    size_t steps, batch;
    bool bias, peepholes, lengths, initial_states, batch_first;
    bool omits_output, omits_final_states;
    bool in_place; /* with both kinds of state; the output then has input_type */
    halfk_type input_type, output_type;
    struct setting setting;
};

struct problem *rnn_problem(struct rnn_case spec);

#endif
