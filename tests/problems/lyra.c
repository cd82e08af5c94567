#include "blocks.h"
#include "flaw.h"

#include <halfk/lyra.h>

struct lyra_problem {
    struct problem base;
    struct blocks blocks;
    const void *weights, *rhs;
    int32_t *nnz_per_row;
    int16_t *rhs_indices;
    int start_row, end_row, block_height, block_width, bytes_out, shift_out, replicas, stride;
    void *output;
};

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    const struct lyra_problem *self = (struct lyra_problem *)problem;
    const void *bias = self->blocks.bias->data;
    bool relu = self->blocks.spec.activation.kind == HALFK_RELU;
    (void)threads;
    if (self->blocks.spec.type == HALFK_I16)
        return halfk_lyra_matvec_fixed(self->weights, self->rhs, bias, self->nnz_per_row, self->rhs_indices,
                                       self->start_row, self->end_row, self->block_height, self->block_width,
                                       relu, self->bytes_out, self->shift_out, self->replicas, self->stride,
                                       self->output);
    return halfk_lyra_matvec_float(self->weights, self->rhs, bias, self->nnz_per_row, self->rhs_indices,
                                   self->start_row, self->end_row, self->block_height, self->block_width,
                                   relu, self->replicas, self->stride, self->output);
}

static int64_t truncate_and_wrap(int32_t sum, unsigned shift, halfk_type y_type) {
    int32_t y = (int32_t)floor(ldexp(sum, -(int)shift));
    return y_type == HALFK_I16 ? (int16_t)y : y;
}

static void verify(struct problem *problem) {
    expect_right_y(problem, &((struct lyra_problem *)problem)->blocks, truncate_and_wrap);
}

/* The counts before start_row stay poison. */
static void add_lyra_structure(struct lyra_problem *self) {
    const struct blocks *blocks = &self->blocks;
    size_t start_row = blocks->spec.start_row;
    struct tensor counts = vector_of("nnz_per_row", HALFK_I32, start_row + blocks->block_rows);
    self->nnz_per_row = add_blank(&self->base, counts)->data;
    for (size_t row = 0; row < blocks->block_rows; row++)
        self->nnz_per_row[start_row + row] = blocks->row_starts[row + 1] - blocks->row_starts[row];
    self->rhs_indices = add_blank(&self->base, vector_of("rhs_indices", HALFK_I16, blocks->count))->data;
    for (size_t i = 0; i < blocks->count; i++) self->rhs_indices[i] = (int16_t)blocks->indices[i];
}

static void offer_flaws(struct lyra_problem *self) {
    struct problem *problem = &self->base;
    offer_null(problem, "weights", &self->weights);
    if (self->weights) offer_null(problem, "rhs", &self->rhs);
    offer_null(problem, "nnz_per_row", &self->nnz_per_row);
    offer_null(problem, "rhs_indices", &self->rhs_indices);
    offer_null(problem, "output", &self->output);
    offer_int(problem, "start_row", &self->start_row, -1);
    offer_int(problem, "end_row", &self->end_row, -2);
    offer_int(problem, "block_height", &self->block_height, 0);
    offer_int(problem, "block_width", &self->block_width, -4);
    offer_int(problem, "replicas", &self->replicas, -1);
    if (self->replicas > 1) offer_int(problem, "stride", &self->stride, (int)self->blocks.spec.rows - 1);
    if (self->blocks.spec.type != HALFK_I16) return;
    offer_int(problem, "bytes_out", &self->bytes_out, 3);
    offer_int(problem, "shift_out", &self->shift_out, 32);
    offer_int(problem, "shift_out", &self->shift_out, -1);
}

static size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

struct problem *lyra_problem(struct sparse_case spec) {
    bool fixed = spec.type == HALFK_I16;
    struct lyra_problem *self = problem_create(
        sizeof *self, fixed ? "halfk_lyra_matvec_fixed" : "halfk_lyra_matvec_float", spec.setting);
    struct problem *problem = &self->base;
    problem->call = call;
    problem->verify = verify;

    spec.rows = round_up(spec.rows, spec.block_height);
    spec.columns = round_up(spec.columns, spec.block_width);
    if (!fixed) spec.type = spec.x_type = spec.y_type = HALFK_F32;
    if (spec.activation.kind != HALFK_IDENTITY) spec.activation.kind = HALFK_RELU;
    self->blocks = add_blocks(problem, spec);
    add_lyra_structure(self);
    self->weights = self->blocks.values->data;
    self->rhs = self->blocks.x->data;
    self->start_row = (int)spec.start_row;
    self->end_row = (int)(spec.start_row + self->blocks.block_rows);
    self->block_height = (int)spec.block_height;
    self->block_width = (int)spec.block_width;
    self->bytes_out = (int)type_size(spec.y_type);
    self->shift_out = (int)spec.shift;
    self->replicas = (int)spec.replicas;
    self->stride = spec.replicas > 1 ? (int)self->blocks.y->stride : 0;
    self->output = self->blocks.y->data;
    if (self->output) offer_flaws(self);
    return problem;
}
