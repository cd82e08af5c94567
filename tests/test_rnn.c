#include "problems/rnn.h"
#include "suite.h"

TEST(minibatches_side_by_side_give_the_bits_of_one_thread) {
    struct problem *problem =
        rnn_problem((struct rnn_case){{HALFK_GRU, HALFK_BIDIRECTIONAL, 20, 40, .precision = HALFK_NORMWISE},
                                      25,
                                      35,
                                      .bias = true,
                                      .lengths = true,
                                      .output_type = HALFK_F32});
    uint64_t alone = digest_on(problem, ALONE);
    expect_right_outputs(problem);
    expect(digest_on(problem, POOL(PTHREAD_POOL, 3)) == alone, "a pool changed the bits");
    expect(digest_on(problem, POOL(SHARES, 4)) == alone, "shares changed the bits");
    problem_destroy(problem);
}

/* With a forget gate of 1 and an input gate of 1/2, the cell gains half of the candidate at each step. */
TEST(an_lstms_gates_are_in_onnxs_order_and_its_state_carries_over) {
    const float weights[] = {0, 0, 0, 1}, recurrent[4] = {0}, bias[8] = {0, -1, 100}, input[] = {0.5f};
    halfk_rnn *rnn;
    expect_ok(halfk_rnn_create(&(halfk_rnn_source){HALFK_LSTM, HALFK_FORWARD, 1, 1, weights, recurrent, bias,
                                                   .weight_type = HALFK_F32},
                               &rnn));
    float hidden = 0, cell = 0;
    halfk_rnn_args args = {rnn,   1,         1,    false,   input, NULL,     &hidden,
                           &cell, HALFK_F32, NULL, &hidden, &cell, HALFK_F32};
    for (int call = 0; call < 4; call++) expect_ok(halfk_rnn_run(&args, NULL));
    halfk_rnn_destroy(rnn);
    expect(fabs(cell - 2 * tanh(0.5)) < 2e-4, "the cell is %g", cell);
    expect(fabs(hidden - tanh(2 * tanh(0.5)) / (1 + exp(1))) < 2e-4, "the hidden state is %g", hidden);
}

static void expect_source_refused(halfk_rnn_source source, halfk_status status, const char *argument) {
    halfk_rnn *rnn = NULL;
    expect_refusal(halfk_rnn_create(&source, &rnn), status, "halfk_rnn_create", argument, NULL);
    expect(!rnn, "a layer was made without %s", argument);
}

#define EXPECT_REFUSED(valid, field, value, status)                                                          \
    do {                                                                                                     \
        halfk_rnn_source flawed = (valid);                                                                   \
        flawed.field = (value);                                                                              \
        expect_source_refused(flawed, status, #field);                                                       \
    } while (0)

TEST(a_flawed_layer_is_refused_by_name) {
    const halfk_f16 weights[3] = {0};
    const halfk_rnn_source gru = {HALFK_GRU, HALFK_FORWARD, 1, 1, weights, weights, .bias = NULL};
    EXPECT_REFUSED(gru, kind, (halfk_rnn_kind)2, HALFK_INVALID_ARGUMENT);
    EXPECT_REFUSED(gru, direction, (halfk_rnn_direction)3, HALFK_INVALID_ARGUMENT);
    EXPECT_REFUSED(gru, precision, (halfk_precision)9, HALFK_INVALID_ARGUMENT);
    EXPECT_REFUSED(gru, weight_type, HALFK_I16, HALFK_INVALID_ARGUMENT);
    EXPECT_REFUSED(gru, input_size, 0, HALFK_INVALID_ARGUMENT);
    EXPECT_REFUSED(gru, hidden_size, SIZE_MAX, HALFK_UNSUPPORTED);
    EXPECT_REFUSED(gru, input_weights, NULL, HALFK_INVALID_ARGUMENT);
    EXPECT_REFUSED(gru, recurrent_weights, NULL, HALFK_INVALID_ARGUMENT);
    EXPECT_REFUSED(gru, peepholes, weights, HALFK_INVALID_ARGUMENT);
    EXPECT_REFUSED(gru, clip, NAN, HALFK_INVALID_ARGUMENT);

    halfk_rnn *rnn;
    halfk_f16 cell;
    expect_refusal(halfk_rnn_create(NULL, &rnn), HALFK_INVALID_ARGUMENT, "halfk_rnn_create", "source",
                   "NULL");
    expect_ok(halfk_rnn_create(&gru, &rnn));
    halfk_rnn_args args = {rnn, 1, 1, .input = weights, .final_cell = &cell};
    expect_refusal(halfk_rnn_run(&args, NULL), HALFK_INVALID_ARGUMENT, "halfk_rnn_run", "final_cell", NULL);
    expect_refusal(halfk_rnn_run(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_rnn_run", "args", "NULL");
    halfk_rnn_destroy(rnn);
}
