#include "elementwise.h"

#include "flaw.h"

struct operand {
    struct layout layout;
    const struct tensor *buffer;
};

struct elementwise_problem {
    struct problem base;
    struct operand a, b, output, condition; /* an input that is the output has its first values here */
    bool of_integers;
    struct shape shape;
    halfk_elementwise_args args;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_elementwise(&((struct elementwise_problem *)problem)->args, threads);
}

static bool reads_b(halfk_operation operation) {
    return operation != HALFK_COPY && operation <= HALFK_SELECT;
}

static double softplus(double x) { return x > 40 ? x : log1p(exp(x)); }

double exact_operation(halfk_operation operation, double a, double b) {
    switch (operation) {
    case HALFK_COPY:
    case HALFK_SELECT: break;
    case HALFK_ADD: return a + b;
    case HALFK_SUBTRACT: return a - b;
    case HALFK_MULTIPLY: return a * b;
    case HALFK_DIVIDE: return a / b;
    case HALFK_MINIMUM: return isnan(a) || a < b ? a : b;
    case HALFK_MAXIMUM: return isnan(a) || a > b ? a : b;
    case HALFK_POWER: return pow(a, b);
    case HALFK_PRELU: return a < 0 ? a * b : a;
    case HALFK_ELU: return a < 0 ? b * expm1(a) : a;
    case HALFK_EQUAL: return a == b;
    case HALFK_NOT_EQUAL: return a != b;
    case HALFK_LESS: return a < b;
    case HALFK_LESS_OR_EQUAL: return a <= b;
    case HALFK_NEGATE: return -a;
    case HALFK_ABSOLUTE: return fabs(a);
    case HALFK_SIGN: return a > 0 ? 1 : a < 0 ? -1 : a;
    case HALFK_FLOOR: return floor(a);
    case HALFK_CEILING: return ceil(a);
    case HALFK_ROUND: return rint(a);
    case HALFK_RECIPROCAL: return 1 / a;
    case HALFK_SQRT: return sqrt(a);
    case HALFK_EXP: return exp(a);
    case HALFK_LOG: return log(a);
    case HALFK_SOFTPLUS: return softplus(a);
    case HALFK_MISH: return a == -INFINITY ? -0.0 : a * tanh(softplus(a));
    case HALFK_ERF: return erf(a);
    case HALFK_SIN: return sin(a);
    case HALFK_COS: return cos(a);
    case HALFK_ATAN: return atan(a);
    }
    return a;
}

/* All but the transcendental functions are correctly rounded. */
struct interval allowed_operation(halfk_operation operation, double a, double b) {
    double exact = exact_operation(operation, a, b);
    bool may_err = operation == HALFK_POWER || operation == HALFK_ELU || operation >= HALFK_EXP;
    double error = may_err && isfinite(exact) ? 0x1p-21 * fabs(exact) + 0x1p-140 : 0;
    return rounded((struct interval){exact - error, exact + error}, HALFK_F32);
}

static bool takes_integers(halfk_operation operation) {
    return operation <= HALFK_SIGN && operation != HALFK_POWER && operation != HALFK_PRELU &&
           operation != HALFK_ELU;
}

/* The operands have at most 32 bits, so only a product can be too long for a double. */
static double integer_result(halfk_operation operation, double a, double b, halfk_type type) {
    int64_t result = operation == HALFK_MULTIPLY           ? (int64_t)a * (int64_t)b
                     : operation == HALFK_DIVIDE && b == 0 ? 0
                                                           : (int64_t)exact_operation(operation, a, b);
    switch (type) {
    case HALFK_BOOL: return result != 0;
    case HALFK_I8: return (int8_t)result;
    case HALFK_U8: return (uint8_t)result;
    case HALFK_I16: return (int16_t)result;
    case HALFK_I32: return (int32_t)result;
    default: return (double)result;
    }
}

static struct interval as_integers(struct interval floats, halfk_type type) {
    if (type == HALFK_BOOL)
        return (struct interval){!contains(floats, 0), floats.low != 0 || floats.high != 0};
    if (isnan(floats.low)) return exactly(0);
    double limit = ldexp(1, 8 * (int)type_size(type) - (type != HALFK_U8)),
           least = type == HALFK_U8 ? 0 : -limit;
    return (struct interval){fmax(least, fmin(trunc(floats.low), limit - 1)),
                             fmax(least, fmin(trunc(floats.high), limit - 1))};
}

