/* Operators that copy elements: Cast, Concat and Gather. */
#include <inttypes.h>
#include <string.h>

#include "operators/operators.h"

static const char *accept_cast(struct node *node) {
    bool truncates = is_float(node->inputs[0]->type) && !is_float(node->outputs[0]->type);
    return truncates ? "it makes integers of floats" : NULL;
}

static bool run_cast(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    const struct value *value = node->outputs[0];
    if (x->type == value->type || x->type == TYPE_F16) { /* an fp32 value may be held as fp16 */
        set_value(run, value, x);
    } else {
        struct tensor y = new_result(run, value, value->type, x->shape, x);
        copy(run, &y, x);
    }
    return true;
}

static bool run_concat(struct run *run, const struct node *node) {
    const struct value *value = node->outputs[0];
    const struct tensor *largest = input(run, node, 0);
    size_t axis = resolve_axis(int_attribute(node, "axis", 1), largest->shape.rank), total = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct tensor *part = input(run, node, i);
        if (part->shape.rank != largest->shape.rank) fail("its inputs differ in rank");
        if (count_of(&part->shape) > count_of(&largest->shape)) largest = part;
        total += part->shape.dims[axis];
    }
    struct shape shape = largest->shape;
    shape.dims[axis] = total;
    struct tensor y =
        new_result(run, value, storage_for(run, node, value), shape, value->is_output ? NULL : largest);
    for (size_t i = 0, start = 0; i < node->input_count; i++) {
        const struct tensor *part = input(run, node, i);
        struct tensor place = sliced(&y, axis, start, part->shape.dims[axis]);
        if (count_of(&place.shape) && !same_shape(&place.shape, &part->shape))
            fail("its inputs differ in shape");
        if (count_of(&place.shape)) copy(run, &place, part);
        start += part->shape.dims[axis];
    }
    return true;
}

/* ---- Gather ---- */

/* Whether the value reaches a sine or a cosine within a few steps, none of them a product. */
static bool becomes_angle(const struct value *value, size_t steps) {
    for (const struct reader *reader = value->readers; reader && steps; reader = reader->next) {
        const struct node *node = reader->node;
        if (strcmp(node->type, "Sin") == 0 || strcmp(node->type, "Cos") == 0) return true;
        if (node->op && node->op->any_type && !is(node, "Shape") &&
            becomes_angle(node->outputs[0], steps - 1))
            return true;
    }
    return false;
}

/* A table of angles must stay exact, and fp16 would lose a large one's last turn. */
static const char *accept_gather(struct node *node) {
    enum { STEPS = 8 };
    bool exact = node->inputs[0]->type == TYPE_F32 && is_constant(node->inputs[0]);
    return exact && becomes_angle(node->outputs[0], STEPS) ? "its table holds angles, which need fp32" : NULL;
}

/* Keeps an fp32 embedding table as fp16. */
static void narrow_table(struct node *node, struct arena *arena, const struct options *options) {
    const struct tensor *table = &node->inputs[0]->constant;
    if (!options->fp32_as_fp16 || table->type != TYPE_F32 || !table->fits_f16 || table->shape.rank < 2)
        return;
    node->packed_inputs = 1;
    for (const struct reader *reader = node->inputs[0]->readers; reader && !node->state;
         reader = reader->next)
        if (is(reader->node, "Gather")) node->state = reader->node->state;
    if (node->state) return;
    size_t count = count_of(&table->shape);
    node->state = allocate_aligned(arena, count * sizeof(halfk_f16));
    halfk_convert_f32_to_f16(table->data, node->state, count);
}

static size_t checked_index(int64_t index, size_t size) {
    if (index < -(int64_t)size || index >= (int64_t)size)
        fail("index %" PRId64 " is outside a dimension of %zu", index, size);
    return (size_t)(index < 0 ? index + (int64_t)size : index);
}

static bool run_gather(struct run *run, const struct node *node) {
    const struct tensor *indices = input(run, node, 1);
    struct tensor x = *input(run, node, 0);
    if (node->state) x = contiguous(node->state, TYPE_F16, x.shape);
    size_t axis = resolve_axis(int_attribute(node, "axis", 0), x.shape.rank), size = x.shape.dims[axis];
    size_t count = count_of(&indices->shape);
    struct shape shape = x.shape;
    shape.rank = axis;
    for (size_t i = 0; i < indices->shape.rank; i++) append_dim(&shape, indices->shape.dims[i]);
    for (size_t i = axis + 1; i < x.shape.rank; i++) append_dim(&shape, x.shape.dims[i]);

    size_t *rows = scratch(run, count, sizeof *rows);
    for (size_t i = 0; i < count; i++) rows[i] = checked_index(integer_at(indices, i), size);
    struct tensor y = count == 1 ? sliced(&x, axis, rows[0], 1) : gathered(run, &x, axis, rows, count);
    y = reshaped(run, &y, shape);
    set_value(run, node->outputs[0], &y);
    return true;
}

const struct op movement_ops[] = {
    {"Cast", run_cast, .since = 6, .any_type = true, .accept = accept_cast},
    {"Concat", run_concat, .any_type = true},
    {"Gather", run_gather, .any_type = true, .accept = accept_gather, .prepare = narrow_table},
    {0},
};
