#include "flaw.h"
#include "rows.h"

struct rope_problem {
    struct problem base;
    struct row_buffers buffers;
    const struct tensor *cosines, *sines;
    halfk_rope_args args;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_rope(&((struct rope_problem *)problem)->args, threads);
}

static struct interval rotated(const struct rope_problem *self, size_t token, size_t column) {
    const halfk_rope_args *args = &self->args;
    size_t pairs = self->cosines->columns, i = column % args->head_size;
    double own = tensor_get(self->buffers.values, token, column);
    if (i >= 2 * pairs) return exactly(own);

    size_t pair = args->interleaved ? i / 2 : i % pairs, distance = args->interleaved ? 1 : pairs;
    size_t position = args->positions ? (size_t)args->positions[token] : token;
    bool is_first = args->interleaved ? i % 2 == 0 : i < pairs;
    double other = tensor_get(self->buffers.values, token, is_first ? column + distance : column - distance);
    struct sum sum = {0};
    add_term(&sum, own * tensor_get(self->cosines, position, pair));
    add_term(&sum, (is_first ? -other : other) * tensor_get(self->sines, position, pair));
    return within_bound(sum, HALFK_STRICT);
}

static void verify(struct problem *problem) {
    const struct rope_problem *self = (struct rope_problem *)problem;
    const struct tensor *output = self->buffers.output;
    for (size_t token = 0, step = verifying_step(output->rows * output->columns, 2); token < output->rows;
         token += step)
        for (size_t column = 0; column < output->columns; column++)
            expect_element(output, token, column, rotated(self, token, column));
}

static void offer_flaws(struct rope_problem *self) {
    struct problem *problem = &self->base;
    halfk_rope_args *args = &self->args;
    if (!args->input) return;
    offer_wrong_matrix(problem, "input", &args->input, "input_ld", &args->input_ld, self->buffers.input);
    offer_wrong_matrix(problem, "output", &args->output, "output_ld", &args->output_ld, self->buffers.output);
    offer_wrong_types(problem, self->buffers, &args->input_type, &args->output_type);
    offer_null(problem, "cosines", &args->cosines);
    offer_null(problem, "sines", &args->sines);
    offer_non_weight_type(problem, "table_type", &args->table_type);
    offer_size(problem, "rotary_size", &args->rotary_size, 1);
    offer_size(problem, "rotary_size", &args->rotary_size, args->head_size + 2);
    size_t last_position = args->positions ? (size_t)args->positions[args->tokens - 1] : args->tokens - 1;
    offer_size(problem, "table_rows", &args->table_rows, last_position);
    offer_overflow(problem, "table_rows", &args->table_rows);
    offer_overflow(problem, "heads", &args->heads);
}

struct problem *rope_problem(struct rope_case spec) {
    struct rope_problem *self = problem_create(sizeof *self, "halfk_rope", spec.setting);
    struct problem *problem = &self->base;
    problem->call = call;
    problem->verify = verify;
    self->buffers = add_row_buffers(problem, (struct rows_case){spec.tokens, spec.heads * spec.head_size,
                                                                FRIENDLY, spec.in_place, spec.setting,
                                                                spec.input_type, spec.output_type});
    problem_describe(problem, ", head size %zu, rotary size %zu, interleaved %d, positions %d, table type %d",
                     spec.head_size, spec.rotary_size, spec.interleaved, spec.positions, spec.table_type);

    size_t table_rows = spec.positions ? 7 : spec.tokens;
    size_t pairs = (spec.rotary_size ? spec.rotary_size : spec.head_size) / 2;
    self->cosines =
        add_input(problem, matrix_of("cosines", spec.table_type, table_rows, pairs), spec.setting.weights);
    self->sines =
        add_input(problem, matrix_of("sines", spec.table_type, table_rows, pairs), spec.setting.weights);
    int64_t *positions =
        add_blank(problem, raw_array_of("positions", sizeof *positions, spec.positions ? spec.tokens : 0))
            ->data;
    for (size_t i = 0; positions && i < spec.tokens; i++)
        positions[i] = (int64_t)draw_below(&problem->random, table_rows);

    self->args = (halfk_rope_args){.tokens = spec.tokens,
                                   .heads = spec.heads,
                                   .head_size = spec.head_size,
                                   .rotary_size = spec.rotary_size,
                                   .interleaved = spec.interleaved,
                                   .input = self->buffers.input->data,
                                   .input_ld = stride_argument(self->buffers.input),
                                   .cosines = self->cosines->data,
                                   .sines = self->sines->data,
                                   .table_type = spec.table_type,
                                   .table_rows = table_rows,
                                   .positions = positions,
                                   .output = self->buffers.output->data,
                                   .output_ld = stride_argument(self->buffers.output),
                                   .input_type = self->buffers.input->type,
                                   .output_type = self->buffers.output->type};
    offer_flaws(self);
    return problem;
}
