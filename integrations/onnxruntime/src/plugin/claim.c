/* Tells ONNX Runtime which of a graph's nodes the provider takes. */
#include <string.h>

#include "passes/passes.h"
#include "plugin/import.h"
#include "plugin/provider.h"

static const char ASSIGNED[] = "a provider has it already";

struct claim {
    struct provider *provider;
    const OrtGraph *source;
    OrtEpGraphSupportInfo *support;
    struct arena arena;
    struct graph graph;
    struct import import;
    const char *why_all_are_left; /* or NULL */

    struct map replaced; /* a bool for each constant's name */
    OrtMemoryInfo *memory;
    OrtValue *probe;
    OrtSessionOptions *settings;
};

/* ---- What only ONNX Runtime knows ---- */

static void prepare_probe(struct claim *claim) {
    static float number;
    check_ort(ort->CloneSessionOptions(claim->provider->settings, &claim->settings));
    check_ort(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &claim->memory));
    check_ort(ort->CreateTensorWithDataAsOrtValue(claim->memory, &number, sizeof number, NULL, 0,
                                                  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &claim->probe));
}

/* A tensor given to AddInitializer replaces the model's only after the provider has compiled it. No call
 * lists such tensors, but a name cannot be added twice. */
static bool is_replaced(struct claim *claim, const char *name) {
    struct entry *entry = entry_for(&claim->replaced, &claim->arena, name);
    if (!entry->item)
        entry->item = duplicate(&claim->arena,
                                &(bool){!succeeds(ort->AddInitializer(claim->settings, name, claim->probe))},
                                sizeof(bool));
    return *(bool *)entry->item;
}

/* ONNX Runtime turns SequenceMap into a Loop only after it has offered the body, and a partition in there
 * breaks that. It then offers the body again. */
static void look_around(struct claim *claim) {
    if (claim->provider->saves_compiled_model)
        claim->why_all_are_left = "ep.context_enable is on, and halfk cannot save what it compiles";
    for (const OrtGraph *graph = claim->source; graph;) {
        const OrtNode *parent;
        const char *type;
        check_ort(ort->Graph_GetParentNode(graph, &parent));
        if (!parent) break;
        claim->provider->has_subgraphs = true;
        check_ort(ort->Node_GetOperatorType(parent, &type));
        if (strcmp(type, "SequenceMap") == 0) claim->why_all_are_left = "it is in the body of a SequenceMap";
        if (!succeeds(ort->Node_GetGraph(parent, &graph))) break;
    }
}

static const char *why_unavailable(void *context, const struct node *node, const OrtNode *source) {
    struct claim *claim = context;
    const char *owner;
    check_ort(ort->Node_GetEpName(source, &owner));
    if (owner && *owner) return ASSIGNED;
    if (claim->why_all_are_left) return claim->why_all_are_left;
    for (size_t i = 0; i < node->input_count; i++)
        if (weights_of(node->inputs[i]) && is_replaced(claim, node->inputs[i]->name))
            return "the session's options replace one of its weights";
    return NULL;
}

/* ---- Claiming ---- */

static void claim_partitions(struct claim *claim, struct partitioning partitioning) {
    size_t *ends = NEW(&claim->arena, size_t, partitioning.count + 1);
    const OrtNode **members = NEW(&claim->arena, const OrtNode *, claim->graph.node_count);
    FOR_EACH_NODE (node, &claim->graph)
        if (!partitioning.placements[node->id].why_left)
            ends[partitioning.placements[node->id].partition + 1]++;
    for (size_t i = 1; i < partitioning.count; i++)
        ends[i] += ends[i - 1]; /* each starts where the last ends */
    FOR_EACH_NODE (node, &claim->graph)
        if (!partitioning.placements[node->id].why_left)
            members[ends[partitioning.placements[node->id].partition]++] = claim->import.sources[node->id];
    OrtNodeFusionOptions options = {.ort_version_supported = OLDEST_RUNTIME,
                                    .drop_constant_initializers = true};
    for (size_t i = 0, start = 0; i < partitioning.count; start = ends[i++])
        check_ort(ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claim->support, members + start,
                                                                     ends[i] - start, &options));
}

static void log_left_nodes(const struct claim *claim, const struct placement *placements) {
    const struct logger *logger = &claim->provider->logger;
    log_line(logger, LOG_INFO, "halfk looked at graph \"%.200s\"", claim->graph.name);
    FOR_EACH_NODE (node, &claim->graph) {
        const char *reason = placements[node->id].why_left;
        if (reason && reason != ASSIGNED)
            log_line(logger, LOG_INFO, "halfk left %.100s \"%.200s\": %s", node->label, node->name, reason);
    }
}

/* That depends on readers in every partition, so it is settled here, on the whole graph. */
static void note_compact_tables(struct claim *claim) {
    struct provider *provider = claim->provider;
    simplify(&claim->graph);
    fuse(&claim->graph);
    const bool *is_compact = find_compact_tables(&claim->graph);
    FOR_EACH_NODE (node, &claim->graph) {
        if (node->op != OP_GATHER || !is_constant(node->inputs[0]) || node->inputs[0]->rank != 2) continue;
        struct entry *entry = entry_for(&provider->tables, &provider->session.arena, node->inputs[0]->name);
        if (!entry->item) entry->item = duplicate(&provider->session.arena, &(bool){true}, sizeof(bool));
        *(bool *)entry->item &= is_compact[node->inputs[0]->id];
    }
}

static void make_claim(void *argument) {
    struct claim *claim = argument;
    prepare_probe(claim);
    look_around(claim);
    import_nodes(&claim->import, claim->source);
    import_outputs(&claim->import, claim->source);
    FOR_EACH_NODE (node, &claim->graph) claim->provider->has_subgraphs |= node->has_subgraphs;

    struct partitioning partitioning = partition(&claim->graph, &claim->provider->session.options);
    claim_partitions(claim, partitioning);
    log_left_nodes(claim, partitioning.placements);
    if (partitioning.count) note_compact_tables(claim);
}

OrtStatus *claim_nodes(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
    struct claim claim = {(struct provider *)ep, graph, support, .graph.arena = &claim.arena,
                          .import = {&claim.graph, &claim.arena, why_unavailable, .context = &claim}};
    OrtStatus *status = status_of(guard(make_claim, &claim));
    ort->ReleaseSessionOptions(claim.settings);
    ort->ReleaseValue(claim.probe);
    ort->ReleaseMemoryInfo(claim.memory);
    free_arena(&claim.arena);
    return status;
}
