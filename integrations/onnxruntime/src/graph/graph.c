#include "graph/graph.h"

#include <string.h>

/* ---- Editing ---- */

struct value *add_value(struct graph *graph, const char *name, enum type type) {
    struct value *value = NEW(graph->arena, struct value, 1);
    *value = (struct value){.name = name, .id = graph->value_count++, .type = type, .rank = UNKNOWN};
    return value;
}

void make_constant(struct graph *graph, struct value *value, struct tensor tensor, const char *identity) {
    value->constant = NEW(graph->arena, struct constant, 1);
    *value->constant = (struct constant){.tensor = tensor, .identity = identity};
    value->rank = (int)tensor.shape.rank;
    for (size_t axis = 0; axis < tensor.shape.rank; axis++)
        value->dims[axis] = (int64_t)tensor.shape.dims[axis];
}

struct value *add_constant(struct graph *graph, struct tensor tensor) {
    struct value *value = add_value(graph, "", tensor.type);
    tensor.data = duplicate(graph->arena, tensor.data, bytes_of(&tensor));
    make_constant(graph, value, tensor, NULL);
    return value;
}

struct value *add_number(struct graph *graph, float number) { return add_constant(graph, scalar(&number)); }

struct value *add_list(struct graph *graph, size_t count, float **numbers) {
    struct value *value = add_value(graph, "", TYPE_F32);
    *numbers = NEW(graph->arena, float, count);
    make_constant(graph, value, contiguous(*numbers, TYPE_F32, SHAPE(count)), NULL);
    return value;
}

static void join(struct graph *graph, struct node *earlier, struct node *later) {
    *(earlier ? &earlier->next : &graph->first) = later;
    *(later ? &later->previous : &graph->last) = earlier;
}

struct node *add_node(struct graph *graph, struct node *before, const char *name, const char *label) {
    struct node *node = NEW(graph->arena, struct node, 1);
    *node = (struct node){.name = name, .label = label, .id = graph->node_count++};
    join(graph, before ? before->previous : graph->last, node);
    join(graph, node, before);
    return node;
}

void set_inputs(struct graph *graph, struct node *node, struct value *const *inputs, size_t count) {
    node->inputs = duplicate(graph->arena, inputs, count * sizeof(struct value *));
    node->input_count = count;
}

void set_input(struct graph *graph, struct node *node, size_t i, struct value *input) {
    if (i >= node->input_count) {
        struct value **inputs = NEW(graph->arena, struct value *, i + 1);
        for (size_t j = 0; j < node->input_count; j++) inputs[j] = node->inputs[j];
        node->inputs = inputs;
        node->input_count = i + 1;
    }
    node->inputs[i] = input;
}

void set_outputs(struct graph *graph, struct node *node, struct value *const *outputs, size_t count) {
    node->outputs = duplicate(graph->arena, outputs, count * sizeof(struct value *));
    node->output_count = count;
    for (size_t i = 0; i < count; i++)
        if (outputs[i]) outputs[i]->producer = node;
}

void set_graph_outputs(struct graph *graph, struct value **outputs, size_t count) {
    graph->outputs = outputs;
    graph->output_count = count;
    for (size_t i = 0; i < count; i++) {
        outputs[i]->is_output = true;
        outputs[i]->output_index = i;
    }
}

static void forget_reads(struct value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i]) values[i]->reads = values[i]->is_output;
}

void tidy(struct graph *graph) {
    struct arena notes = {0};
    bool *is_needed = NEW(&notes, bool, graph->value_count);
    FOR_EACH_NODE (node, graph) {
        forget_reads(node->inputs, node->input_count);
        forget_reads(node->outputs, node->output_count);
    }
    FOR_EACH_NODE_BACKWARD (node, graph) {
        bool is_read = false, is_alive = false;
        for (size_t i = 0; i < node->output_count; i++) {
            is_read |= node->outputs[i] && node->outputs[i]->reads;
            is_alive |= node->outputs[i] && is_needed[node->outputs[i]->id];
        }
        if (!is_read && !is_alive) {
            join(graph, node->previous, node->next);
            continue;
        }
        node->gives_only_shape =
            !is_read && has_trait(node->op, GIVES_SHAPE) && holds_floats(node->outputs[0]);
        for (size_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i]) is_needed[node->inputs[i]->id] = true;
            if (reads_elements(node, i)) node->inputs[i]->reads++;
        }
    }
    free_arena(&notes);
}

/* ---- Reading ---- */

bool reads_elements(const struct node *node, size_t i) {
    const struct value *input = input_of(node, i);
    return input && node->op != OP_SHAPE && !(node->gives_only_shape && holds_floats(input));
}

int64_t declared_count(const struct value *value) {
    int64_t count = 1;
    for (int axis = 0; axis < value->rank; axis++)
        if (value->dims[axis] < 0 || __builtin_mul_overflow(count, value->dims[axis], &count)) return UNKNOWN;
    return value->rank == UNKNOWN ? UNKNOWN : count;
}

bool applies(const struct node *node, halfk_operation operation) {
    return node && node->op == OP_ELEMENTWISE && node->parameters.operation == operation &&
           node->activation.kind == HALFK_IDENTITY && node->input_count <= 2;
}

bool is_activation(const struct node *node) {
    return node && node->op == OP_ELEMENTWISE && node->parameters.operation == HALFK_COPY &&
           node->activation.kind != HALFK_IDENTITY;
}

bool is_outer_product(const struct node *node) {
    if (node->op != OP_MATMUL) return false;
    const struct matmul_parameters *p = &node->parameters.matmul;
    const struct value *a = node->inputs[MATMUL_A], *b = node->inputs[MATMUL_B];
    return (a->rank > 1 && a->dims[a->rank - 1 - p->transposes_a] == 1) ||
           (b->rank > 1 && b->dims[b->rank - 2 + p->transposes_b] == 1);
}

bool sums_weighted_terms(const struct node *node) {
    return has_trait(node->op, HAS_WEIGHTS) && weights_of(node->inputs[1]) && !is_outer_product(node);
}
