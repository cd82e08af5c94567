#include "graph/partition.h"

#include "operators/operators.h"

struct placement {
    const char *why_left; /* NULL: taken */
    /* The most changes of provider on a path from the step to the graph's end. Taken steps have even depths.
     * No path leaves a depth and comes back to it, so each even depth is a valid partition. */
    size_t depth;
};

/* Whether it is the kind of step that the provider exists for. */
static bool is_fp16_work(const struct node *step, const struct options *options) {
    enum type type = step->outputs[0]->type;
    if (type != TYPE_F32) return type == TYPE_F16;
    return options->fp32_as_fp16 || (is(step, "Cast") && step->inputs[0]->type == TYPE_F16);
}

/* Arithmetic on shapes and scales is taken so that it does not cut a model into many partitions. */
static bool is_bookkeeping(const struct node *step) {
    int rank = step->outputs[0]->rank;
    return step->op->any_type && (rank == 0 || rank == 1 || is(step, "Shape"));
}

static const char ASSIGNED[] = "a provider has it already";

static bool is_assigned(const struct graph *graph, const struct node *step) {
    const char *provider;
    check_ort(ort->Node_GetEpName(graph->sources[step->position], &provider));
    for (size_t i = 0; i < step->part_count; i++)
        if (is_assigned(graph, step->parts[i])) return true;
    return provider && *provider;
}

static const char *why_left(const struct graph *graph, const struct node *step,
                            const struct options *options) {
    if (is_assigned(graph, step)) return ASSIGNED;
    if (!step->op) return step->refusal;
    if (is_fp16_work(step, options) || is_bookkeeping(step)) return NULL;
    if (step->outputs[0]->type == TYPE_F32) return "it is fp32, and fp32_as_fp16 is off";
    return "it works on integers or booleans";
}

static struct placement place(const struct graph *graph, const struct node *step,
                              const struct placement *later, const struct options *options) {
    struct placement placement = {.why_left = why_left(graph, step, options)};
    for (size_t i = 0; i < step->output_count; i++) {
        if (!step->outputs[i]) continue;
        for (const struct reader *reader = step->outputs[i]->readers; reader; reader = reader->next) {
            size_t depth = later[step_of(reader->node)->position].depth;
            if (depth > placement.depth) placement.depth = depth;
        }
    }
    bool is_odd = placement.depth % 2, is_left = placement.why_left;
    placement.depth += is_odd != is_left;
    return placement;
}

/* If the depth holds only bookkeeping, its steps are left after all. */
static void claim_depth(const struct graph *graph, struct placement *placements, size_t depth,
                        const struct options *options, const OrtNode **members,
                        OrtEpGraphSupportInfo *support) {
    size_t count = 0;
    bool has_work = false;
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *step = step_of(&graph->nodes[i]);
        if (placements[step->position].depth != depth) continue;
        members[count++] = graph->sources[i];
        has_work |= is_fp16_work(step, options);
    }
    if (has_work) {
        OrtNodeFusionOptions fusion = {.ort_version_supported = OLDEST_RUNTIME,
                                       .drop_constant_initializers = true};
        check_ort(ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, members, count, &fusion));
        return;
    }
    for (size_t i = 0; i < graph->node_count; i++)
        if (placements[i].depth == depth) placements[i].why_left = "it has no fp16 work beside it";
}

static void log_step(const OrtLogger *logger, const struct node *step, const char *reason) {
    struct label label = label_of(step);
    if (reason)
        log_line(logger, ORT_LOGGING_LEVEL_INFO, "halfk left %s \"%.200s\": %s", label.text, step->name,
                 reason);
    else
        log_line(logger, ORT_LOGGING_LEVEL_INFO, "halfk took %s \"%.200s\"", label.text, step->name);
}

void claim_partitions(struct graph *graph, const struct options *options, const OrtLogger *logger,
                      OrtEpGraphSupportInfo *support) {
    struct placement *placements = NEW(&graph->arena, struct placement, graph->node_count);
    size_t deepest = 0;
    for (size_t i = graph->node_count; i-- > 0;) {
        if (step_at(graph, i)) placements[i] = place(graph, step_at(graph, i), placements, options);
        if (placements[i].depth > deepest) deepest = placements[i].depth;
    }
    const OrtNode **members = NEW(&graph->arena, const OrtNode *, graph->node_count);
    for (size_t depth = 0; depth <= deepest; depth += 2)
        claim_depth(graph, placements, depth, options, members, support);

    log_line(logger, ORT_LOGGING_LEVEL_INFO, "halfk looked at graph \"%.200s\"", graph->name);
    for (size_t i = 0; i < graph->node_count; i++) {
        const char *reason = placements[i].why_left;
        if (step_at(graph, i) && reason && reason != ASSIGNED) log_step(logger, step_at(graph, i), reason);
    }
}

void log_partition(const struct graph *graph, const OrtLogger *logger) {
    log_line(logger, ORT_LOGGING_LEVEL_INFO, "halfk made a partition, for its %s kernels", halfk_isa());
    for (size_t i = 0; i < graph->node_count; i++)
        if (step_at(graph, i)) log_step(logger, step_at(graph, i), NULL);
}
