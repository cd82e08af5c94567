#include "blocks.h"
#include "flaw.h"

struct sparse_problem {
    struct problem base;
    struct blocks blocks;
    halfk_sparse_source source;
    halfk_sparse *matrix; /* unless each call creates its own */
    halfk_sparse_matvec_args args;
};

static const struct tensor *add_dense_copy(struct problem *problem, const struct blocks *blocks) {
    const struct sparse_case *spec = &blocks->spec;
    const struct tensor *dense =
        add_input(problem, matrix_of("dense", spec->type, spec->rows, spec->columns), ZEROS);
    for (size_t row = 0; row < spec->rows; row++) {
        const int32_t *starts = blocks->row_starts + row / spec->block_height;
        for (size_t block = (size_t)starts[0]; block < (size_t)starts[1]; block++) {
            size_t first_column = (size_t)blocks->indices[block] * spec->block_width;
            for (size_t i = 0; i < spec->block_width && first_column + i < spec->columns; i++)
                tensor_set(
                    dense, row, first_column + i,
                    tensor_get(blocks->values, block, row % spec->block_height * spec->block_width + i));
        }
    }
    return dense;
}

static halfk_status multiply(struct problem *problem, const halfk_threadpool *threads) {
    return halfk_sparse_matvec(&((struct sparse_problem *)problem)->args, threads);
}

static halfk_status create_and_multiply(struct problem *problem, const halfk_threadpool *threads) {
    const struct sparse_problem *self = (struct sparse_problem *)problem;
    halfk_sparse *matrix = NULL;
    halfk_status status = halfk_sparse_create(&self->source, &matrix);
    expect((status == HALFK_OK) == (matrix != NULL), "status %d, but the matrix is %p", status,
           (void *)matrix);
    if (status != HALFK_OK) return status;
    halfk_sparse_matvec_args args = self->args;
    args.matrix = matrix;
    status = halfk_sparse_matvec(&args, threads);
    halfk_sparse_destroy(matrix);
    return status;
}

static int64_t round_and_saturate(int32_t sum, unsigned shift, halfk_type y_type) {
    double y = floor(ldexp(sum, -(int)shift) + 0.5);
    return (int64_t)(y_type == HALFK_I16 ? fmin(fmax(y, INT16_MIN), INT16_MAX) : y);
}

static void verify(struct problem *problem) {
    expect_right_y(problem, &((struct sparse_problem *)problem)->blocks, round_and_saturate);
}

static void release(struct problem *problem) {
    halfk_sparse_destroy(((struct sparse_problem *)problem)->matrix);
}

static void offer_broken_structures(struct problem *problem, const struct blocks *blocks) {
    size_t row = draw_below(&problem->random, blocks->block_rows);
    offer_int(problem, "row_starts", &blocks->row_starts[0], -1);
    offer_int(problem, "row_starts", &blocks->row_starts[row + 1], blocks->row_starts[row] - 1);
    if (blocks->count == 0) return;
    const int wrong_indices[] = {(int)blocks->block_columns, -1, INT32_MAX, INT32_MIN};
    int32_t *index = &blocks->indices[draw_below(&problem->random, blocks->count)];
    offer_int(problem, "block_columns", index, DRAW_FROM(&problem->random, wrong_indices));
}

static void offer_source_flaws(struct sparse_problem *self) {
    struct problem *problem = &self->base;
    halfk_sparse_source *source = &self->source;
    offer_past_limit(problem, "rows", &source->rows, HALFK_MAX_SPARSE_EXTENT);
    offer_past_limit(problem, "columns", &source->columns, HALFK_MAX_SPARSE_EXTENT);
    offer_past_limit(problem, "block_height", &source->block_height, HALFK_MAX_SPARSE_BLOCK_EXTENT);
    offer_past_limit(problem, "block_width", &source->block_width, HALFK_MAX_SPARSE_BLOCK_EXTENT);
    offer_size(problem, "block_height", &source->block_height, 0);
    offer_size(problem, "block_width", &source->block_width, 0);
    offer_int(problem, "type", &source->type, HALFK_I32);
    offer_unknown_enum(problem, "type", &source->type, HALFK_BF16);
    offer_null(problem, "values", &source->values);
    offer_null(problem, "block_columns", &source->block_columns);
    if (source->row_starts) offer_broken_structures(problem, &self->blocks);
}

static void offer_matvec_flaws(struct sparse_problem *self) {
    struct problem *problem = &self->base;
    halfk_sparse_matvec_args *args = &self->args;
    offer_null(problem, "matrix", &args->matrix);
    if (halfk_sparse_stored_size(self->matrix).blocks > 0) offer_null(problem, "x", &args->x);
    offer_null(problem, "y", &args->y);
    if (args->replicas > 1) {
        offer_size(problem, "replica_stride", &args->replica_stride, self->source.rows - 1);
        offer_overflow(problem, "replica_stride", &args->replica_stride);
        offer_overflow(problem, "replicas", &args->replicas);
    }
    if (self->source.type == HALFK_I16) {
        offer_int(problem, "x_type", &args->x_type, HALFK_I32);
        offer_int(problem, "y_type", &args->y_type, HALFK_F32);
        offer_int(problem, "activation.kind", &args->activation.kind, HALFK_TANH);
        offer_int(problem, "shift", &args->shift, 32);
    } else {
        offer_non_float_type(problem, "x_type", &args->x_type);
        offer_non_float_type(problem, "y_type", &args->y_type);
        offer_wrong_activations(problem, &args->activation);
    }
}

struct problem *sparse_problem(struct sparse_case spec) {
    struct sparse_problem *self = problem_create(
        sizeof *self, spec.created_in_call ? "halfk_sparse_create" : "halfk_sparse_matvec", spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->call = spec.created_in_call ? create_and_multiply : multiply;
    problem->verify = verify;
    problem->release = release;

    self->blocks = add_blocks(problem, spec);
    const struct blocks *blocks = &self->blocks;
    self->source = (halfk_sparse_source){.rows = spec.rows,
                                         .columns = spec.columns,
                                         .block_height = spec.block_height,
                                         .block_width = spec.block_width,
                                         .type = spec.type};
    if (spec.form == DENSE_SOURCE) {
        self->source.values = add_dense_copy(problem, blocks)->data;
    } else {
        self->source.values = blocks->values->data;
        self->source.row_starts = blocks->row_starts;
        self->source.block_columns = blocks->indices;
    }
    if (!spec.created_in_call) expect_ok(halfk_sparse_create(&self->source, &self->matrix));
    self->args = (halfk_sparse_matvec_args){
        .matrix = self->matrix,
        .x = blocks->x->data,
        .x_type = spec.x_type,
        .y = blocks->y->data,
        .y_type = spec.y_type,
        .bias = blocks->bias->data,
        .activation = spec.activation,
        .shift = spec.shift,
        .replicas = spec.replicas,
        .replica_stride = spec.replicas > 1 ? blocks->y->stride : 0,
    };
    if (spec.rows > 0) (spec.created_in_call ? offer_source_flaws : offer_matvec_flaws)(self);
    return problem;
}
