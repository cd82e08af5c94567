#include "runtime/plan.h"

#include <string.h>

#include "fusions/fusions.h"
#include "operators/operators.h"

static void prepare_nodes(struct plan *plan) {
    for (size_t i = 0; i < plan->graph.node_count; i++) {
        struct node *node = &plan->graph.nodes[i];
        blame(node->type, node->name);
        if (!node->op) fail("%s", node->refusal);
        if (node->op->prepare) node->op->prepare(node, &plan->graph.arena, &plan->options);
    }
    blame(NULL, NULL);
}

static bool is_read_unpacked(const struct value *value) {
    for (const struct reader *reader = value->readers; reader; reader = reader->next) {
        const struct node *node = reader->node;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] == value && !(node->packed_inputs && node->packed_inputs >> i & 1))
                return true;
    }
    return false;
}

/* ONNX Runtime frees its constants once the plan is made. */
static void keep_constants(struct graph *graph) {
    for (size_t i = 0; i < graph->value_count; i++) {
        struct tensor *constant = &graph->values[i]->constant;
        size_t bytes = count_of(&constant->shape) * element_size(constant->type);
        bool needed = bytes && is_read_unpacked(graph->values[i]);
        constant->data =
            needed ? memcpy(allocate_aligned(&graph->arena, bytes), constant->data, bytes) : NULL;
    }
}

static size_t last_use(const struct value *value) {
    size_t position = maker(value)->position;
    for (const struct reader *reader = value->readers; reader; reader = reader->next)
        if (step_of(reader->node)->position > position) position = step_of(reader->node)->position;
    return position;
}

static void list_steps(struct plan *plan) {
    struct graph *graph = &plan->graph;
    struct step *steps = plan->steps = NEW(&graph->arena, struct step, graph->node_count);
    struct expiry *expiries = NEW(&graph->arena, struct expiry, graph->value_count);
    for (size_t i = 0; i < graph->value_count; i++) {
        if (!graph->values[i]->producer || graph->values[i]->is_output) continue;
        struct step *last = &steps[last_use(graph->values[i])];
        expiries[i] = (struct expiry){i, last->expiries};
        last->expiries = &expiries[i];
    }
    for (size_t i = 0; i < graph->node_count; i++)
        if (step_at(graph, i))
            steps[plan->step_count++] = (struct step){step_at(graph, i), steps[i].expiries};
}

void make_plan(struct plan *plan, const OrtGraph *source, const OrtNode *fused,
               const struct options *options) {
    plan->options = *options;
    import_graph(&plan->graph, source);
    plan->inputs = import_values(&plan->graph, fused, INPUTS);
    plan->outputs = import_values(&plan->graph, fused, OUTPUTS);
    for (size_t i = 0; i < plan->outputs.count; i++) {
        plan->outputs.values[i]->is_output = true;
        plan->outputs.values[i]->output_index = i;
    }
    fuse(&plan->graph);
    prepare_nodes(plan);
    keep_constants(&plan->graph);
    list_steps(plan);
}

void free_plan(struct plan *plan) {
    for (size_t i = 0; plan->graph.nodes && i < plan->graph.node_count; i++) {
        const struct node *node = &plan->graph.nodes[i];
        if (node->state && node->op->release) node->op->release(node->state);
    }
    free_arena(&plan->graph.arena);
}
