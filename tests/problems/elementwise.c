#include "elementwise.h"

#include "flaw.h"

struct operand {
    struct layout layout;
    const struct tensor *buffer;
};

struct elementwise_problem {
    struct problem base;
    struct operand a, b, output; /* an input that is the output has its first values here */
    struct shape shape;
    halfk_elementwise_args args;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_elementwise(&((struct elementwise_problem *)problem)->args, threads);
}

static double operate(halfk_operation operation, double a, double b) {
    switch (operation) {
    case HALFK_COPY: break;
    case HALFK_ADD: return a + b;
    case HALFK_SUBTRACT: return a - b;
    case HALFK_MULTIPLY: return a * b;
    case HALFK_DIVIDE: return a / b;
    case HALFK_MINIMUM: return isnan(a) || a < b ? a : b;
    case HALFK_MAXIMUM: return isnan(a) || a > b ? a : b;
    }
    return a;
}

static double value_of(const struct operand *operand, size_t element) {
    return operand->buffer ? tensor_get(operand->buffer, 0, place_of(&operand->layout, element)) : 0;
}

/* fp32 arithmetic is correctly rounded, so only an activation is allowed any error. */
static void verify(struct problem *problem) {
    const struct elementwise_problem *self = (struct elementwise_problem *)problem;
    size_t elements = elements_of(&self->shape);
    for (size_t i = 0, step = verifying_step(elements, 1); i < elements; i += step) {
        double exact = operate(self->args.operation, value_of(&self->a, i), value_of(&self->b, i));
        expect_element(self->output.buffer, 0, place_of(&self->output.layout, i),
                       activated(rounded(exactly(exact), HALFK_F32), self->args.activation));
    }
    expect_gaps_intact(&self->output.layout, self->output.buffer);
}

static halfk_view add_operand(struct elementwise_problem *self, struct operand *operand, const char *name,
                              halfk_type type, struct arrangement arrangement, enum data data) {
    operand->layout = lay_out(self->shape, arrangement);
    operand->buffer = add_input(&self->base, vector_of(name, type, operand->layout.span), data);
    describe_layout(&self->base, name, &operand->layout);
    return view_of(&operand->layout, operand->buffer);
}

/* The output starts as the input's elements, with poison between them. */
static void add_result(struct elementwise_problem *self, const struct elementwise_case *spec) {
    struct operand *output = &self->output;
    const struct operand *input = spec->place == OVER_A ? &self->a : &self->b;
    output->layout = lay_out(self->shape, spec->output);
    struct tensor *buffer =
        add_blank(&self->base, vector_of("output", spec->output_type, output->layout.span));
    for (size_t i = 0; spec->place != APART && i < elements_of(&self->shape); i++)
        tensor_set(buffer, 0, place_of(&output->layout, i), value_of(input, i));
    output->buffer = mark_as_output(buffer);
    describe_layout(&self->base, "output", &output->layout);

    halfk_view view = view_of(&output->layout, buffer);
    self->args.output = (void *)view.data;
    self->args.output_type = view.type;
    self->args.output_strides = view.strides;
    if (spec->place != APART) *(spec->place == OVER_A ? &self->args.a : &self->args.b) = view;
}

static void offer_flaws(struct elementwise_problem *self, const struct elementwise_case *spec) {
    struct problem *problem = &self->base;
    halfk_elementwise_args *args = &self->args;
    offer_size(problem, "rank", &args->rank, HALFK_MAX_RANK + 1);
    if (elements_of(&self->shape) == 0) return;
    if (args->rank > 0) offer_null(problem, "shape", &args->shape);
    if (args->rank > 0 && self->output.layout.contiguous)
        offer_overflow(problem, "shape", &self->shape.sizes[0]);
    offer_unknown_enum(problem, "operation", &args->operation, HALFK_MAXIMUM);
    offer_wrong_activations(problem, &args->activation);
    offer_null(problem, "output", &args->output);
    offer_non_float_type(problem, "output_type", &args->output_type);
    offer_wrong_layout(problem, "output_strides", &self->output.layout, true);
    offer_null(problem, "a.data", &args->a.data);
    offer_non_float_type(problem, "a.type", &args->a.type);
    if (spec->place != OVER_A) offer_wrong_layout(problem, "a.strides", &self->a.layout, false);
    if (spec->operation == HALFK_COPY) return;
    offer_null(problem, "b.data", &args->b.data);
    offer_non_float_type(problem, "b.type", &args->b.type);
    if (spec->place != OVER_B) offer_wrong_layout(problem, "b.strides", &self->b.layout, false);
}

struct problem *elementwise_problem(struct elementwise_case spec) {
    struct elementwise_problem *self = problem_create(sizeof *self, "halfk_elementwise", spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->call = call;
    problem->verify = verify;
    if (spec.operation == HALFK_COPY && spec.place == OVER_B) spec.place = APART;
    if (spec.place == OVER_A) spec.a_type = spec.output_type;
    if (spec.place == OVER_B) spec.b_type = spec.output_type;
    problem_describe(problem, "; operation %d, types %d %d %d, place %d, shape", spec.operation, spec.a_type,
                     spec.b_type, spec.output_type, spec.place);
    for (size_t d = 0; d < spec.shape.rank; d++) problem_describe(problem, " %zu", spec.shape.sizes[d]);
    describe_activation(problem, spec.activation);

    self->shape = spec.shape;
    self->args = (halfk_elementwise_args){spec.operation, spec.shape.rank, self->shape.sizes,
                                          .activation = spec.activation};
    self->args.a = add_operand(self, &self->a, "a", spec.a_type, spec.a, spec.setting.data);
    if (spec.operation != HALFK_COPY)
        self->args.b = add_operand(self, &self->b, "b", spec.b_type, spec.b, spec.setting.data);
    add_result(self, &spec);
    offer_flaws(self, &spec);
    return problem;
}
