#include "problems/rnn.h"
#include "problems/family.h"

static struct problem *small_sample(size_t *index, struct setting setting) {
    static const struct rnn_case cases[] = {
        {{HALFK_LSTM, HALFK_BIDIRECTIONAL, 11, 21, .clip = 2},
         4,
         3,
         .bias = true,
         .peepholes = true,
         .lengths = true},
        {{HALFK_GRU, HALFK_REVERSE, 37, 19, .precision = HALFK_NORMWISE},
         3,
         2,
         .initial_states = true,
         .input_type = HALFK_F32},
        {{HALFK_GRU, HALFK_FORWARD, 5, 35, .linear_before_reset = true},
         3,
         1,
         .bias = true,
         .output_type = HALFK_F32},
    };
    if (!among(index, COUNT_OF(cases))) return NULL;
    struct rnn_case spec = cases[*index];
    spec.setting = setting;
    return rnn_problem(spec);
}

/* Its threads share each product. The suite `rnn` has minibatches that run side by side. */
static struct problem *large_sample(size_t *index) {
    const struct rnn_case spec = {
        {HALFK_LSTM, HALFK_FORWARD, 250, 130, .clip = 0}, 3, 15, .bias = true, .output_type = HALFK_F32};
    return among(index, 1) ? rnn_problem(spec) : NULL;
}

static void check_rnn(struct source *source) {
    struct rnn_case spec = {.layer.kind = one_in(source, 2) ? HALFK_LSTM : HALFK_GRU};
    bool is_long = one_in(source, 6);
    spec.layer.direction = (halfk_rnn_direction)draw_below(source, HALFK_BIDIRECTIONAL + 1);
    spec.layer.input_size = draw_size(source, is_long ? 6 : 70);
    spec.layer.hidden_size = draw_size(source, is_long ? 6 : 50);
    spec.layer.weight_type = draw_weight_type(source);
    spec.layer.linear_before_reset = one_in(source, 2);
    spec.layer.clip = one_in(source, 4) ? 0.75f : 0;
    spec.layer.precision = draw_precision(source);
    spec.steps = draw_size_or_zero(source, is_long ? 40 : 5);
    spec.batch = draw_size_or_zero(source, is_long ? 40 : 4);
    bool *options[] = {&spec.bias,           &spec.peepholes,   &spec.lengths,
                       &spec.initial_states, &spec.batch_first, &spec.in_place};
    for (size_t i = 0; i < COUNT_OF(options); i++) *options[i] = one_in(source, 2);
    spec.omits_output = one_in(source, 6);
    spec.omits_final_states = one_in(source, 6);
    spec.input_type = draw_float_type(source);
    spec.output_type = draw_float_type(source);
    spec.setting = draw_setting(source, true);
    check_valid_and_broken(rnn_problem(spec), source);
}

FAMILY(rnn, .small_sample = small_sample, .large_sample = large_sample, .check_drawn_case = check_rnn,
       .drawn_cases = 400)
