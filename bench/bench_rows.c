#include "cases/rows.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "harness/yardsticks.h"

#include <math.h>

static const char *const operation_names[] = {"softmax",  "log-softmax", "layer-norm",
                                              "rms-norm", "rope",        NULL};

typedef struct {
    row_operation operation;
    const char *shape;
} rows_case;

static const rows_case swept[] = {{SOFTMAX, "128x128"}, {LAYER_NORM, "64x384"}, {RMS_NORM, "8x1024"}};

/* The first sizes of each fit in L2, in fp32 too, and the last do not. */
static const rows_case suite[] = {
    {SOFTMAX, "1024x49"},    {SOFTMAX, "384x128"},   {SOFTMAX, "64x1000"},     {SOFTMAX, "1x32000"},
    {SOFTMAX, "6144x512"},   {SOFTMAX, "4096x2048"}, {LOG_SOFTMAX, "64x1000"}, {LAYER_NORM, "512x96"},
    {LAYER_NORM, "128x384"}, {LAYER_NORM, "64x768"}, {LAYER_NORM, "1024x768"}, {LAYER_NORM, "2048x4096"},
    {RMS_NORM, "1x4096"},    {RMS_NORM, "512x2048"}, {ROPE, "32x2048"},        {ROPE, "1024x4096"}};

enum { SAMPLES = 200, ROPE_HEAD = 64 };

static const char *narrows;

typedef struct {
    rows_problem problem;
    size_t head_size;
    const void *cosines, *sines;
    void *output;
    halfk_type output_type;
} rows_call;

static void run(void *context) {
    const rows_call *c = context;
    const rows_problem *p = &c->problem;
    if (p->operation == ROPE) {
        halfk_rope_args args = {p->rows,
                                p->columns / c->head_size,
                                c->head_size,
                                .input = p->input,
                                .cosines = c->cosines,
                                .sines = c->sines,
                                .table_type = p->type,
                                .table_rows = p->rows,
                                .output = c->output,
                                .input_type = p->type,
                                .output_type = c->output_type};
        require_ok(halfk_rope(&args, &options.pool));
    } else if (p->gain) {
        halfk_norm_args args = {p->rows,
                                p->columns,
                                p->input,
                                .gain = p->gain,
                                .bias = p->bias,
                                .weight_type = p->type,
                                .epsilon = NORM_EPSILON,
                                .output = c->output,
                                .input_type = p->type,
                                .output_type = c->output_type};
        require_ok((p->operation == RMS_NORM ? halfk_rms_norm : halfk_layer_norm)(&args, &options.pool));
    } else {
        halfk_softmax_args args = {p->rows,
                                   p->columns,
                                   p->input,
                                   .log = p->operation == LOG_SOFTMAX,
                                   .output = c->output,
                                   .input_type = p->type,
                                   .output_type = c->output_type};
        require_ok(halfk_softmax(&args, &options.pool));
    }
}

static double exact_rotation(const rows_call *c, size_t index) {
    size_t pairs = c->head_size / 2, angle = index / c->problem.columns * pairs + index % pairs;
    const rows_problem *p = &c->problem;
    double other = index % c->head_size < pairs ? -element(p->input, p->type, index + pairs)
                                                : element(p->input, p->type, index - pairs);
    return element(p->input, p->type, index) * element(c->cosines, p->type, angle) +
           other * element(c->sines, p->type, angle);
}

static double exact_output(const void *call, size_t index) {
    const rows_problem *p = &((const rows_call *)call)->problem;
    if (p->operation == ROPE) return exact_rotation(call, index);
    size_t column = index % p->columns;
    double x = element(p->input, p->type, index), mean = 0, mean_square = 0, exponentials = 0;
    for (size_t i = 0; i < p->columns; i++) {
        double value = element(p->input, p->type, index - column + i);
        if (p->operation == LAYER_NORM) mean += value / (double)p->columns;
        if (!p->gain) exponentials += exp(value);
        mean_square += value * value / (double)p->columns;
    }
    if (!p->gain) return p->operation == SOFTMAX ? exp(x) / exponentials : x - log(exponentials);
    double normal = (x - mean) / sqrt(mean_square - mean * mean + NORM_EPSILON);
    return normal * element(p->gain, p->type, column) + (p->bias ? element(p->bias, p->type, column) : 0);
}

