#include "sparse.h"

#include <math.h>

/* The spread of the logarithm of uneven rows' lengths. A pruned speech model's layers have about 1 to 1.5. */
static const double unevenness = 1.3;

/* Fixed-point scales that leave 32-bit sums far from wrapping, which the reference does not imitate. */
static const double largest_fixed_weight = 2047, fixed_x_deviation = 128;

static size_t blocks_in(size_t elements, size_t block) { return (elements - 1) / block + 1; }

/* Where element i of a block lies in the dense matrix; false past its edge. */
static bool locate(sparse_shape shape, size_t block_row, size_t block_column, size_t i, size_t *index) {
    size_t row = block_row * shape.block_height + i / shape.block_width;
    size_t column = block_column * shape.block_width + i % shape.block_width;
    *index = row * shape.columns + column;
    return row < shape.rows && column < shape.columns;
}

/* Selection sampling: every set of `count` blocks is as likely. */
static void fill_block_row(sparse_shape shape, float *dense, size_t block_row, size_t count) {
    size_t width = blocks_in(shape.columns, shape.block_width), index;
    for (size_t column = 0; column < width; column++) {
        if (random_uniform() * (double)(width - column) >= (double)count) continue;
        count--;
        for (size_t i = 0; i < shape.block_height * shape.block_width; i++)
            if (locate(shape, block_row, column, i, &index)) dense[index] = (float)random_normal();
    }
}

float *random_sparse_matrix(sparse_shape shape, double sparsity, bool even) {
    float *dense = allocate(product(shape.rows, shape.columns), sizeof *dense);
    size_t height = blocks_in(shape.rows, shape.block_height);
    double width = (double)blocks_in(shape.columns, shape.block_width);
    double *shares = allocate(height, sizeof *shares), shares_left = 0;
    for (size_t row = 0; row < height; row++)
        shares_left += shares[row] = even ? 1 : exp(unevenness * random_normal());

    double blocks_left = ceil((1 - sparsity) * (double)height * width);
    for (size_t row = 0; row < height; row++) {
        double fewest = blocks_left - (double)(height - 1 - row) * width; /* or the rest would not fit */
        double count = fmin(fmax(round(blocks_left * shares[row] / shares_left), fewest), width);
        fill_block_row(shape, dense, row, (size_t)count);
        blocks_left -= count;
        shares_left -= shares[row];
    }
    return dense;
}

static void store(void *array, halfk_type type, size_t index, double value) {
    if (type == HALFK_F32) ((float *)array)[index] = (float)value;
    if (type == HALFK_F16) ((halfk_f16 *)array)[index] = halfk_to_f16((float)value);
    if (type == HALFK_I16) ((int16_t *)array)[index] = (int16_t)lrint(value);
}

static bool is_empty(sparse_shape shape, const float *dense, size_t block_row, size_t block_column) {
    for (size_t i = 0, index; i < shape.block_height * shape.block_width; i++)
        if (locate(shape, block_row, block_column, i, &index) && dense[index] != 0) return false;
    return true;
}

static void find_blocks(sparse_problem *p, sparse_shape shape, const float *dense) {
    size_t most = p->block_rows * p->block_columns;
    if (most > INT32_MAX) fail("the shape is too big: %zu blocks are past BSR's 32-bit indices", most);
    int32_t *starts = allocate(p->block_rows + 1, sizeof *starts), *columns = allocate(most, sizeof *columns);
    for (size_t row = 0; row < p->block_rows; row++) {
        for (size_t column = 0; column < p->block_columns; column++)
            if (!is_empty(shape, dense, row, column)) columns[p->blocks++] = (int32_t)column;
        starts[row + 1] = (int32_t)p->blocks;
    }
    if (p->blocks == 0) fail("the matrix is all zeros");
    p->matrix.row_starts = starts;
    p->matrix.block_columns = columns;
}

static double fixed_point_scale(sparse_shape shape, const float *dense) {
    float largest = 0;
    for (size_t i = 0; i < shape.rows * shape.columns; i++)
        if (fabsf(dense[i]) > largest) largest = fabsf(dense[i]);
    return largest_fixed_weight / largest;
}

static void gather_values(sparse_problem *p, sparse_shape shape, const float *dense) {
    halfk_sparse_source *matrix = &p->matrix;
    size_t area = shape.block_height * shape.block_width, index;
    double scale = matrix->type == HALFK_I16 ? fixed_point_scale(shape, dense) : 1;
    void *values = allocate(product(p->blocks, area), type_size(matrix->type));
    for (size_t row = 0; row < p->block_rows; row++)
        for (int32_t block = matrix->row_starts[row]; block < matrix->row_starts[row + 1]; block++)
            for (size_t i = 0; i < area; i++)
                if (locate(shape, row, (size_t)matrix->block_columns[block], i, &index))
                    store(values, matrix->type, (size_t)block * area + i, scale * dense[index]);
    matrix->values = values;
}

static double exact_element(const void *problem, size_t row) {
    const sparse_problem *p = problem;
    const halfk_sparse_source *matrix = &p->matrix;
    size_t height = matrix->block_height, width = matrix->block_width;
    double sum = 0;
    for (int32_t block = matrix->row_starts[row / height]; block < matrix->row_starts[row / height + 1];
         block++)
        for (size_t i = 0; i < width; i++)
            sum +=
                element(matrix->values, matrix->type, ((size_t)block * height + row % height) * width + i) *
                element(p->x, p->x_type, (size_t)matrix->block_columns[block] * width + i);
    return sum;
}

sparse_problem make_sparse_problem(sparse_shape shape, const float *dense, halfk_type type, bool half_x) {
    bool fixed = type == HALFK_I16;
    sparse_problem p = {
        .matrix = {shape.rows, shape.columns, shape.block_height, shape.block_width, .type = type},
        .block_rows = blocks_in(shape.rows, shape.block_height),
        .block_columns = blocks_in(shape.columns, shape.block_width),
        .x_type = fixed    ? HALFK_I16
                  : half_x ? HALFK_F16
                           : HALFK_F32,
        .y_type = fixed ? HALFK_I32 : HALFK_F32};
    find_blocks(&p, shape, dense);
    gather_values(&p, shape, dense);
    void *x = allocate(p.block_columns * shape.block_width, type_size(p.x_type));
    for (size_t i = 0; i < shape.columns; i++)
        store(x, p.x_type, i, random_normal() * (fixed ? fixed_x_deviation : 1));
    p.x = x;
    p.expected = make_reference(shape.rows, exact_element, &p);
    return p;
}

contender sparse_contender(const sparse_problem *problem, const char *name, contender_role role, void **y) {
    const halfk_sparse_source *matrix = &problem->matrix;
    size_t weights = problem->blocks * matrix->block_height * matrix->block_width;
    *y = allocate(problem->block_rows * matrix->block_height, type_size(problem->y_type));
    return (contender){.name = name,
                       .role = role,
                       .work = (double)problem->blocks,
                       .bytes = (double)(weights * type_size(matrix->type)),
                       .expected = problem->expected,
                       .result = *y,
                       .result_type = problem->y_type};
}
