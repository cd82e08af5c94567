#include "cases/rnn.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "support/recurrence.h"

#include <string.h>

static const char *const kind_names[] = {"lstm", "gru", NULL};

typedef struct {
    halfk_rnn_kind kind;
    const char *shape;
} rnn_case;

static const rnn_case swept[] = {{HALFK_LSTM, "8x4x64x64"}, {HALFK_GRU, "8x1x128x128"}};

static const rnn_case suite[] = {
    {HALFK_LSTM, "1x1x128x128"},     {HALFK_LSTM, "100x1x64x64"},  {HALFK_LSTM, "100x1x640x256"},
    {HALFK_LSTM, "50x1x512x512"},    {HALFK_LSTM, "50x8x256x256"}, {HALFK_LSTM, "40x64x128x128"},
    {HALFK_LSTM, "10x32x1024x1024"}, {HALFK_GRU, "100x1x256x256"}, {HALFK_GRU, "50x16x512x512"}};

typedef struct {
    const rnn_problem *problem;
    double *outputs; /* [steps][hidden_size] */
} exact_sequence;

static exact_sequence follow_sequence(const rnn_problem *p) {
    size_t size = p->source.hidden_size, inputs = p->source.input_size;
    double *x = allocate(inputs, sizeof *x), *state = allocate(3 * size, sizeof *state);
    exact_sequence sequence = {p, allocate(product(p->steps, size), sizeof(double))};
    for (size_t t = 0; t < p->steps; t++) {
        for (size_t i = 0; i < inputs; i++)
            x[i] = element(p->input, options.activation_type, t * p->batch * inputs + i);
        exact_rnn_step((struct exact_rnn){&p->source, element}, 0, x, state);
        for (size_t i = 0; i < size; i++) sequence.outputs[t * size + i] = state[i];
    }
    return sequence;
}

static double exact_output(const void *context, size_t index) {
    const exact_sequence *sequence = context;
    size_t size = sequence->problem->source.hidden_size;
    return sequence->outputs[index / size / sequence->problem->batch * size + index % size];
}

/* Every sequence of the batch is the same, so that one reference serves them all. */
static const void *repeated_input(size_t steps, size_t batch, size_t inputs) {
    size_t bytes = inputs * type_size(options.activation_type);
    const char *one = random_values(product(steps, inputs), 1, options.activation_type);
    char *all = allocate(product(steps, batch), bytes);
    for (size_t row = 0; row < steps * batch; row++)
        memcpy(all + row * bytes, one + row / batch * bytes, bytes);
    return all;
}

static void run(void *args) { require_ok(halfk_rnn_run(args, &options.pool)); }
static void destroy(void *rnn) { halfk_rnn_destroy(rnn); }

static void run_case(halfk_rnn_kind kind, const char *shape) {
    extents extent = parse_extents("shape", shape, 4);
    size_t steps = extent.size[0], batch = extent.size[1], inputs = extent.size[2], size = extent.size[3];
    size_t rows = product(gates_of(kind), size), outputs = product(product(steps, batch), size);
    if (!begin_row(text("%s %s", kind_names[kind], shape))) return;

    rnn_problem problem = {{kind, HALFK_FORWARD, inputs, size, .weight_type = HALFK_F32,
                            .linear_before_reset = true, .precision = options.precision},
                           steps,
                           batch,
                           .input = repeated_input(steps, batch, inputs)};
    problem.source.input_weights = random_values(product(rows, inputs), 1 / sqrt((double)inputs), HALFK_F32);
    problem.source.recurrent_weights = random_values(product(rows, size), 1 / sqrt((double)size), HALFK_F32);
    problem.source.bias = random_values(2 * rows, 0.3, HALFK_F32);
    exact_sequence sequence = follow_sequence(&problem);
    problem.shared =
        (contender){.work = 2.0 * (double)(steps * batch) * (double)rows * (double)(inputs + size),
                    .expected = make_reference(outputs, exact_output, &sequence)};
    halfk_rnn *rnn;
    require_ok(halfk_rnn_create(&problem.source, &rnn));
    defer(destroy, rnn);
    halfk_type type = options.activation_type;
    halfk_rnn_args args = {rnn,
                           steps,
                           batch,
                           .input = problem.input,
                           .input_type = type,
                           .output = allocate(outputs, type_size(type)),
                           .output_type = type};
    contender subject = problem.shared;
    subject.name = "halfk";
    subject.run = run;
    subject.context = &args;
    subject.result = args.output;
    subject.result_type = type;
    enter(subject);
    WITH_ONEDNN(enter_onednn_rnn(&problem));
    finish_row();
}

static void run_shape(const char *shape, const void *kind) { run_case(*(const halfk_rnn_kind *)kind, shape); }

static void run_drawn_case(void) {
    size_t steps = draw_extent(1, 40), batch = draw_extent(1, 32), inputs = draw_extent(16, 512),
           size = draw_extent(16, 512);
    run_case((halfk_rnn_kind)draw_choice(HALFK_GRU + 1), text("%zux%zux%zux%zu", steps, batch, inputs, size));
}

int main(int argc, char **argv) {
    const char *kind = NULL;
    const flag flags[] = {{"kind", "NAME", "the shapes' layer: lstm (the default) or gru", &kind}, {0}};
    const command accepted = {"bench_rnn",
                              "Times a recurrent layer, in one direction.\nWithout shapes, it runs a suite.",
                              "STEPSxBATCHxINPUTxHIDDEN", 4, flags};
    parse_options(&accepted, argc, argv);
    if (kind && !options.shapes[0]) fail("--kind needs a shape");
    halfk_rnn_kind chosen = kind ? (halfk_rnn_kind)parse_choice("--kind", kind, kind_names) : HALFK_LSTM;
    if (options.survey) return run_survey("rnn", SHOW(GFLOPS), run_drawn_case);
    begin_report("rnn", SHOW(GFLOPS));
    for (const char *const *shape = options.shapes; *shape; shape++) run_or_sweep(*shape, run_shape, &chosen);
    const rnn_case *cases = options.sweep ? swept : suite;
    for (size_t i = 0; !options.shapes[0] && i < (options.sweep ? LENGTH(swept) : LENGTH(suite)); i++)
        run_or_sweep(cases[i].shape, run_shape, &cases[i].kind);
    return finish_report();
}
