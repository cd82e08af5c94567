/* Attention's queries, keys and values become one product and a Split, where they are made of the same input.
 * That is then scaled once, and the threads meet once. */
#include <string.h>

#include "passes/match.h"

static int column_axis(const struct node *product) { return !product->parameters.matmul.transposes_b; }
static int64_t columns_of(const struct node *product) {
    return product->inputs[MATMUL_B]->dims[column_axis(product)];
}

/* Constant weights, perhaps a bias, and nothing else. */
static bool is_projection(const struct node *node) {
    if (node->op != OP_MATMUL || node->input_count > MATMUL_SHAPE || node->activation.kind != HALFK_IDENTITY)
        return false;
    const struct matmul_parameters *p = &node->parameters.matmul;
    const struct value *b = node->inputs[MATMUL_B], *bias = input_of(node, MATMUL_C);
    return is_constant(b) && b->rank == 2 && declared_count(b) > 0 && b->constant->identity &&
           p->alpha == 1 && !p->transposes_a && !node->outputs[0]->is_output && !node->outputs[0]->is_kept &&
           (!bias ||
            (is_constant(bias) && bias->rank == 1 && bias->dims[0] == columns_of(node) && p->beta == 1));
}

static bool are_siblings(const struct node *a, const struct node *b) {
    const struct value *left = a->inputs[MATMUL_B], *right = b->inputs[MATMUL_B];
    int depth_axis = !column_axis(a);
    return a->inputs[MATMUL_A] == b->inputs[MATMUL_A] && column_axis(a) == column_axis(b) &&
           left->type == right->type && left->dims[depth_axis] == right->dims[depth_axis] &&
           a->outputs[0]->storage == b->outputs[0]->storage;
}

static struct value *joined_weights(struct graph *graph, struct node *const *products, size_t count) {
    struct recipe *recipe = NEW(graph->arena, struct recipe, 1);
    *recipe = (struct recipe){.part_count = count, .axis = (size_t)column_axis(products[0])};
    struct tensor joined = products[0]->inputs[MATMUL_B]->constant->tensor;
    joined.shape.dims[recipe->axis] = 0;
    const char *identity = "joined";
    for (size_t i = 0; i < count; i++) {
        recipe->parts[i] = *products[i]->inputs[MATMUL_B]->constant;
        joined.shape.dims[recipe->axis] += (size_t)columns_of(products[i]);
        identity = format_string(graph->arena, "%s\n%s", identity, recipe->parts[i].identity);
    }
    struct value *weights = add_value(graph, "", joined.type);
    make_constant(graph, weights, contiguous(joined.data, joined.type, joined.shape), identity);
    weights->constant->recipe = recipe;
    return weights;
}

/* The first of the products becomes the Split, and the others lose their results. */
static void join(struct graph *graph, struct node *const *products, size_t count) {
    struct node *first = products[0], *joined = add_node(graph, first, first->name, first->label);
    struct value *all = add_value(graph, "", first->outputs[0]->type), *results[MOST_JOINED];
    all->storage = first->outputs[0]->storage;
    absorb(graph, joined, first, "halfk.JoinedMatMul");
    set_input(graph, joined, MATMUL_B, joined_weights(graph, products, count));
    set_outputs(graph, joined, &all, 1);
    joined->parameters.matmul.beta = 1;

    float *biases;
    struct value *bias = add_list(graph, (size_t)columns_of(joined), &biases);
    int64_t sizes[MOST_JOINED];
    for (size_t i = 0; i < count; biases += sizes[i++]) {
        const struct value *own = input_of(products[i], MATMUL_C);
        sizes[i] = columns_of(products[i]);
        for (size_t j = 0; own && j < (size_t)sizes[i]; j++) biases[j] = float_at(&own->constant->tensor, j);
        if (own) set_input(graph, joined, MATMUL_C, bias);
        results[i] = products[i]->outputs[0];
        products[i]->output_count = 0;
    }
    struct value *inputs[] = {all, add_constant(graph, contiguous(sizes, TYPE_I64, SHAPE(count)))};
    rewrite(graph, first, "Split", OP_SPLIT, (union parameters){.axis = -1}, inputs, LENGTH(inputs));
    set_outputs(graph, first, results, count);
}

/* Of the last products before an attention node. */
static void join_siblings(struct graph *graph, struct node *const recent[MOST_JOINED]) {
    for (size_t first = 0; first < MOST_JOINED; first++) {
        struct node *siblings[MOST_JOINED];
        size_t count = 0;
        for (size_t i = first; recent[first] && i < MOST_JOINED; i++)
            if (recent[i] && are_siblings(recent[first], recent[i])) siblings[count++] = recent[i];
        if (count < 2) continue;
        join(graph, siblings, count);
        return;
    }
}

/* Other products are not joined: one might be a selection, which the guards must judge by itself. */
void join_projections(struct graph *graph) {
    struct node *recent[MOST_JOINED] = {0};
    FOR_EACH_NODE (node, graph) {
        if (node->gives_only_shape) continue;
        if (has_trait(node->op, ATTENDS)) {
            join_siblings(graph, recent);
            memset(recent, 0, sizeof recent);
        } else if (sums_weighted_terms(node)) {
            memmove(recent, recent + 1, sizeof recent - sizeof(struct node *));
            recent[MOST_JOINED - 1] = is_projection(node) ? node : NULL;
        }
    }
    tidy(graph);
}
