/* Says each thing in one way, so that fusions have fewer to know. */
#include <string.h>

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

/* Where all the outputs of a Split are joined again, in order, its input takes their place. */
static void undo_splits(struct node *node) {
    if (node->op != OP_CONCAT) return;
    size_t kept = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct node *split = made_by(node->inputs[i], OP_SPLIT);
        bool is_undone =
            split && split->parameters.axis == node->parameters.axis &&
            i + split->output_count <= node->input_count &&
            memcmp(node->inputs + i, split->outputs, split->output_count * sizeof(struct value *)) == 0;
        node->inputs[kept++] = is_undone ? split->inputs[0] : node->inputs[i];
        if (is_undone) i += split->output_count - 1;
    }
    node->input_count = kept;
}

void simplify(struct graph *graph) {
    FOR_EACH_NODE (node, graph) {
        skip_identities(node);
        square_by_multiplying(node);
        transpose_weights_in_product(node);
        undo_splits(node);
        fuse_group_norm(graph, node);
    }
    tidy(graph);
}
