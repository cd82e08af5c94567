/* Chooses the nodes to take. Each goes as late as it can, so one whose only reader is taken stays with that
 * reader, and no fusion is cut in two. */
#include "passes/placement.h"

/* ---- Node by node ---- */

static bool has_weights_beyond_f16(const struct node *node) {
    for (size_t i = 0; i < 2 && has_trait(node->op, HAS_WEIGHTS); i++)
        if (weights_of(node->inputs[i]) && !is_in_f16_range(&weights_of(node->inputs[i])->tensor))
            return true;
    return false;
}

static const char *why_left(const struct node *node, const struct options *options) {
    if (node->op == OP_UNKNOWN) return node->refusal;
    if ((options->fp32_as_fp16 || options->precision != HALFK_NORMWISE) && has_weights_beyond_f16(node))
        return "its weights are outside fp16's range";
    return NULL;
}

/* Only normwise precision keeps fp32's range in a product. Without it, halfk takes fp32 only where an fp16
 * model widens a norm or a softmax, and narrows the result again. */
static void leave_fp32(const struct graph *graph, struct placement *placements) {
    bool *is_needed_wide = NEW(graph->arena, bool, graph->value_count);
    FOR_EACH_NODE_BACKWARD (node, graph) {
        const struct value *operand = input_of(node, 0), *result = output_of(node, 0);
        bool reads_f32 = operand && operand->type == TYPE_F32 && node->op != OP_SHAPE;
        bool is_wide = result && (result->type == TYPE_F32 || (reads_f32 && result->type != TYPE_F16));
        bool widens = node->op == OP_CAST && operand && operand->type == TYPE_F16;
        if (is_wide && !widens &&
            (result->is_output || is_needed_wide[result->id] || has_trait(node->op, MULTIPLIES)))
            leave(&placements[node->id], "it is fp32, and neither normwise precision nor fp32_as_fp16 is on");
        for (size_t i = 0; i < node->input_count && placements[node->id].why_left; i++)
            if (node->inputs[i]) is_needed_wide[node->inputs[i]->id] = true;
    }
}

/* ---- Depths ---- */

/* A node's depth is the most changes of provider on a path from it to the graph's end, and is even if it is
 * taken. No path leaves a depth and comes back to it, so each even depth is a valid partition. Returns how
 * many there may be. */
static size_t assign_depths(const struct graph *graph, struct placement *placements) {
    size_t deepest = 0;
    FOR_EACH_NODE (node, graph) placements[node->id].partition = 0;
    FOR_EACH_NODE_BACKWARD (node, graph) {
        struct placement *placement = &placements[node->id];
        placement->partition += placement->partition % 2 != (placement->why_left != NULL);
        if (placement->partition > deepest) deepest = placement->partition;
        for (size_t i = 0; i < node->input_count; i++) {
            const struct node *source = node->inputs[i] ? node->inputs[i]->producer : NULL;
            if (source && placements[source->id].partition < placement->partition)
                placements[source->id].partition = placement->partition;
        }
    }
    return deepest + 1;
}

static size_t number_partitions(const struct graph *graph, struct placement *placements, size_t depths) {
    size_t *numbers = NEW(graph->arena, size_t, depths), count = 0; /* from 1 */
    FOR_EACH_NODE (node, graph) {
        struct placement *placement = &placements[node->id];
        if (placement->why_left) continue;
        if (!numbers[placement->partition]) numbers[placement->partition] = ++count;
        placement->partition = numbers[placement->partition] - 1;
    }
    return count;
}

struct partitioning partition(const struct graph *graph, const struct options *options) {
    struct placement *placements = NEW(graph->arena, struct placement, graph->node_count);
    FOR_EACH_NODE (node, graph) placements[node->id].why_left = why_left(node, options);
    leave_quantised_parts(graph, placements);
    if (!options->take_all) leave_slow_nodes(graph, placements, options);
    if (!options->fp32_as_fp16) {
        leave_magnified_products(graph, placements);
        if (options->precision != HALFK_NORMWISE) leave_fp32(graph, placements);
    }
    for (;;) {
        size_t depths = assign_depths(graph, placements);
        if (!options->take_all && leave_unpaid(graph, placements, depths, options)) continue;
        if (!options->fp32_as_fp16 && leave_overflowing_edges(graph, placements)) continue;
        return (struct partitioning){placements, number_partitions(graph, placements, depths)};
    }
}
