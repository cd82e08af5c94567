/* One session's execution provider. */
#ifndef PROVIDER_PROVIDER_H
#define PROVIDER_PROVIDER_H

#include "plugin/pool.h"
#include "program/session.h"

struct provider {
    OrtEp ep;
    struct logger logger;
    struct session session;
    struct census census;
    OrtSessionOptions *settings; /* its own copy of the session's */
    bool saves_compiled_model;
    size_t terminate_offset; /* of the flag in a run's options, or SIZE_MAX */
    _Atomic int64_t *timer;  /* the nanoseconds spent in its partitions, or NULL */

    /* What the graphs that it has looked at have shown. */
    bool has_subgraphs;
    struct map tables; /* for each constant that a Gather reads, a bool: whether it may be held in 16 bits */

    struct map places; /* of the initializers in the model's file */
    bool has_read_places, has_loaded;
};

OrtStatus *create_provider(const OrtSessionOptions *session, const OrtLogger *logger, OrtEp **ep);
void release_provider(OrtEp *ep);

/* For halfk-run's report: the providers that this thread makes from now on add to this timer, which must
 * outlive them. */
EXPORT void halfk_provider_set_timer(_Atomic int64_t *timer);

/* ONNX Runtime's calls, in the order that it makes them. */
OrtStatus *claim_nodes(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *support);
OrtStatus *compile_partitions(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused_nodes, size_t count,
                              OrtNodeComputeInfo **infos, OrtNode **context_nodes);
OrtStatus *start_run(OrtEp *ep, const OrtRunOptions *options);
OrtStatus *run_partition(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context);
OrtStatus *end_run(OrtEp *ep, const OrtRunOptions *options, bool synchronizes);

struct compiled_partition {
    OrtNodeComputeInfo info;
    struct provider *provider;
    const struct plan *plan;
};

#endif
