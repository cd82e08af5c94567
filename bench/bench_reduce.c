#include "cases/reduce.h"
#include "harness/survey.h"
#include "harness/sweep.h"
#include "harness/yardsticks.h"

#include <math.h>

enum { MEAN, MAX, L2, ARGMAX };
static const char *const operation_names[] = {"mean", "max", "l2", "argmax", NULL};
static const halfk_reduction reductions[] = {HALFK_REDUCE_MEAN, HALFK_REDUCE_MAX, HALFK_REDUCE_L2,
                                             HALFK_REDUCE_ARGMAX};

typedef struct {
    size_t operation;
    const char *shape;
} reduce_case;

static const reduce_case swept[] = {{MEAN, "128x128x1"}, {MAX, "4x128x32"}, {ARGMAX, "128x128x1"}};

static const reduce_case suite[] = {{MEAN, "128x768x1"},    {MEAN, "2048x49x1"},   {MEAN, "16384x4x1"},
                                    {MEAN, "1x128x768"},    {MEAN, "1x50176x3"},   {MEAN, "8x4096x256"},
                                    {MAX, "128x768x1"},     {MAX, "2048x49x1"},    {MAX, "1x128x768"},
                                    {L2, "128x768x1"},      {ARGMAX, "1x50257x1"}, {ARGMAX, "4096x21x1"},
                                    {ARGMAX, "1x21x270400"}};

enum { SAMPLES = 200 };

static void run(void *args) { require_ok(halfk_reduce(args, &options.pool)); }

static double exact_output(const void *context, size_t index) {
    const halfk_reduce_args *args = context;
    size_t first = index / args->inner * args->length * args->inner + index % args->inner, place = 0;
    double sum = 0, squares = 0, maximum = -INFINITY;
    for (size_t i = 0; i < args->length; i++) {
        double x = element(args->input, args->input_type, first + i * args->inner);
        sum += x;
        squares += x * x;
        if (x > maximum) maximum = x, place = i;
    }
    switch (args->reduction) {
    case HALFK_REDUCE_MEAN: return sum / (double)args->length;
    case HALFK_REDUCE_MAX: return maximum;
    case HALFK_REDUCE_L2: return sqrt(squares);
    default: return (double)place;
    }
}

static void run_case(size_t operation, const char *shape) {
    extents size = parse_extents("shape", shape, 3);
    size_t outputs = product(size.size[0], size.size[2]), elements = product(outputs, size.size[1]);
    if (!begin_row(text("%s %s", operation_names[operation], shape))) return;

    halfk_type type = options.activation_type, output_type = operation == ARGMAX ? HALFK_I64 : type;
    reduce_problem problem = {.args = {reductions[operation], size.size[0], size.size[1], size.size[2],
                                       random_values(elements, 1, type), type,
                                       allocate(outputs, type_size(output_type)), output_type, false}};
    problem.shared =
        (contender){.work = (double)elements,
                    .expected = make_sampled_reference(outputs, SAMPLES, exact_output, &problem.args)};
    contender subject = problem.shared;
    subject.name = "halfk";
    subject.run = run;
    subject.context = &problem.args;
    subject.result = problem.args.output;
    subject.result_type = output_type;
    subject.bytes = (double)elements * (double)type_size(type);
    subject.memory = "plain read";
    enter(subject);
    if (operation != ARGMAX) WITH_ONEDNN(enter_onednn_reduce(&problem));
    if (!options.survey) enter_plain_read(subject.memory, (size_t)subject.bytes);
    finish_row();
}

static void run_shape(const char *shape, const void *operation) {
    run_case(*(const size_t *)operation, shape);
}

/* Along rows, since elsewhere the peer has only reference code. */
static void run_drawn_case(void) {
    size_t length = draw_extent(2, 32768), outer = draw_extent(1, (1 << 21) / length);
    run_case(draw_choice(L2), text("%zux%zux1", outer, length));
}

int main(int argc, char **argv) {
    const char *operation = NULL;
    const flag flags[] = {
        {"operation", "NAME", "the shapes' operation: mean (the default), max, l2 or argmax", &operation},
        {0},
    };
    const command accepted = {
        "bench_reduce",
        "Times reductions along the middle axis, beside a plain read of as many bytes.\n"
        "Without shapes, it runs a suite.",
        "OUTERxLENGTHxINNER", 3, flags};
    parse_options(&accepted, argc, argv);
    if (operation && !options.shapes[0]) fail("--operation needs a shape");
    size_t chosen = operation ? parse_choice("--operation", operation, operation_names) : MEAN;
    if (options.survey) return run_survey("reduce", SHOW(GBPS), run_drawn_case);
    begin_report("reduce", SHOW(GBPS) | SHOW(MEMORY_SHARE));
    for (const char *const *shape = options.shapes; *shape; shape++) run_or_sweep(*shape, run_shape, &chosen);
    const reduce_case *cases = options.sweep ? swept : suite;
    for (size_t i = 0; !options.shapes[0] && i < (options.sweep ? LENGTH(swept) : LENGTH(suite)); i++)
        run_or_sweep(cases[i].shape, run_shape, &cases[i].operation);
    return finish_report();
}
