/* Says each thing in one way, so that fusions have fewer to know. */
#include "passes/match.h"

static bool changes_nothing(const struct node *node) {
    return node && (node->op == OP_IDENTITY ||
                    (node->op == OP_CAST && node->inputs[0]->type == node->outputs[0]->type &&
                     node->outputs[0]->type != TYPE_F16));
}

static void skip_identities(struct node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && changes_nothing(node->inputs[i]->producer))
            node->inputs[i] = node->inputs[i]->producer->inputs[0];
}

static void square_by_multiplying(struct node *node) {
    if (!applies(node, HALFK_POWER) || !is_number(node->inputs[1], 2, node->inputs[0])) return;
    node->parameters.operation = HALFK_MULTIPLY;
    node->inputs[1] = node->inputs[0];
}

/* So that tied weights, which a model transposes, are packed. */
static void transpose_weights_in_product(struct node *node) {
    const struct node *transpose = node->op == OP_MATMUL ? node->inputs[MATMUL_B]->producer : NULL;
    if (!transpose || !swaps_last_axes(transpose) || !weights_of(transpose->inputs[0])) return;
    node->inputs[MATMUL_B] = transpose->inputs[0];
    node->parameters.matmul.transposes_b = !node->parameters.matmul.transposes_b;
}

void simplify(struct graph *graph) {
    FOR_EACH_NODE (node, graph) {
        skip_identities(node);
        square_by_multiplying(node);
        transpose_weights_in_product(node);
    }
    tidy(graph);
}
