/* A product, a convolution or the like takes over the addition, activation or gate that follows it. */
#include "passes/match.h"

/* The node that makes an operand, and the Reshape that may lie between a matrix product and its follower. */
struct leader {
    const struct node *node, *reshape;
};

/* A result that is kept from run to run is better left alone than computed in each. */
static struct leader leader_of(const struct node *follower, const struct value *operand) {
    const struct node *node = sole_source(operand);
    if (!node || !holds_floats(operand) || operand->is_kept != follower->outputs[0]->is_kept)
        return (struct leader){0};
    if (node->op != OP_RESHAPE) return (struct leader){node, NULL};
    const struct node *product = sole_source(node->inputs[0]);
    bool is_plain = product && product->op == OP_MATMUL && product->input_count <= MATMUL_SHAPE &&
                    product->activation.kind == HALFK_IDENTITY &&
                    node->inputs[0]->is_kept == operand->is_kept;
    return is_plain ? (struct leader){product, node} : (struct leader){0};
}

static bool is_finished(const struct node *node) {
    return node->activation.kind != HALFK_IDENTITY || (node->op == OP_MATMUL && input_of(node, MATMUL_GATE));
}

static void follow(struct graph *graph, struct node *node, struct leader leader) {
    halfk_activation own = node->activation;
    const char *between = leader.reshape ? "+Reshape+" : "+";
    absorb(graph, node, leader.node,
           format_string(graph->arena, "%s%s%s", leader.node->label, between, node->label));
    if (own.kind != HALFK_IDENTITY) node->activation = own;
    if (!leader.reshape) return;
    node->parameters.matmul.reshape = leader.reshape->parameters.reshape;
    set_input(graph, node, MATMUL_SHAPE, leader.reshape->inputs[1]);
}

static void fuse_activation_into(struct graph *graph, struct node *node) {
    struct leader leader = leader_of(node, node->inputs[0]);
    if (!leader.node || is_finished(leader.node)) return;
    switch (leader.node->op) {
    case OP_ELEMENTWISE:
    case OP_MATMUL:
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
    case OP_GROUP_NORM:
    case OP_BATCH_NORM: follow(graph, node, leader); break;
    default: break;
    }
}

static bool fuse_addend(struct graph *graph, struct node *node, size_t operand) {
    struct leader leader = leader_of(node, node->inputs[operand]);
    struct value *addend = node->inputs[!operand];
    if (!leader.node || is_finished(leader.node) ||
        (leader.node->op != OP_MATMUL && leader.node->op != OP_CONV))
        return false;
    size_t role = leader.node->op == OP_CONV ? CONV_RESIDUAL : MATMUL_RESIDUAL;
    if (input_of(leader.node, role)) return false;
    follow(graph, node, leader);
    if (node->op == OP_MATMUL && node->input_count <= MATMUL_C) {
        role = MATMUL_C;
        node->parameters.matmul.beta = 1;
    }
    set_input(graph, node, role, addend);
    return true;
}

/* Only another branch of the same layer is likely to have the product's shape. */
static bool fuse_gate(struct graph *graph, struct node *node, size_t operand) {
    struct leader leader = leader_of(node, node->inputs[operand]);
    struct value *gate = node->inputs[!operand];
    if (!leader.node || leader.node->op != OP_MATMUL || input_of(leader.node, MATMUL_GATE) ||
        !made_by(gate, OP_MATMUL))
        return false;
    follow(graph, node, leader);
    set_input(graph, node, MATMUL_GATE, gate);
    return true;
}

void fuse_followers(struct graph *graph, struct node *node) {
    if (node->op != OP_ELEMENTWISE) return;
    if (is_activation(node)) {
        fuse_activation_into(graph, node);
    } else if (node->parameters.operation == HALFK_ADD && node->input_count == 2) {
        if (!fuse_addend(graph, node, 1)) fuse_addend(graph, node, 0);
    } else if (applies(node, HALFK_MULTIPLY)) {
        if (!fuse_gate(graph, node, 1)) fuse_gate(graph, node, 0);
    }
}
