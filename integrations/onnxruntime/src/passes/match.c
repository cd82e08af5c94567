#include "passes/match.h"

struct node *made_by(const struct value *value, enum op op) {
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

struct node *made_by_applying(const struct value *value, halfk_operation operation) {
    return value && applies(value->producer, operation) ? value->producer : NULL;
}

struct node *made_by_float_cast(const struct value *value) {
    struct node *cast = made_by(value, OP_CAST);
    return cast && holds_floats(value) && holds_floats(cast->inputs[0]) ? cast : NULL;
}

struct node *sole_source(const struct value *value) {
    return value && value->reads == 1 ? value->producer : NULL;
}

struct value *other_input(const struct node *node, const struct value *value) {
    return node->inputs[node->inputs[0] == value];
}

bool is_scalar(const struct value *value, const struct value *beside) {
    return is_constant(value) && declared_count(value) == 1 &&
           value->rank <= (beside->rank == UNKNOWN ? 1 : beside->rank);
}

bool is_number(const struct value *value, float number, const struct value *beside) {
    return is_scalar(value, beside) && number_in(value) == number;
}

bool read_integer(const struct value *value, int64_t *integer) {
    if (!is_constant(value) || holds_floats(value) || declared_count(value) != 1) return false;
    *integer = integer_at(&value->constant->tensor, 0);
    return true;
}

bool swaps_last_axes(const struct node *node) {
    if (!node || node->op != OP_TRANSPOSE) return false;
    if (!input_of(node, 1)) return node->inputs[0]->rank == 2;
    const struct tensor *order = &node->inputs[1]->constant->tensor;
    size_t rank = length_of(order);
    for (size_t axis = 0; axis < rank; axis++)
        if (integer_at(order, axis) != (int64_t)(axis + 2 < rank ? axis : 2 * rank - 3 - axis)) return false;
    return rank >= 2;
}

bool is_rearrangement(const struct node *node) {
    return node->op == OP_IDENTITY || node->op == OP_RESHAPE || node->op == OP_FLATTEN ||
           node->op == OP_SQUEEZE || node->op == OP_UNSQUEEZE || node->op == OP_TRANSPOSE;
}

/* A part that is not recorded only makes are_private() false, or keeps its own readers. */
void add_part(struct parts *parts, const struct node *node) {
    for (size_t i = 0; i < parts->count; i++)
        if (parts->nodes[i] == node) return;
    if (parts->count < MAX_PARTS) parts->nodes[parts->count++] = node;
}

static size_t count_reads(const struct node *node, const struct value *value) {
    size_t reads = 0;
    for (size_t i = 0; i < node->input_count; i++) reads += node->inputs[i] == value;
    return reads;
}

bool are_private(const struct parts *parts, const struct node *last) {
    for (size_t i = 0; i < parts->count; i++) {
        const struct value *value = parts->nodes[i]->outputs[0];
        size_t reads = count_reads(last, value);
        for (size_t j = 0; j < parts->count; j++) reads += count_reads(parts->nodes[j], value);
        if (reads < value->reads) return false;
    }
    return true;
}

void rewrite(struct graph *graph, struct node *node, const char *label, enum op op,
             union parameters parameters, struct value *const *inputs, size_t input_count) {
    node->label = label;
    node->op = op;
    node->parameters = parameters;
    node->activation = (halfk_activation){.kind = HALFK_IDENTITY};
    node->is_fused = true;
    set_inputs(graph, node, inputs, input_count);
}

void absorb(struct graph *graph, struct node *node, const struct node *earlier, const char *label) {
    rewrite(graph, node, label, earlier->op, earlier->parameters, earlier->inputs, earlier->input_count);
    node->activation = earlier->activation;
}

struct node *hand_over(struct graph *graph, struct node *node, struct value *x, struct node *earlier) {
    const char *label = format_string(graph->arena, "%s+%s", earlier->label, node->label);
    if (x->producer == earlier) {
        absorb(graph, node, earlier, label);
        return node;
    }
    rewrite(graph, node, "Identity", OP_IDENTITY, (union parameters){0}, &x, 1);
    earlier->label = label;
    earlier->is_fused = true;
    return earlier;
}
