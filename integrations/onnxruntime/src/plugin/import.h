/* Copies ONNX Runtime's graphs into the provider's. Their constants' data lasts only as long as the source.
 */
#ifndef PROVIDER_IMPORT_H
#define PROVIDER_IMPORT_H

#include "base/map.h"
#include "graph/graph.h"
#include "plugin/ort.h"

struct import {
    struct graph *graph;   /* it starts zeroed but for its arena */
    struct arena *scratch; /* for all else here */
    /* If set, it may give a reason to refuse a node, before that is parsed. */
    const char *(*why_unavailable)(void *context, const struct node *node, const OrtNode *source);
    void *context;

    const char *model_path;  /* empty for a model in memory */
    struct map values;       /* by name */
    const OrtNode **sources; /* by a node's id */
};

/* Each constant's identity is its name. The graph has no inputs, and no outputs. */
void import_nodes(struct import *import, const OrtGraph *source);

/* Gives it a whole graph's outputs, or the inputs and outputs of the node that a partition has become. */
void import_outputs(struct import *import, const OrtGraph *source);
void import_interface(struct import *import, const OrtNode *fused);

#endif
