/* What is worth taking. halfk gains on large products and on fp16. At all else it about ties, and a
 * partition's edges cost copies and changes of layout. */
#include <stdlib.h>

#include "common/normwise.h"
#include "passes/placement.h"

/* ---- Node by node ---- */

static bool computes_its_filter(const struct node *node) {
    const struct value *bias = input_of(node, CONV_BIAS);
    return (node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE) &&
           (!weights_of(node->inputs[CONV_FILTER]) || (bias && !weights_of(bias)));
}

/* halfk works on these as int64. Leaving one costs nothing if it reads only the graph's own integers. */
static bool widens_integers(const struct node *node) {
    enum type type = node->op == OP_ELEMENTWISE ? node->inputs[0]->type : TYPE_NONE;
    return (type == TYPE_I32 || type == TYPE_BOOL) && node->outputs[0]->rank != 0 &&
           declared_count(node->outputs[0]) != 1;
}

void leave_slow_nodes(const struct graph *graph, struct placement *placements,
                      const struct options *options) {
    bool *follows_floats = NEW(graph->arena, bool, graph->node_count);
    FOR_EACH_NODE (node, graph) {
        for (size_t i = 0; i < node->input_count; i++) {
            const struct value *value = node->inputs[i];
            follows_floats[node->id] |=
                holds_floats(value) || (value && value->producer && follows_floats[value->producer->id]);
        }
        if (widens_integers(node) && !follows_floats[node->id])
            leave(&placements[node->id], "stock is faster on int32 and booleans");
        if (computes_its_filter(node) && !options->fp32_as_fp16)
            leave(&placements[node->id], "its weights would be packed again in every run");
    }
}

/* ---- What pays. Worth is counted in the weights of products that halfk is faster at. ---- */

enum { LEAST_WORTH = 4096, LEAST_K = 32, LEAST_N = 16 };

static size_t worth_of_weights(const struct node *node) {
    const struct shape *shape = &weights_of(node->inputs[1])->tensor.shape;
    size_t count = count_of(shape), n = last_dim(shape), groups = 1;
    if (count == 0 || node->op == OP_RECURRENT) return count;
    if (node->op == OP_MATMUL && node->parameters.matmul.transposes_b && shape->rank > 1)
        n = shape->dims[shape->rank - 2];
    if (node->op == OP_CONV) {
        n = shape->dims[0];
        groups = node->parameters.window.groups;
    }
    if (node->op == OP_CONV_TRANSPOSE) n = count / shape->dims[0];
    return count / n >= LEAST_K && n / groups >= LEAST_N ? count : 0;
}

/* Through a cast, or a guard against NaN. */
static bool follows_softmax(const struct value *value) {
    const struct node *node = value ? value->producer : NULL;
    for (size_t i = 0;
         node && i < 3 && (node->op == OP_CAST || node->op == OP_WHERE || node->op == OP_IDENTITY); i++)
        node = node->inputs[node->input_count - 1]->producer;
    return node && node->op == OP_SOFTMAX;
}

/* Both operands must be scaled in every run, which only large ones repay. */
static bool are_both_large(const struct node *node) {
    enum { LARGE = 64 };
    for (size_t i = MATMUL_A; i <= MATMUL_B; i++) {
        const struct value *operand = node->inputs[i];
        if (!operand || operand->rank < 2 || operand->dims[operand->rank - 1] < LARGE ||
            operand->dims[operand->rank - 2] < LARGE)
            return false;
    }
    return true;
}

static size_t worth_of_product(const struct node *node) {
    if (sums_weighted_terms(node)) return worth_of_weights(node);
    if (node->op == OP_MATMUL)
        return follows_softmax(node->inputs[MATMUL_A]) || are_both_large(node) ? LEAST_WORTH : 0;
    return has_trait(node->op, MULTIPLIES) ? LEAST_WORTH : 0;
}

/* The stock provider widens every fp16 value, and narrows it again. */
static size_t worth_of(const struct node *node, const struct options *options, bool gains_on_f32) {
    const struct value *operand = input_of(node, 0);
    enum type type = node->outputs[0]->type;
    bool is_narrow = type == TYPE_F16 || (node->op == OP_CAST && operand && operand->type == TYPE_F16) ||
                     (type == TYPE_F32 && options->fp32_as_fp16);
    return (is_narrow ? LEAST_WORTH : 0) + (is_narrow || gains_on_f32 ? worth_of_product(node) : 0);
}

/* Nodes of one depth need not be connected, so each connected set must pay for itself. Returns each depth's
 * worth. */
static size_t *find_worths(const struct graph *graph, const struct placement *placements, size_t depths,
                           const struct options *options, bool *pays) {
    size_t *links = NEW(graph->arena, size_t, graph->node_count),
           *by_set = NEW(graph->arena, size_t, graph->node_count);
    size_t *by_depth = NEW(graph->arena, size_t, depths);
    FOR_EACH_NODE (node, graph) {
        links[node->id] = node->id;
        for (size_t i = 0; i < node->input_count; i++) {
            const struct node *source = node->inputs[i] ? node->inputs[i]->producer : NULL;
            if (source && placements[source->id].partition == placements[node->id].partition)
                join_sets(links, source, node);
        }
    }
    bool gains_on_f32 = normwise_gains();
    FOR_EACH_NODE (node, graph)
        if (!placements[node->id].why_left)
            by_set[representative(links, node->id)] += worth_of(node, options, gains_on_f32);
    FOR_EACH_NODE (node, graph) {
        pays[node->id] = by_set[representative(links, node->id)] >= LEAST_WORTH;
        if (by_set[node->id] >= LEAST_WORTH) by_depth[placements[node->id].partition] += by_set[node->id];
    }
    return by_depth;
}

struct candidate {
    size_t depth, worth;
};

static int by_falling_worth(const void *first, const void *second) {
    const struct candidate *a = first, *b = second;
    if (a->worth != b->worth) return a->worth < b->worth ? 1 : -1;
    return (a->depth > b->depth) - (a->depth < b->depth);
}

/* ONNX Runtime walks the whole graph for each partition as it loads a model. So beyond the best few, a
 * partition needs weights that would have taken as long to load. */
bool leave_unpaid(const struct graph *graph, struct placement *placements, size_t depths,
                  const struct options *options) {
    enum { WALKED_NODES = 1 << 16, WEIGHTS_FOR_A_NODE = 128 };
    bool *pays = NEW(graph->arena, bool, graph->node_count), *is_afforded = NEW(graph->arena, bool, depths),
         has_left = false;
    const size_t *worths = find_worths(graph, placements, depths, options, pays);
    struct candidate *candidates = NEW(graph->arena, struct candidate, depths);
    for (size_t depth = 0; depth < depths; depth++)
        candidates[depth] = (struct candidate){depth, worths[depth]};
    qsort(candidates, depths, sizeof *candidates, by_falling_worth);
    for (size_t i = 0; i < depths; i++)
        is_afforded[candidates[i].depth] = i * graph->node_count < WALKED_NODES ||
                                           candidates[i].worth / WEIGHTS_FOR_A_NODE > graph->node_count;
    FOR_EACH_NODE (node, graph)
        if (!pays[node->id] || !is_afforded[placements[node->id].partition])
            has_left |= leave(&placements[node->id], "its partition would not pay");
    return has_left;
}