static double value_of(const struct operand *operand, size_t element) {
    return operand->buffer ? tensor_get(operand->buffer, 0, place_of(&operand->layout, element)) : 0;
}

static double as_float(double value) { return rounded(exactly(value), HALFK_F32).low; }

static struct interval allowed_output(const struct elementwise_problem *self, size_t element) {
    const halfk_elementwise_args *args = &self->args;
    double a = value_of(&self->a, element), b = value_of(&self->b, element);
    if (args->operation == HALFK_SELECT && value_of(&self->condition, element) == 0) a = b;
    if (self->of_integers) return exactly(integer_result(args->operation, a, b, args->output_type));
    struct interval floats =
        activated(allowed_operation(args->operation, as_float(a), as_float(b)), args->activation);
    return holds_integers(args->output_type) ? as_integers(rounded(floats, HALFK_F32), args->output_type)
                                             : floats;
}

static void verify(struct problem *problem) {
    const struct elementwise_problem *self = (struct elementwise_problem *)problem;
    size_t elements = elements_of(&self->shape);
    for (size_t i = 0, step = verifying_step(elements, 1); i < elements; i += step)
        expect_element(self->output.buffer, 0, place_of(&self->output.layout, i), allowed_output(self, i));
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
    offer_unknown_enum(problem, "operation", &args->operation, HALFK_ATAN);
    if (self->of_integers && !reads_b(spec->operation))
        offer_int(problem, "operation", &args->operation, HALFK_SQRT);
    if (self->of_integers) offer_int(problem, "activation.kind", &args->activation.kind, HALFK_RELU);
    offer_wrong_activations(problem, &args->activation);
    offer_null(problem, "output", &args->output);
    offer_unknown_enum(problem, "output_type", &args->output_type, HALFK_I64);
    offer_wrong_layout(problem, "output_strides", &self->output.layout, true);
    offer_null(problem, "a.data", &args->a.data);
    offer_unknown_enum(problem, "a.type", &args->a.type, HALFK_I64);
    if (spec->place != OVER_A) offer_wrong_layout(problem, "a.strides", &self->a.layout, false);
    if (spec->operation == HALFK_SELECT) {
        offer_null(problem, "condition.data", &args->condition.data);
        offer_int(problem, "condition.type", &args->condition.type, HALFK_F32);
    }
    if (!reads_b(spec->operation)) return;
    offer_null(problem, "b.data", &args->b.data);
    offer_unknown_enum(problem, "b.type", &args->b.type, HALFK_I64);
    if (spec->place != OVER_B) offer_wrong_layout(problem, "b.strides", &self->b.layout, false);
}

struct problem *elementwise_problem(struct elementwise_case spec) {
    struct elementwise_problem *self = problem_create(sizeof *self, "halfk_elementwise", spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->call = call;
    problem->verify = verify;
    if (!reads_b(spec.operation) && spec.place == OVER_B) spec.place = APART;
    if (spec.place == OVER_A) spec.a_type = spec.output_type;
    if (spec.place == OVER_B) spec.b_type = spec.output_type;
    self->of_integers = holds_integers(spec.a_type) && holds_integers(spec.output_type) &&
                        (!reads_b(spec.operation) || holds_integers(spec.b_type));
    if (self->of_integers) spec.activation = (halfk_activation){0};
    if (self->of_integers && !takes_integers(spec.operation))
        spec.operation = reads_b(spec.operation) ? HALFK_ADD : HALFK_COPY;
    problem_describe(problem, "; operation %d, types %d %d %d, place %d, shape", spec.operation, spec.a_type,
                     spec.b_type, spec.output_type, spec.place);
    for (size_t d = 0; d < spec.shape.rank; d++) problem_describe(problem, " %zu", spec.shape.sizes[d]);
    describe_activation(problem, spec.activation);

    self->shape = spec.shape;
    self->args = (halfk_elementwise_args){spec.operation, spec.shape.rank, self->shape.sizes,
                                          .activation = spec.activation};
    self->args.a = add_operand(self, &self->a, "a", spec.a_type, spec.a, spec.setting.data);
    if (reads_b(spec.operation))
        self->args.b = add_operand(self, &self->b, "b", spec.b_type, spec.b, spec.setting.data);
    if (spec.operation == HALFK_SELECT)
        self->args.condition =
            add_operand(self, &self->condition, "condition", HALFK_BOOL, spec.condition, ORDINARY);
    add_result(self, &spec);
    offer_flaws(self, &spec);
    return problem;
}
