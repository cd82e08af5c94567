#include "blocks.h"

const size_t tuned_blocks[9][2] = {{4, 4}, {8, 4}, {16, 1}, {1, 16}, {8, 1}, {4, 1}, {1, 4}, {2, 2}, {1, 1}};

struct sparse_case draw_sparse_options(struct source *source, halfk_type type, size_t rows, size_t columns,
                                       const size_t block[2]) {
    struct sparse_case spec = {
        .rows = rows, .columns = columns, .block_height = block[0], .block_width = block[1], .type = type};
    spec.form = (enum sparse_form)draw_below(source, SPARSE_FORMS);
    spec.blocks_per_row = draw_below(source, 13);
    spec.empty_rows = one_in(source, 4);
    spec.bias = one_in(source, 2);
    spec.replicas = draw_below(source, 4);
    spec.start_row = draw_below(source, 4);
    spec.setting = draw_setting(source, false);
    if (type == HALFK_I16) {
        spec.x_type = HALFK_I16;
        spec.y_type = one_in(source, 2) ? HALFK_I32 : HALFK_I16;
        spec.activation.kind = one_in(source, 2) ? HALFK_RELU : HALFK_IDENTITY;
        spec.shift = (unsigned)draw_below(source, 32);
        spec.setting.data = spec.setting.weights = one_in(source, 2) ? FULL_RANGE : ORDINARY;
    } else {
        spec.x_type = one_in(source, 2) ? HALFK_F32 : HALFK_F16;
        spec.y_type = one_in(source, 2) ? HALFK_F16 : HALFK_F32;
        spec.activation = draw_activation(source);
    }
    return spec;
}

static size_t draw_row_length(struct source *random, const struct blocks *blocks, size_t block_row) {
    const struct sparse_case *spec = &blocks->spec;
    size_t last = blocks->block_rows - 1;
    if (spec->empty_rows && (block_row == 0 || block_row == last / 2 || block_row == last)) return 0;
    size_t length = draw_below(random, 2 * spec->blocks_per_row + 1);
    bool may_repeat = spec->form == MESSY_BSR && blocks->block_columns > 0;
    return may_repeat || length < blocks->block_columns ? length : blocks->block_columns;
}

/* A sorted row takes one index from each of `length` equal ranges. */
static void draw_indices(struct source *random, const struct blocks *blocks, int32_t *indices,
                         size_t length) {
    uint64_t columns = blocks->block_columns;
    bool sorted = blocks->spec.form != MESSY_BSR;
    for (size_t i = 0; i < length; i++) {
        size_t first = (size_t)(sorted ? columns * i / length : 0);
        size_t end = (size_t)(sorted ? columns * (i + 1) / length : columns);
        indices[i] = (int32_t)(one_in(random, 8) ? end - 1 : draw_between(random, first, end - 1));
    }
}

static void add_structure(struct problem *problem, struct blocks *blocks) {
    blocks->row_starts = add_blank(problem, vector_of("row_starts", HALFK_I32, blocks->block_rows + 1))->data;
    int32_t *starts = blocks->row_starts;
    starts[0] = 0;
    for (size_t row = 0; row < blocks->block_rows; row++)
        starts[row + 1] = starts[row] + (int32_t)draw_row_length(&problem->random, blocks, row);
    blocks->count = (size_t)starts[blocks->block_rows];
    blocks->indices = add_blank(problem, vector_of("block_columns", HALFK_I32, blocks->count))->data;
    for (size_t row = 0; blocks->indices && row < blocks->block_rows; row++)
        draw_indices(&problem->random, blocks, blocks->indices + starts[row],
                     (size_t)(starts[row + 1] - starts[row]));
}

