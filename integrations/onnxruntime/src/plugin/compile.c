/* Makes plans of the partitions that ONNX Runtime has granted. */
#include <inttypes.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "import/model_file.h"
#include "plugin/import.h"
#include "plugin/provider.h"
#include "program/plan.h"

struct compilation {
    struct provider *provider;
    const OrtGraph **sources;
    const OrtNode **fused_nodes;
    OrtNodeComputeInfo **infos;
    size_t count;
    struct arena scratch;
    struct map identities; /* by name: all the partitions are of one graph */
};

/* Two subgraphs may give one name to different tensors, or two names to the same. */
static const char *identity_by_content(struct compilation *c, const struct constant *constant) {
    struct entry *entry = entry_for(&c->identities, &c->scratch, constant->identity);
    if (entry->item) return entry->item;
    const struct tensor *t = &constant->tensor;
    struct digest data = digest_of(t->data, bytes_of(t)),
                  shape = digest_of(t->shape.dims, t->shape.rank * sizeof(size_t));
    for (size_t i = 0; i < LENGTH(data.words); i++) data.words[i] += (2 * i + 3) * shape.words[i];
    return entry->item =
               format_string(&c->provider->session.arena, "%d %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64,
                             t->type, data.words[0], data.words[1], data.words[2], data.words[3]);
}

static void import_partition(struct compilation *c, size_t index, struct graph *graph) {
    struct provider *provider = c->provider;
    struct import import = {graph, .scratch = &c->scratch};
    graph->arena = &provider->session.arena;
    import_nodes(&import, c->sources[index]);
    import_interface(&import, c->fused_nodes[index]);
    if (!provider->has_read_places)
        provider->places =
            find_initializers(graph->arena, format_string(graph->arena, "%s", import.model_path));
    provider->has_read_places = true;
    for (size_t i = 0; i < import.values.capacity; i++) {
        const struct value *value = import.values.entries[i].item;
        if (!weights_of(value)) continue;
        struct constant *constant = value->constant ? value->constant : value->initial;
        if (value->constant && !constant->place) constant->place = find_item(&provider->places, value->name);
        const bool *is_compact = find_item(&provider->tables, value->name);
        constant->is_compact = is_compact && *is_compact;
        if (provider->has_subgraphs) constant->identity = identity_by_content(c, constant);
    }
}

/* By now ONNX Runtime has freed the original weights. glibc would keep their pages in the process. */
static void finish_loading(void *argument) {
    struct session *session = argument;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    pack_postponed_weights(&session->weights, session->options.threads);
}

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **state) {
    (void)context;
    struct provider *provider = ((struct compiled_partition *)info)->provider;
    *state = info;
    if (provider->has_loaded) return NULL;
    provider->has_loaded = true;
    return status_of(guard(finish_loading, &provider->session));
}

static void release_state(OrtNodeComputeInfo *info, void *state) { (void)info, (void)state; }

static void compile(void *argument) {
    struct compilation *c = argument;
    struct session *session = &c->provider->session;
    struct graph *graphs = NEW(&session->arena, struct graph, c->count);
    for (size_t i = 0; i < c->count; i++) import_partition(c, i, &graphs[i]);
    const struct plan *plans = make_plans(session, graphs, c->count);
    struct compiled_partition *partitions = NEW(&session->arena, struct compiled_partition, c->count);
    for (size_t i = 0; i < c->count; i++) {
        partitions[i] = (struct compiled_partition){
            {OLDEST_RUNTIME, create_state, run_partition, release_state}, c->provider, &plans[i]};
        c->infos[i] = &partitions[i].info;
        log_plan(&plans[i], &c->provider->logger);
    }
}

OrtStatus *compile_partitions(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused_nodes, size_t count,
                              OrtNodeComputeInfo **infos, OrtNode **context_nodes) {
    (void)context_nodes;
    struct compilation c = {(struct provider *)ep, graphs, fused_nodes, infos, .count = count};
    OrtStatus *status = status_of(guard(compile, &c));
    free_arena(&c.scratch);
    return status;
}
