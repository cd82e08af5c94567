#include "flaw.h"
#include "rows.h"

struct norm_problem {
    struct problem base;
    struct norm_case spec;
    struct row_buffers buffers;
    const struct tensor *residual, *gain, *bias, *sum;
    halfk_norm_args args;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    const struct norm_problem *self = (struct norm_problem *)problem;
    return (self->spec.rms ? halfk_rms_norm : halfk_layer_norm)(&self->args, threads);
}

/* The residual is added in fp32. */
static double value_at(const struct norm_problem *self, size_t row, size_t column) {
    double residual = self->spec.residual ? tensor_get(self->residual, row, column) : 0;
    return rounded(exactly(tensor_get(self->buffers.values, row, column) + residual), HALFK_F32).low;
}

static void verify_row(const struct norm_problem *self, size_t row) {
    const struct norm_case *spec = &self->spec;
    size_t columns = spec->shape.columns;
    double mean = 0, squares = 0;
    for (size_t i = 0; !spec->rms && i < columns; i++) mean += value_at(self, row, i);
    mean /= (double)columns;
    for (size_t i = 0; i < columns; i++) squares += pow(value_at(self, row, i) - mean, 2);
    double deviation = sqrt(squares / (double)columns + (spec->epsilon == 0 ? 1e-5 : spec->epsilon));
    double tolerance = self->args.output_type == HALFK_F32 ? 0x1p-15 : 0x1p-13;
    for (size_t i = 0; i < columns; i++) {
        double gain = spec->gain ? tensor_get(self->gain, 0, i) : 1,
               bias = spec->bias ? tensor_get(self->bias, 0, i) : 0;
        double term = (value_at(self, row, i) - mean) / deviation * gain;
        expect_element(self->buffers.output, row, i,
                       around(term + bias, tolerance * (4 * fabs(gain) + fabs(term) + fabs(bias))));
        if (self->sum) expect_element(self->sum, row, i, exactly(value_at(self, row, i)));
    }
}

static void verify(struct problem *problem) {
    const struct norm_problem *self = (struct norm_problem *)problem;
    size_t rows = self->args.rows, step = verifying_step(rows * self->args.columns, 20);
    for (size_t row = 0; self->args.columns > 0 && row < rows; row += step) verify_row(self, row);
}

static void offer_flaws(struct norm_problem *self) {
    struct problem *problem = &self->base;
    halfk_norm_args *args = &self->args;
    if (!args->input) return;
    offer_wrong_matrix(problem, "input", &args->input, "input_ld", &args->input_ld, self->buffers.input);
    offer_wrong_matrix(problem, "output", &args->output, "output_ld", &args->output_ld, self->buffers.output);
    offer_wrong_types(problem, self->buffers, &args->input_type, &args->output_type);
    offer_wrong_strides(problem, "residual_ld", &args->residual_ld, self->residual);
    if (self->sum) offer_wrong_strides(problem, "sum_ld", &args->sum_ld, self->sum);
    if (self->sum && args->sum == args->residual && args->rows > 1)
        offer_size(problem, "sum_ld", &args->sum_ld, self->sum->stride + 1);
    if (args->gain || args->bias) offer_non_weight_type(problem, "weight_type", &args->weight_type);
    offer_float(problem, "epsilon", &args->epsilon, one_in(&problem->random, 2) ? -1 : NAN);
    offer_overflow(problem, "rows", &args->rows);
}

struct problem *norm_problem(struct norm_case spec) {
    struct setting setting = spec.shape.setting;
    struct norm_problem *self =
        problem_create(sizeof *self, spec.rms ? "halfk_rms_norm" : "halfk_layer_norm", setting);
    struct problem *problem = &self->base;
    problem->call = call;
    problem->verify = verify;
    self->spec = spec;
    self->buffers = add_row_buffers(problem, spec.shape);
    problem_describe(problem, ", gain %d, bias %d, weight type %d, residual %d, sum %d, epsilon %g",
                     spec.gain, spec.bias, spec.weight_type, spec.residual, spec.sum, spec.epsilon);

    size_t rows = spec.shape.rows, columns = spec.shape.columns;
    self->gain =
        add_input(problem, vector_of("gain", spec.weight_type, spec.gain ? columns : 0), setting.weights);
    self->bias =
        add_input(problem, vector_of("bias", spec.weight_type, spec.bias ? columns : 0), setting.weights);
    const struct tensor *residual = self->residual =
        add_addend(problem, strided(problem, matrix_of("residual", spec.shape.input_type, rows, columns)),
                   spec.residual);
    if (spec.sum == SUM_OVER_RESIDUAL && spec.residual)
        residual = self->sum = add_overwritten(problem, "sum", self->residual);
    else if (spec.sum != NO_SUM)
        self->sum = add_output(problem, matrix_of("sum", spec.shape.input_type, rows, columns));

    self->args = (halfk_norm_args){.rows = rows,
                                   .columns = columns,
                                   .input = self->buffers.input->data,
                                   .input_ld = stride_argument(self->buffers.input),
                                   .residual = residual->data,
                                   .residual_ld = stride_argument(residual),
                                   .gain = self->gain->data,
                                   .bias = self->bias->data,
                                   .weight_type = spec.weight_type,
                                   .epsilon = spec.epsilon,
                                   .output = self->buffers.output->data,
                                   .output_ld = stride_argument(self->buffers.output),
                                   .sum = self->sum ? self->sum->data : NULL,
                                   .sum_ld = self->sum ? stride_argument(self->sum) : 0,
                                   .input_type = self->buffers.input->type,
                                   .output_type = self->buffers.output->type};
    offer_flaws(self);
    return problem;
}