/* What overhangs the matrix must be ignored, whatever it holds. */
static void poison_overhang(const struct blocks *blocks) {
    const struct sparse_case *spec = &blocks->spec;
    if (spec->type == HALFK_I16) return;
    for (size_t block_row = 0; block_row < blocks->block_rows; block_row++) {
        for (int32_t block = blocks->row_starts[block_row]; block < blocks->row_starts[block_row + 1];
             block++) {
            size_t rows_left = spec->rows - block_row * spec->block_height;
            size_t columns_left = spec->columns - (size_t)blocks->indices[block] * spec->block_width;
            if (rows_left >= spec->block_height && columns_left >= spec->block_width) continue;
            for (size_t i = 0; i < blocks->values->columns; i++)
                if (i / spec->block_width >= rows_left || i % spec->block_width >= columns_left)
                    tensor_set(blocks->values, (size_t)block, i, NAN);
        }
    }
}

struct blocks add_blocks(struct problem *problem, struct sparse_case spec) {
    problem_describe(
        problem,
        "; %zu x %zu, blocks %zu x %zu, types %d %d %d, form %d, %zu blocks a row, empty rows %d, "
        "bias %d, shift %u, replicas %zu, start_row %zu",
        spec.rows, spec.columns, spec.block_height, spec.block_width, spec.type, spec.x_type, spec.y_type,
        spec.form, spec.blocks_per_row, spec.empty_rows, spec.bias, spec.shift, spec.replicas,
        spec.start_row);
    describe_activation(problem, spec.activation);

    struct blocks blocks = {.spec = spec,
                            .block_rows = (spec.rows + spec.block_height - 1) / spec.block_height,
                            .block_columns = (spec.columns + spec.block_width - 1) / spec.block_width};
    add_structure(problem, &blocks);
    struct tensor values = matrix_of("values", spec.type, blocks.count, spec.block_height * spec.block_width);
    blocks.values = add_input(problem, values, spec.setting.weights);
    poison_overhang(&blocks);
    blocks.x = add_input(problem, vector_of("x", spec.x_type, spec.columns), spec.setting.data);
    halfk_type bias_type = spec.type == HALFK_I16 ? HALFK_I32 : HALFK_F32;
    blocks.bias = add_addend(problem, vector_of("bias", bias_type, spec.rows), spec.bias);
    struct tensor y = matrix_of("y", spec.y_type, spec.replicas ? spec.replicas : 1, spec.rows);
    blocks.y = add_output(problem, strided(problem, y));
    return blocks;
}

/* Exact for integers too: their sums stay below 2^53. */
static struct sum row_sum(const struct blocks *blocks, size_t row) {
    const struct sparse_case *spec = &blocks->spec;
    const int32_t *starts = blocks->row_starts + row / spec->block_height;
    size_t first_value = row % spec->block_height * spec->block_width;
    struct sum sum = {0};
    for (size_t block = (size_t)starts[0]; block < (size_t)starts[1]; block++) {
        size_t first_column = (size_t)blocks->indices[block] * spec->block_width;
        for (size_t i = 0; i < spec->block_width && first_column + i < spec->columns; i++)
            add_term(&sum, tensor_get(blocks->values, block, first_value + i) *
                               tensor_get(blocks->x, 0, first_column + i));
    }
    if (blocks->bias->data) add_term(&sum, tensor_get(blocks->bias, 0, row));
    return sum;
}

void expect_right_y(const struct problem *problem, const struct blocks *blocks,
                    int64_t (*finish)(int32_t sum, unsigned shift, halfk_type y_type)) {
    const struct sparse_case *spec = &blocks->spec;
    size_t step = verifying_step(spec->rows, 4 * spec->blocks_per_row * spec->block_width);
    for (size_t row = 0; row < spec->rows; row += step) {
        struct sum sum = row_sum(blocks, row);
        struct interval allowed;
        if (spec->type == HALFK_I16) {
            int32_t wrapped = (int32_t)(uint32_t)(int64_t)sum.value;
            if (spec->activation.kind == HALFK_RELU && wrapped < 0) wrapped = 0;
            allowed = exactly((double)finish(wrapped, spec->shift, spec->y_type));
        } else {
            allowed = activated(allowed_sum(problem, sum, HALFK_STRICT), spec->activation);
        }
        for (size_t replica = 0; replica < blocks->y->rows; replica++)
            expect_element(blocks->y, replica, row, allowed);
    }
}
