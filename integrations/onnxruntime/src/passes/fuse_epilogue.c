/* A product, a convolution or the like takes over the addition, activation or gate that follows it. */
#include "passes/match.h"

/* The node that makes an operand, and the Reshape that may lie between a matrix product and its reader. */
struct producer {
    const struct node *node, *reshape;
};

/* A result that is kept from run to run is better left alone than computed in each. */
static struct producer producer_of(const struct node *reader, const struct value *operand) {
    const struct node *node = sole_source(operand);
    if (!node || !holds_floats(operand) || operand->is_kept != reader->outputs[0]->is_kept)
        return (struct producer){0};
    if (node->op != OP_RESHAPE) return (struct producer){node, NULL};
    const struct node *product = sole_source(node->inputs[0]);
    bool is_plain = product && product->op == OP_MATMUL && product->input_count <= MATMUL_SHAPE &&
                    product->activation.kind == HALFK_IDENTITY &&
                    node->inputs[0]->is_kept == operand->is_kept;
    return is_plain ? (struct producer){product, node} : (struct producer){0};
}

static bool is_finished(const struct node *node) {
    return node->activation.kind != HALFK_IDENTITY || (node->op == OP_MATMUL && input_of(node, MATMUL_GATE));
}

static void join(struct graph *graph, struct node *node, struct producer producer) {
    halfk_activation own = node->activation;
    const char *between = producer.reshape ? "+Reshape+" : "+";
    absorb(graph, node, producer.node,
           format_string(graph->arena, "%s%s%s", producer.node->label, between, node->label));
    if (own.kind != HALFK_IDENTITY) node->activation = own;
    if (!producer.reshape) return;
    node->parameters.matmul.reshape = producer.reshape->parameters.reshape;
    set_input(graph, node, MATMUL_SHAPE, producer.reshape->inputs[1]);
}

static bool takes_activation(const struct node *node) {
    return node && !is_finished(node) &&
           (node->op == OP_ELEMENTWISE || node->op == OP_MATMUL || node->op == OP_CONV ||
            node->op == OP_CONV_TRANSPOSE || node->op == OP_GROUP_NORM || node->op == OP_BATCH_NORM);
}

/* It does not matter how the elements are arranged on the way. */
static void fuse_activation_into(struct graph *graph, struct node *node) {
    struct producer producer = producer_of(node, node->inputs[0]);
    if (takes_activation(producer.node)) {
        join(graph, node, producer);
        return;
    }
    struct node *source = sole_source(node->inputs[0]);
    while (source && is_rearrangement(source)) source = sole_source(source->inputs[0]);
    if (!takes_activation(source) || !holds_floats(source->outputs[0])) return;
    halfk_activation activation = node->activation;
    hand_over(graph, node, node->inputs[0], source)->activation = activation;
}

static bool fuse_addend(struct graph *graph, struct node *node, size_t operand) {
    struct producer producer = producer_of(node, node->inputs[operand]);
    struct value *addend = node->inputs[!operand];
    if (!producer.node || is_finished(producer.node) ||
        (producer.node->op != OP_MATMUL && producer.node->op != OP_CONV))
        return false;
    size_t role = producer.node->op == OP_CONV ? CONV_RESIDUAL : MATMUL_RESIDUAL;
    if (input_of(producer.node, role)) return false;
    join(graph, node, producer);
    if (node->op == OP_MATMUL && node->input_count <= MATMUL_C) {
        role = MATMUL_C;
        node->parameters.matmul.beta = 1;
    }
    set_input(graph, node, role, addend);
    return true;
}

static struct node *add_step_before(struct graph *graph, struct node *node, const char *label, enum op op,
                                    union parameters parameters, struct value *first, struct value *second) {
    struct node *step = add_node(graph, node, node->name, label);
    struct value *result = add_value(graph, "", node->outputs[0]->type);
    rewrite(graph, step, label, op, parameters, (struct value *[]){first, second}, 2);
    set_outputs(graph, step, &result, 1);
    return step;
}

/* transpose(product) + addend is transpose(product + untransposed addend), and transposes move no data. */
static bool fuse_addend_across_transpose(struct graph *graph, struct node *node, size_t operand) {
    const struct node *transpose = sole_source(node->inputs[operand]);
    struct value *addend = node->inputs[!operand], *order = transpose ? input_of(transpose, 1) : NULL;
    if (!order || transpose->op != OP_TRANSPOSE || node->inputs[operand]->is_kept ||
        addend->rank != order->dims[0])
        return false;
    const struct node *product = sole_source(transpose->inputs[0]);
    if (!product || product->op != OP_MATMUL || is_finished(product) || product->input_count > MATMUL_SHAPE)
        return false;
    int64_t inverse[MAX_RANK] = {0};
    for (int axis = 0; axis < addend->rank; axis++)
        inverse[resolve_axis(integer_at(&order->constant->tensor, (size_t)axis), (size_t)addend->rank)] =
            axis;
    struct value *back = add_constant(graph, contiguous(inverse, TYPE_I64, SHAPE((size_t)addend->rank)));
    addend = add_step_before(graph, node, "Transpose", OP_TRANSPOSE, (union parameters){0}, addend, back)
                 ->outputs[0];
    struct node *sum = add_step_before(graph, node, node->label, OP_ELEMENTWISE, node->parameters,
                                       transpose->inputs[0], addend);
    sum->activation = node->activation;
    fuse_addend(graph, sum, 0);
    rewrite(graph, node, "Transpose", OP_TRANSPOSE, (union parameters){0},
            (struct value *[]){sum->outputs[0], order}, 2);
    return true;
}

/* Only another branch of the same layer is likely to have the product's shape. */
static bool fuse_gate(struct graph *graph, struct node *node, size_t operand) {
    struct producer producer = producer_of(node, node->inputs[operand]);
    struct value *gate = node->inputs[!operand];
    if (!producer.node || producer.node->op != OP_MATMUL || input_of(producer.node, MATMUL_GATE) ||
        !made_by(gate, OP_MATMUL))
        return false;
    join(graph, node, producer);
    set_input(graph, node, MATMUL_GATE, gate);
    return true;
}

void fuse_epilogue(struct graph *graph, struct node *node) {
    if (node->op != OP_ELEMENTWISE) return;
    if (is_activation(node)) {
        fuse_activation_into(graph, node);
    } else if (node->parameters.operation == HALFK_ADD && node->input_count == 2) {
        if (!fuse_addend(graph, node, 1) && !fuse_addend(graph, node, 0) &&
            !fuse_addend_across_transpose(graph, node, 1))
            fuse_addend_across_transpose(graph, node, 0);
    } else if (applies(node, HALFK_MULTIPLY)) {
        if (!fuse_gate(graph, node, 1)) fuse_gate(graph, node, 0);
    }
}