static void run_case(row_operation operation, const char *shape) {
    extents size = parse_extents("shape", shape, 2);
    size_t rows = size.size[0], columns = size.size[1], elements = product(rows, columns);
    if (operation == ROPE && columns % 2 != 0) fail("rope needs an even number of columns, not %zu", columns);
    if (!begin_row(text("%s %s", operation_names[operation], shape))) return;

    halfk_type type = options.activation_type, output_type = narrows ? HALFK_F16 : type;
    rows_call call = {{operation, rows, columns, type, .input = random_values(elements, 2, type)},
                      .head_size = columns % ROPE_HEAD == 0 ? ROPE_HEAD : columns,
                      .output = allocate(elements, type_size(output_type)),
                      .output_type = output_type};
    if (operation == LAYER_NORM || operation == RMS_NORM) call.problem.gain = random_values(columns, 1, type);
    if (operation == LAYER_NORM) call.problem.bias = random_values(columns, 1, type);
    if (operation == ROPE) {
        call.cosines = random_values(rows * call.head_size / 2, 0.7, type);
        call.sines = random_values(rows * call.head_size / 2, 0.7, type);
    }
    call.problem.shared = (contender){
        .work = (double)elements, .expected = make_sampled_reference(elements, SAMPLES, exact_output, &call)};

    contender subject = call.problem.shared;
    subject.name = "halfk";
    subject.run = run;
    subject.context = &call;
    subject.result = call.output;
    subject.bytes = (double)elements * (double)(type_size(type) + type_size(output_type));
    subject.result_type = output_type;
    subject.memory = plain_copy;
    enter(subject);
    if (operation != ROPE) WITH_ONEDNN(enter_onednn_rows(&call.problem));
    if (!options.survey) enter_plain_copy((size_t)subject.bytes);
    finish_row();
}

static void run_shape(const char *shape, const void *operation) {
    const row_operation chosen = *(const row_operation *)operation;
    if (!options.sweep || chosen != ROPE || parse_extents("shape", shape, 2).size[1] % 2 == 0)
        run_case(chosen, shape);
}

static void run_drawn_case(void) {
    size_t columns = draw_extent(8, 32768), rows = draw_extent(1, (1 << 21) / columns);
    run_case((row_operation)draw_choice(ROPE), text("%zux%zu", rows, columns));
}

int main(int argc, char **argv) {
    const char *operation = NULL;
    const flag flags[] = {
        {"operation", "NAME",
         "the shapes' operation: softmax (the default), log-softmax, layer-norm, rms-norm or rope",
         &operation},
        {"narrow", NULL, "write fp16, whatever the input is", &narrows},
        {0},
    };
    const command accepted = {
        "bench_rows",
        "Times softmax, the norms and rotary embedding, beside a plain copy of as many bytes.\n"
        "Without shapes, it runs a suite.",
        "ROWSxCOLUMNS", 2, flags};
    parse_options(&accepted, argc, argv);
    if (operation && !options.shapes[0]) fail("--operation needs a shape");
    row_operation chosen =
        operation ? (row_operation)parse_choice("--operation", operation, operation_names) : SOFTMAX;
    if (options.survey) return run_survey("rows", SHOW(GBPS), run_drawn_case);
    begin_report("rows", SHOW(GBPS) | SHOW(MEMORY_SHARE));
    for (const char *const *shape = options.shapes; *shape; shape++) run_or_sweep(*shape, run_shape, &chosen);
    const rows_case *cases = options.sweep ? swept : suite;
    for (size_t i = 0; !options.shapes[0] && i < (options.sweep ? LENGTH(swept) : LENGTH(suite)); i++)
        run_or_sweep(cases[i].shape, run_shape, &cases[i].operation);
    return finish_report();
}
