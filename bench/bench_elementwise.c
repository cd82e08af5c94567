#include "cases/elementwise.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "harness/yardsticks.h"

#include <math.h>

enum {
    ADD,
    ADD_ROW,
    MULTIPLY_COLUMN,
    MULTIPLY_SCALAR,
    GELU,
    SILU,
    TRANSPOSE,
    EXP,
    LOG,
    SQRT,
    ERF,
    SIN,
    SOFTPLUS,
    POWER,
    FLOOR,
    KINDS
};

static const elementwise_kind kinds[KINDS] = {
    [ADD] = {"add", HALFK_ADD, .b_has_rows = true, .b_has_columns = true},
    [ADD_ROW] = {"add-row", HALFK_ADD, .b_has_columns = true},
    [MULTIPLY_COLUMN] = {"multiply-column", HALFK_MULTIPLY, .b_has_rows = true},
    [MULTIPLY_SCALAR] = {"multiply-scalar", .operation = HALFK_MULTIPLY},
    [GELU] = {"gelu", .activation = HALFK_GELU},
    [SILU] = {"silu", .activation = HALFK_SILU},
    [TRANSPOSE] = {"transpose", .transposes = true},
    [EXP] = {"exp", .operation = HALFK_EXP},
    [LOG] = {"log", HALFK_LOG, .needs_positive = true},
    [SQRT] = {"sqrt", HALFK_SQRT, .needs_positive = true},
    [ERF] = {"erf", .operation = HALFK_ERF},
    [SIN] = {"sin", .operation = HALFK_SIN},
    [SOFTPLUS] = {"softplus", .operation = HALFK_SOFTPLUS},
    [POWER] = {"power", HALFK_POWER, .needs_positive = true},
    [FLOOR] = {"floor", .operation = HALFK_FLOOR},
};

typedef struct {
    size_t kind;
    const char *shape;
} elementwise_case;

static const elementwise_case swept[] = {
    {ADD_ROW, "256x64"}, {MULTIPLY_COLUMN, "256x64"}, {GELU, "64x256"}, {TRANSPOSE, "128x128"}};

/* The first sizes of each fit in L2, in fp32 too, and the last do not. */
static const elementwise_case suite[] = {{ADD, "64x768"},
                                         {ADD, "1024x768"},
                                         {ADD, "4096x2048"},
                                         {ADD_ROW, "64x768"},
                                         {ADD_ROW, "50176x3"},
                                         {MULTIPLY_COLUMN, "64x768"},
                                         {MULTIPLY_COLUMN, "16384x8"},
                                         {MULTIPLY_SCALAR, "64x768"},
                                         {GELU, "64x768"},
                                         {GELU, "2048x3072"},
                                         {SILU, "64x768"},
                                         {TRANSPOSE, "256x256"},
                                         {TRANSPOSE, "197x768"},
                                         {TRANSPOSE, "1024x1024"},
                                         {TRANSPOSE, "3000x2000"},
                                         {TRANSPOSE, "50176x3"},
                                         {TRANSPOSE, "3x50176"},
                                         {EXP, "64x768"},
                                         {LOG, "64x768"},
                                         {SQRT, "64x768"},
                                         {ERF, "64x768"},
                                         {SIN, "64x768"},
                                         {SOFTPLUS, "64x768"},
                                         {POWER, "64x768"},
                                         {FLOOR, "64x768"}};

typedef struct {
    elementwise_problem problem;
    size_t shape[2];
    ptrdiff_t a_strides[2], b_strides[2];
    void *output;
} elementwise_call;

static void run(void *context) {
    const elementwise_call *c = context;
    const elementwise_problem *p = &c->problem;
    halfk_elementwise_args args = {p->kind.operation,
                                   2,
                                   c->shape,
                                   {p->a, p->type, c->a_strides},
                                   {p->b, p->type, c->b_strides},
                                   {p->kind.activation, 0, 0},
                                   .output = c->output,
                                   .output_type = p->type};
    require_ok(halfk_elementwise(&args, &options.pool));
}

static double exact_output(const void *call, size_t index) {
    const elementwise_call *c = call;
    const elementwise_problem *p = &c->problem;
    ptrdiff_t row = (ptrdiff_t)(index / p->columns), column = (ptrdiff_t)(index % p->columns);
    double a = element(p->a, p->type, (size_t)(row * c->a_strides[0] + column * c->a_strides[1]));
    double b = p->b ? element(p->b, p->type, (size_t)(row * c->b_strides[0] + column * c->b_strides[1])) : 0;
    switch (p->kind.operation) {
    case HALFK_ADD: return a + b;
    case HALFK_MULTIPLY: return a * b;
    case HALFK_POWER: return pow(a, b);
    case HALFK_EXP: return exp(a);
    case HALFK_LOG: return log(a);
    case HALFK_SQRT: return sqrt(a);
    case HALFK_ERF: return erf(a);
    case HALFK_SIN: return sin(a);
    case HALFK_SOFTPLUS: return log1p(exp(a));
    case HALFK_FLOOR: return floor(a);
    default: return exact_activation(a, (halfk_activation){p->kind.activation, 0, 0});
    }
}

