/* Chooses the nodes to take. Each goes as late as it can, so one whose only reader is taken stays with that
 * reader, and no fusion is cut in two. */
#include <stdlib.h>
#include <string.h>

#include "passes/hazards.h"

/* ---- Node by node ---- */

static bool has_weights_beyond_f16(const struct node *node) {
    for (size_t i = 0; i < 2 && has_trait(node->op, HAS_WEIGHTS); i++)
        if (weights_of(node->inputs[i]) && !is_in_f16_range(&weights_of(node->inputs[i])->tensor))
            return true;
    return false;
}

static bool computes_its_filter(const struct node *node) {
    return (node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE) &&
           (!weights_of(node->inputs[CONV_FILTER]) ||
            (input_of(node, CONV_BIAS) && !weights_of(node->inputs[CONV_BIAS])));
}

static const char *why_left(const struct node *node, const struct options *options) {
    if (node->op == OP_UNKNOWN) return node->refusal;
    if ((options->fp32_as_fp16 || options->precision != HALFK_NORMWISE) && has_weights_beyond_f16(node))
        return "its weights are outside fp16's range";
    if (computes_its_filter(node) && !options->take_all && !options->fp32_as_fp16)
        return "its weights would be packed again in every run";
    return NULL;
}

/* Only normwise precision keeps fp32's range in a product. Without it, halfk takes fp32 only where an fp16
 * model widens a norm or a softmax, and narrows the result again. */
static void leave_fp32(const struct graph *graph, struct placement *placements) {
    bool *is_needed_wide = NEW(graph->arena, bool, graph->value_count);
    FOR_EACH_NODE_BACKWARD (node, graph) {
        const struct value *result = output_of(node, 0);
        bool reads_f32 = input_of(node, 0) && node->inputs[0]->type == TYPE_F32 && node->op != OP_SHAPE;
        bool is_wide = result && (result->type == TYPE_F32 || (reads_f32 && result->type != TYPE_F16));
        bool widens = node->op == OP_CAST && node->inputs[0]->type == TYPE_F16;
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
 * many there may be. Until the end, the depth stands in for the partition. */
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

/* ---- What pays ---- */

/* Where normwise precision has no kernel of its own, an fp32 product would only tie. */
static bool normwise_gains(void) {
    static const float operand;
    static float result;
    halfk_gemm_args args = {512,
                            512,
                            512,
                            .a = {.data = &operand, .type = HALFK_F32},
                            .b = {.data = &operand, .type = HALFK_F32},
                            .c = &result,
                            .c_type = HALFK_F32,
                            .precision = HALFK_NORMWISE};
    const char *kernel = halfk_gemm_kernel(&args);
    return kernel && !strstr(kernel, "fma");
}

/* 0 if halfk is no faster at the node, and else more for more weights. The stock provider widens every fp16
 * value, and narrows it again. */
static size_t worth_of(const struct node *node, const struct options *options, bool gains_on_f32) {
    enum type type = node->outputs[0]->type;
    bool multiplies = has_trait(node->op, MULTIPLIES) && !is_outer_product(node);
    bool is_narrow = type == TYPE_F16 || (node->op == OP_CAST && node->inputs[0]->type == TYPE_F16) ||
                     (type == TYPE_F32 && options->fp32_as_fp16);
    if (!is_narrow && !(multiplies && gains_on_f32)) return options->take_all;
    const struct constant *weights = has_trait(node->op, HAS_WEIGHTS) ? weights_of(node->inputs[1]) : NULL;
    return 1 + (weights ? length_of(&weights->tensor) : 0);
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
static bool leave_unpaid(const struct graph *graph, struct placement *placements, size_t depths,
                         const struct options *options) {
    enum { WALKED_NODES = 1 << 16, WEIGHTS_FOR_A_NODE = 128 };
    struct candidate *candidates = NEW(graph->arena, struct candidate, depths);
    bool gains_on_f32 = normwise_gains(), has_left = false, *pays = NEW(graph->arena, bool, depths);
    for (size_t depth = 0; depth < depths; depth++) candidates[depth].depth = depth;
    FOR_EACH_NODE (node, graph)
        if (!placements[node->id].why_left)
            candidates[placements[node->id].partition].worth += worth_of(node, options, gains_on_f32);
    qsort(candidates, depths, sizeof *candidates, by_falling_worth);
    for (size_t i = 0; i < depths && candidates[i].worth; i++)
        pays[candidates[i].depth] = options->take_all || i * graph->node_count < WALKED_NODES ||
                                    candidates[i].worth / WEIGHTS_FOR_A_NODE > graph->node_count;
    FOR_EACH_NODE (node, graph)
        if (!pays[placements[node->id].partition])
            has_left |= leave(&placements[node->id], "its partition would not pay");
    return has_left;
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
    if (!options->fp32_as_fp16) {
        leave_magnified_products(graph, placements);
        if (options->precision != HALFK_NORMWISE) leave_fp32(graph, placements);
    }
    for (;;) {
        size_t depths = assign_depths(graph, placements);
        if (leave_unpaid(graph, placements, depths, options)) continue;
        if (!options->fp32_as_fp16 && leave_overflowing_edges(graph, placements)) continue;
        return (struct partitioning){placements, number_partitions(graph, placements, depths)};
    }
}
