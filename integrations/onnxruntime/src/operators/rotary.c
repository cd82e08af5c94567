/* Rotary position embedding. */
#include <string.h>

#include "operators/attend.h"

struct tensor rotate(struct run *run, const struct tensor *x, const struct rotation *rotation) {
    const struct shape *table = &rotation->cosines.shape;
    if (table->rank == 0 || last_dim(table) == 0 || !same_shape(table, &rotation->sines.shape))
        fail("the cosines and sines are empty, or differ in shape");
    struct tensor tokens = with_axis_moved(x, 1, 2), rows = as_rows(run, &tokens, 2),
                  y = temporary(run, TYPE_F16, tokens.shape);
    enum type type = rotation->cosines.type == rotation->sines.type ? rotation->sines.type : TYPE_F32;
    halfk_rope_args args = {
        .tokens = rows.shape.dims[0],
        .heads = x->shape.dims[1],
        .head_size = x->shape.dims[3],
        .rotary_size = 2 * last_dim(table),
        .interleaved = rotation->interleaved,
        .input = rows.data,
        .input_ld = (size_t)rows.strides[0],
        .cosines = dense(run, &rotation->cosines, type).data,
        .sines = dense(run, &rotation->sines, type).data,
        .table_type = to_halfk(type),
        .table_rows = count_between(table, 0, table->rank - 1),
        .positions = rotation->positions,
        .output = y.data,
    };
    check_halfk(halfk_rope(&args, &run->pool));
    return with_axis_moved(&y, 2, 1);
}

/* ---- ONNX's and Microsoft's operators, which differ in the order of their inputs ---- */

/* To Microsoft, one position is that of the first token. */
static const int64_t *read_positions(struct run *run, const struct tensor *given,
                                     const struct shape *tokens) {
    struct tensor all = temporary(run, TYPE_I64, *tokens);
    copy(run, &all, given);
    int64_t *positions = all.data;
    for (size_t i = 0; given->shape.rank < 2 && i < count_of(tokens); i++)
        positions[i] = (int64_t)((uint64_t)positions[i] + i % tokens->dims[1]);
    return positions;
}

static bool run_rotary(struct run *run, const struct node *node) {
    bool is_onnx = is(node, "RotaryEmbedding");
    const struct tensor *x = input(run, node, 0), *positions = input(run, node, is_onnx ? 3 : 1);
    struct rotation rotation = {*input(run, node, is_onnx ? 1 : 2), *input(run, node, is_onnx ? 2 : 3),
                                .interleaved = int_attribute(node, "interleaved", 0)};
    size_t pairs = last_dim(&rotation.cosines.shape);
    int64_t heads = int_attribute(node, "num_heads", 0),
            rotated = int_attribute(node, "rotary_embedding_dim", 0);
    if (heads == 0 && pairs) heads = (int64_t)(last_dim(&x->shape) / (2 * pairs));
    struct tensor y = split_heads(run, x, heads);

    struct shape tokens = SHAPE(y.shape.dims[0], y.shape.dims[2]),
                 table = SHAPE(tokens.dims[0], tokens.dims[1], pairs);
    if (exists(positions)) rotation.positions = read_positions(run, positions, &tokens);
    struct tensor *tables[] = {&rotation.cosines, &rotation.sines};
    for (size_t i = 0; i < LENGTH(tables); i++) {
        if (!exists(positions)) *tables[i] = broadcast(tables[i], &table);
        if (rotated > 0 && (size_t)rotated / 2 < last_dim(&tables[i]->shape) && tables[i]->shape.rank)
            *tables[i] = sliced(tables[i], tables[i]->shape.rank - 1, 0, (size_t)rotated / 2);
    }
    y = rotate(run, &y, &rotation);
    if (x->shape.rank == 3) y = merge_heads(run, &y);
    set_value(run, node->outputs[0], &y);
    return true;
}

static const char *accept_rotary(struct node *node) {
    bool plain = !int_attribute(node, "is_packed_batching", 0) && float_attribute(node, "scale", 1) == 1;
    return plain ? NULL : "it has a scale, or packed batching";
}

const struct op rotary_ops[] = {
    {"RotaryEmbedding", .run = run_rotary},
    {"com.microsoft.RotaryEmbedding", run_rotary, .accept = accept_rotary},
    {0},
};

/* ---- Spelled out: x * cos + concat(-second half, first half) * sin ---- */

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

static bool run_fused_rotary(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    if (x->shape.rank != 4 || x->shape.dims[3] % 2 || count_of(&x->shape) == 0) return false;
    if (!is_half_of(input(run, node, 3), x, 0) || !is_half_of(input(run, node, 4), x, 1)) return false;
    for (size_t head_axis = 1; head_axis <= 2; head_axis++) {
        struct rotation rotation = {0};
        if (!halve_table(run, input(run, node, 1), x, head_axis, &rotation.cosines) ||
            !halve_table(run, input(run, node, 2), x, head_axis, &rotation.sines))
            continue;
        struct tensor heads = with_axis_moved(x, head_axis, 1), y = rotate(run, &heads, &rotation);
        y = with_axis_moved(&y, 1, head_axis);
        set_value(run, node->outputs[0], &y);
        return true;
    }
    return false;
}

/* Inputs: x, cos, sin, and what should be the first and second halves of x. */
const struct op fused_rotary = {"halfk.Rotary", .run = run_fused_rotary};
