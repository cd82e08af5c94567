#include "flaw.h"
#include "rows.h"

struct softmax_problem {
    struct problem base;
    struct row_buffers buffers;
    halfk_softmax_args args;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_softmax(&((struct softmax_problem *)problem)->args, threads);
}

static void verify_row(const struct softmax_problem *self, size_t row) {
    const struct tensor *values = self->buffers.values;
    double maximum = -INFINITY, sum = 0;
    for (size_t i = 0; i < values->columns; i++) maximum = fmax(maximum, tensor_get(values, row, i));
    if (maximum == -INFINITY) maximum = 0;
    for (size_t i = 0; i < values->columns; i++) sum += exp(tensor_get(values, row, i) - maximum);
    double log_sum = sum == 0 ? 0 : log(sum);
    for (size_t i = 0; i < values->columns; i++)
        expect_element(self->buffers.output, row, i,
                       softmax_bound(tensor_get(values, row, i) - maximum - log_sum, self->args.log,
                                     self->args.output_type));
}

static void verify(struct problem *problem) {
    const struct softmax_problem *self = (struct softmax_problem *)problem;
    size_t rows = self->args.rows, step = verifying_step(rows * self->args.columns, 20);
    for (size_t row = 0; row < rows; row += step) verify_row(self, row);
}

struct problem *softmax_problem(struct softmax_case spec) {
    struct softmax_problem *self = problem_create(sizeof *self, "halfk_softmax", spec.shape.setting);
    struct problem *problem = &self->base;
    problem->call = call;
    problem->verify = verify;
    self->buffers = add_row_buffers(problem, spec.shape);
    problem_describe(problem, ", log %d", spec.log);

    const struct tensor *input = self->buffers.input, *output = self->buffers.output;
    halfk_softmax_args *args = &self->args;
    *args = (halfk_softmax_args){
        input->rows,  input->columns,          input->data, stride_argument(input), spec.log,
        output->data, stride_argument(output), input->type, output->type,           false};
    offer_wrong_types(problem, self->buffers, &args->input_type, &args->output_type);
    offer_wrong_matrix(problem, "input", &args->input, "input_ld", &args->input_ld, input);
    offer_wrong_matrix(problem, "output", &args->output, "output_ld", &args->output_ld, output);
    if (input->data) offer_overflow(problem, "rows", &args->rows);
    if (input->data) offer_overflow(problem, "columns", &args->columns);
    if (input->data && input == output && input->rows > 1)
        offer_size(problem, "output_ld", &args->output_ld, input->stride + 1);
    return problem;
}
