/* Rotary position embedding. */
#include <string.h>

#include "operators/attend.h"

struct tensor rotate(struct run *run, const struct tensor *x, const struct rotation *rotation,
                     enum type type) {
    const struct shape *table = &rotation->cosines.shape;
    if (table->rank == 0 || last_dim(table) == 0 || !same_shape(table, &rotation->sines.shape))
        fail("the cosines and sines are empty, or differ in shape");
    struct tensor tokens = with_axis_moved(x, 1, 2), rows = as_rows(run, &tokens, 2, x->type),
                  y = temporary(run, type, tokens.shape, NULL);
    enum type table_type = rotation->cosines.type == rotation->sines.type ? rotation->sines.type : TYPE_F32;
    halfk_rope_args args = {
        .tokens = rows.shape.dims[0],
        .heads = x->shape.dims[1],
        .head_size = x->shape.dims[3],
        .rotary_size = 2 * last_dim(table),
        .interleaved = rotation->interleaved,
        .input = rows.data,
        .input_ld = (size_t)rows.strides[0],
        .cosines = dense(run, &rotation->cosines, table_type).data,
        .sines = dense(run, &rotation->sines, table_type).data,
        .table_type = to_halfk(table_type),
        .table_rows = count_between(table, 0, table->rank - 1),
        .positions = rotation->positions,
        .output = y.data,
        .input_type = to_halfk(rows.type),
        .output_type = to_halfk(type),
    };
    check_halfk(halfk_rope(&args, run->pool));
    return with_axis_moved(&y, 2, 1);
}

/* ---- ONNX's and Microsoft's operators ---- */

/* To Microsoft, one position is that of the first token. */
static const int64_t *read_positions(struct run *run, const struct tensor *given,
                                     const struct shape *tokens) {
    struct tensor all = temporary(run, TYPE_I64, *tokens, NULL);
    copy(run, &all, given);
    int64_t *positions = all.data;
    for (size_t i = 0; given->shape.rank < 2 && i < count_of(tokens); i++)
        positions[i] = (int64_t)((uint64_t)positions[i] + i % tokens->dims[1]);
    return positions;
}

void run_rotary(struct run *run) {
    const struct rotary_parameters *p = &run->node->parameters.rotary;
    const struct tensor *x = input(run, ROTARY_X), *positions = input(run, ROTARY_POSITIONS);
    struct rotation rotation = {*input(run, ROTARY_COSINES), *input(run, ROTARY_SINES),
                                .interleaved = p->is_interleaved};
    size_t pairs = last_dim(&rotation.cosines.shape), rotated_pairs = (size_t)p->rotated_size / 2;
    struct tensor y =
        split_heads(run, x, p->heads == 0 && pairs ? (int64_t)(last_dim(&x->shape) / (2 * pairs)) : p->heads);

    struct shape tokens = SHAPE(y.shape.dims[0], y.shape.dims[2]),
                 table = SHAPE(tokens.dims[0], tokens.dims[1], pairs);
    if (exists(positions)) rotation.positions = read_positions(run, positions, &tokens);
    struct tensor *tables[] = {&rotation.cosines, &rotation.sines};
    for (size_t i = 0; i < LENGTH(tables); i++) {
        if (!exists(positions)) *tables[i] = broadcast(tables[i], &table);
        if (rotated_pairs && rotated_pairs < last_dim(&tables[i]->shape))
            *tables[i] = sliced(tables[i], tables[i]->shape.rank - 1, 0, rotated_pairs);
    }
    y = rotate(run, &y, &rotation, result_type(run, 0, &x->shape));
    give(run, 0, x->shape.rank == 3 ? merge_heads(run, &y) : y);
}

/* ---- As a model writes it ---- */

static bool is_half_of(const struct tensor *part, const struct tensor *x, size_t which) {
    size_t size = x->shape.dims[3] / 2;
    struct tensor half = sliced(x, 3, which * size, size);
    return part->data == half.data && same_shape(&part->shape, &half.shape) &&
           memcmp(part->strides, half.strides, 4 * sizeof *half.strides) == 0;
}

/* halfk's table is half as wide, so this needs one that is the same for each head and in both halves. */
static bool halve_table(struct run *run, const struct tensor *full, const struct tensor *x, size_t head_axis,
                        struct tensor *half) {
    struct shape shape = x->shape;
    shape.dims[head_axis] = 1;
    if (!broadcasts_to(&full->shape, &shape)) return false;
    struct tensor table = broadcast(full, &shape);
    table = dense(run, &table, table.type);
    size_t bytes = shape.dims[3] / 2 * element_size(table.type);
    for (size_t row = 0, rows = count_between(&shape, 0, 3); row < rows; row++) {
        const char *start = (char *)table.data + 2 * row * bytes;
        if (memcmp(start, start + bytes, bytes) != 0) return false;
    }
    *half = sliced(&table, 3, 0, shape.dims[3] / 2);
    return true;
}

static bool rotate_in_one_kernel(struct run *run) {
    const struct tensor *x = input(run, ROTARY_X);
    if (x->shape.rank != 4 || x->shape.dims[3] % 2 || count_of(&x->shape) == 0 ||
        !is_half_of(input(run, FUSED_ROTARY_LOW), x, 0) || !is_half_of(input(run, FUSED_ROTARY_HIGH), x, 1))
        return false;
    for (size_t head_axis = 1; head_axis <= 2; head_axis++) {
        struct rotation rotation = {0};
        if (!halve_table(run, input(run, ROTARY_COSINES), x, head_axis, &rotation.cosines) ||
            !halve_table(run, input(run, ROTARY_SINES), x, head_axis, &rotation.sines))
            continue;
        struct tensor heads = with_axis_moved(x, head_axis, 1),
                      y = rotate(run, &heads, &rotation, result_type(run, 0, &x->shape));
        give(run, 0, with_axis_moved(&y, 1, head_axis));
        return true;
    }
    return false;
}

void run_fused_rotary(struct run *run) {
    if (rotate_in_one_kernel(run)) return;
    log_unfused(run);
    const struct tensor *low = input(run, FUSED_ROTARY_LOW), *high = input(run, FUSED_ROTARY_HIGH);
    size_t axis = resolve_axis(run->node->parameters.axis, low->shape.rank);
    if (high->shape.rank != low->shape.rank) fail("its halves differ in rank");
    struct shape shape = low->shape;
    shape.dims[axis] += high->shape.dims[axis];
    struct tensor turned = temporary(run, TYPE_F32, shape, NULL),
                  first = sliced(&turned, axis, 0, high->shape.dims[axis]),
                  second = sliced(&turned, axis, high->shape.dims[axis], low->shape.dims[axis]);
    combine(run, &first, high, HALFK_NEGATE, NULL, NO_ACTIVATION);
    copy(run, &second, low);
    turned = combined(run, &turned, HALFK_MULTIPLY, input(run, ROTARY_SINES), NO_ACTIVATION);
    struct tensor straight =
        combined(run, input(run, ROTARY_X), HALFK_MULTIPLY, input(run, ROTARY_COSINES), NO_ACTIVATION);
    give(run, 0, combined(run, &straight, HALFK_ADD, &turned, NO_ACTIVATION));
}
