#include "reduce.h"

#include "flaw.h"

struct reduce_problem {
    struct problem base;
    const struct tensor *input, *output;
    halfk_reduce_args args;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_reduce(&((struct reduce_problem *)problem)->args, threads);
}

static double term_of(const struct reduce_problem *self, size_t output, size_t i) {
    size_t inner = self->args.inner;
    return tensor_get(self->input, 0, (output / inner * self->args.length + i) * inner + output % inner);
}

static struct interval allowed_extreme(const struct reduce_problem *self, size_t output) {
    halfk_reduction reduction = self->args.reduction;
    double sign = reduction == HALFK_REDUCE_MAX || reduction == HALFK_REDUCE_ARGMAX ? 1 : -1,
           best = -INFINITY;
    size_t index = 0;
    for (size_t i = 0; i < self->args.length; i++) {
        double value = sign * term_of(self, output, i);
        bool ties = value == best || (isnan(value) && isnan(best));
        if (ties ? !self->args.last_index : !isnan(value) && !(value > best)) continue;
        best = value;
        index = i;
    }
    return exactly(reduction >= HALFK_REDUCE_ARGMAX ? (double)index : sign * best);
}

static struct interval allowed_total(const struct reduce_problem *self, size_t output) {
    halfk_reduction reduction = self->args.reduction;
    struct sum sum = {0};
    for (size_t i = 0; i < self->args.length; i++) {
        double value = term_of(self, output, i);
        add_term(&sum, reduction == HALFK_REDUCE_L1  ? fabs(value)
                       : reduction > HALFK_REDUCE_L1 ? value * value
                                                     : value);
    }
    double error = self->base.exact || !isfinite(sum.value)
                       ? 0
                       : fmin((double)sum.terms + 2, 1024) * 0x1p-24 * sum.magnitude;
    double low = sum.value - error, high = sum.value + error;
    if (reduction == HALFK_REDUCE_L2) return (struct interval){sqrt(low), sqrt(high)};
    if (reduction != HALFK_REDUCE_MEAN) return (struct interval){low, high};
    return rounded((struct interval){low / (double)sum.terms, high / (double)sum.terms}, HALFK_F32);
}

static void verify(struct problem *problem) {
    const struct reduce_problem *self = (struct reduce_problem *)problem;
    size_t outputs = self->output->columns;
    for (size_t i = 0, step = verifying_step(outputs, self->args.length); i < outputs; i += step)
        expect_element(self->output, 0, i,
                       (self->args.reduction >= HALFK_REDUCE_MAX ? allowed_extreme : allowed_total)(self, i));
}

static void offer_flaws(struct problem *problem, halfk_reduce_args *args) {
    if (!args->output) return;
    offer_unknown_enum(problem, "reduction", &args->reduction, HALFK_REDUCE_ARGMIN);
    offer_null(problem, "input", &args->input);
    offer_null(problem, "output", &args->output);
    offer_non_float_type(problem, "input_type", &args->input_type);
    offer_non_float_type(problem, "output_type", &args->output_type);
    offer_overflow(problem, "outer", &args->outer);
    offer_overflow(problem, "length", &args->length);
    offer_overflow(problem, "inner", &args->inner);
    if (args->reduction >= HALFK_REDUCE_ARGMAX) offer_size(problem, "length", &args->length, 0);
}

struct problem *reduce_problem(struct reduce_case spec) {
    struct reduce_problem *self = problem_create(sizeof *self, "halfk_reduce", spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->call = call;
    problem->verify = verify;
    if (spec.reduction >= HALFK_REDUCE_ARGMAX) spec.output_type = HALFK_I64;
    problem_describe(problem, "; reduction %d of %zu x %zu x %zu, types %d %d, last %d", spec.reduction,
                     spec.outer, spec.length, spec.inner, spec.input_type, spec.output_type, spec.last_index);
    size_t outputs = spec.outer * spec.inner;
    self->input =
        add_input(problem, vector_of("input", spec.input_type, outputs * spec.length), spec.setting.data);
    self->output = add_output(problem, vector_of("output", spec.output_type, outputs));
    self->args = (halfk_reduce_args){spec.reduction,     spec.outer,        spec.length,
                                     spec.inner,         self->input->data, spec.input_type,
                                     self->output->data, spec.output_type,  spec.last_index};
    offer_flaws(problem, &self->args);
    return problem;
}