/* A power's exponent is positive too, since a base may be near zero. */
static void *random_operand(elementwise_kind kind, size_t count, halfk_type type) {
    void *values = random_values(count, 1, type);
    halfk_elementwise_args magnitudes = {
        HALFK_ABSOLUTE, 1, &count, {values, type, NULL}, .output = values, .output_type = type};
    if (kind.needs_positive) require_ok(halfk_elementwise(&magnitudes, NULL));
    return values;
}

static void run_case(elementwise_kind kind, const char *shape) {
    extents size = parse_extents("shape", shape, 2);
    size_t rows = size.size[0], columns = size.size[1], elements = product(rows, columns);
    if (!begin_row(text("%s %s", kind.name, shape))) return;

    size_t b_rows = kind.b_has_rows ? rows : 1, b_columns = kind.b_has_columns ? columns : 1;
    halfk_type type = options.activation_type;
    elementwise_call call = {
        {kind, rows, columns, b_rows, b_columns, type, .a = random_operand(kind, elements, type)},
        {rows, columns},
        {kind.transposes ? 1 : (ptrdiff_t)columns, kind.transposes ? (ptrdiff_t)rows : 1},
        {kind.b_has_rows ? (ptrdiff_t)b_columns : 0, kind.b_has_columns},
        allocate(elements, type_size(type))};
    size_t b_elements =
        kind.operation == HALFK_COPY || kind.operation > HALFK_SELECT ? 0 : b_rows * b_columns;
    if (b_elements > 0) call.problem.b = random_operand(kind, b_elements, type);
    call.problem.shared =
        (contender){.work = (double)elements, .expected = make_reference(elements, exact_output, &call)};

    contender subject = call.problem.shared;
    subject.name = "halfk";
    subject.run = run;
    subject.context = &call;
    subject.result = call.output;
    subject.bytes = (double)(2 * elements + b_elements) * (double)type_size(type);
    subject.result_type = type;
    subject.memory = plain_copy;
    enter(subject);
    WITH_ONEDNN(enter_onednn_elementwise(&call.problem));
    if (!options.survey) enter_plain_copy((size_t)subject.bytes);
    finish_row();
}

static void run_shape(const char *shape, const void *kind) { run_case(kinds[*(const size_t *)kind], shape); }

static void run_drawn_case(void) {
    size_t columns = draw_extent(2, 8192), rows = draw_extent(2, (1 << 21) / columns);
    run_case(kinds[draw_choice(KINDS)], text("%zux%zu", rows, columns));
}

int main(int argc, char **argv) {
    const char *operation = NULL, *names[KINDS + 1] = {0};
    for (size_t i = 0; i < KINDS; i++) names[i] = kinds[i].name;
    const flag flags[] = {
        {"operation", "NAME",
         "the shapes' operation: add (the default), add-row, multiply-column, multiply-scalar, gelu, silu, "
         "transpose, exp, log, sqrt, erf, sin, softplus, power or floor",
         &operation},
        {0},
    };
    const command accepted = {
        "bench_elementwise",
        "Times elementwise operations that make a matrix, beside a plain copy of as many bytes.\n"
        "Without shapes, it runs a suite.",
        "ROWSxCOLUMNS", 2, flags};
    parse_options(&accepted, argc, argv);
    if (operation && !options.shapes[0]) fail("--operation needs a shape");
    size_t chosen = operation ? parse_choice("--operation", operation, names) : ADD;
    if (options.survey) return run_survey("elementwise", SHOW(GBPS), run_drawn_case);
    begin_report("elementwise", SHOW(GBPS) | SHOW(MEMORY_SHARE));
    for (const char *const *shape = options.shapes; *shape; shape++) run_or_sweep(*shape, run_shape, &chosen);
    const elementwise_case *cases = options.sweep ? swept : suite;
    for (size_t i = 0; !options.shapes[0] && i < (options.sweep ? LENGTH(swept) : LENGTH(suite)); i++)
        run_or_sweep(cases[i].shape, run_shape, &cases[i].kind);
    return finish_report();
}
