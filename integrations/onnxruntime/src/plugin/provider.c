#include "plugin/provider.h"

#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "fusions/fusions.h"
#include "graph/partition.h"
#include "runtime/run.h"

struct provider {
    OrtEp ep;
    const OrtLogger *logger;
    struct options options;
    struct workspaces workspaces;
    bool has_trimmed;
};

static OrtStatus *out_of_memory(void) { return ort->CreateStatus(ORT_FAIL, "halfk: out of memory"); }

/* ---- Claiming ---- */

struct claim {
    const struct provider *provider;
    const OrtGraph *source;
    OrtEpGraphSupportInfo *support;
    struct graph graph;
};

/* It fuses first, so that no partition's edge cuts through a fusion. */
static void make_claim(void *argument) {
    struct claim *claim = argument;
    import_graph(&claim->graph, claim->source);
    fuse(&claim->graph);
    claim_partitions(&claim->graph, &claim->provider->options, claim->provider->logger, claim->support);
}

static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
    struct claim claim = {.provider = (struct provider *)ep, .source = graph, .support = support};
    OrtStatus *status = guard(make_claim, &claim);
    free_arena(&claim.graph.arena);
    return status;
}

/* ---- Compiling and running ---- */

struct partition {
    OrtNodeComputeInfo info;
    struct provider *provider;
    struct plan plan;
};

/* By now ONNX Runtime has freed the original weights. glibc would keep their pages in the process. */
static void return_freed_memory(struct provider *provider) {
#ifdef __GLIBC__
    if (!provider->has_trimmed) malloc_trim(0);
#endif
    provider->has_trimmed = true;
}

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **state) {
    (void)context;
    return_freed_memory(((struct partition *)info)->provider);
    *state = info;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *info, void *state) { (void)info, (void)state; }

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
    (void)state;
    struct partition *partition = (struct partition *)info;
    return run_plan(&partition->plan, &partition->provider->workspaces, context);
}

static void release_partitions(OrtEp *ep, OrtNodeComputeInfo **infos, size_t count) {
    (void)ep;
    for (size_t i = 0; i < count; i++) {
        if (infos[i]) free_plan(&((struct partition *)infos[i])->plan);
        free(infos[i]);
        infos[i] = NULL;
    }
}

struct compilation {
    struct provider *provider;
    const OrtGraph **graphs;
    const OrtNode **fused_nodes;
    OrtNodeComputeInfo **infos;
    size_t count, started;
};

static void plan_partitions(void *argument) {
    struct compilation *job = argument;
    for (size_t i = 0; i < job->count; i++) {
        struct partition *partition = malloc(sizeof *partition);
        if (!partition) fail("out of memory");
        *partition = (struct partition){.info = {OLDEST_RUNTIME, create_state, compute, release_state},
                                        .provider = job->provider};
        job->infos[job->started++] = &partition->info;
        make_plan(&partition->plan, job->graphs[i], job->fused_nodes[i], &job->provider->options);
        log_partition(&partition->plan.graph, job->provider->logger);
    }
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused_nodes, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **context_nodes) {
    (void)context_nodes;
    struct compilation job = {(struct provider *)ep, graphs, fused_nodes, infos, count, 0};
    OrtStatus *status = guard(plan_partitions, &job);
    if (status) release_partitions(ep, infos, job.started);
    return status;
}

/* ---- The provider ---- */

static const char *get_name(const OrtEp *ep) {
    (void)ep;
    return PROVIDER_NAME;
}

struct configuration {
    OrtKeyValuePairs *entries;
    struct options options;
};

static void configure(void *argument) {
    struct configuration *configuration = argument;
    configuration->options = read_options(configuration->entries);
}

OrtStatus *create_provider(const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **ep) {
    struct configuration configuration = {0};
    OrtStatus *status = ort->GetSessionOptionsConfigEntries(session, &configuration.entries);
    if (status) return status;
    status = guard(configure, &configuration);
    ort->ReleaseKeyValuePairs(configuration.entries);
    if (status) return status;

    struct provider *provider = malloc(sizeof *provider);
    if (!provider) return out_of_memory();
    *provider = (struct provider){
        .ep = {.ort_version_supported = OLDEST_RUNTIME,
               .GetName = get_name,
               .GetCapability = get_capability,
               .Compile = compile,
               .ReleaseNodeComputeInfos = release_partitions},
        .logger = logger,
        .options = configuration.options,
    };
    pthread_mutex_init(&provider->workspaces.lock, NULL);
    *ep = &provider->ep;
    return NULL;
}

void release_provider(OrtEp *ep) {
    free_workspaces(&((struct provider *)ep)->workspaces);
    free(ep);
}
