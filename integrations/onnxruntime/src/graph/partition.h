/* Decides which steps the provider takes, and cuts them into partitions that ONNX Runtime can run whole. */
#ifndef PROVIDER_PARTITION_H
#define PROVIDER_PARTITION_H

#include "graph/graph.h"
#include "support/options.h"

/* Tells `support` of the partitions of a fused graph, and logs why the other steps are left. */
void claim_partitions(struct graph *graph, const struct options *options, const OrtLogger *logger,
                      OrtEpGraphSupportInfo *support);

/* Logs the steps of a graph that is one partition. */
void log_partition(const struct graph *graph, const OrtLogger *logger);

#endif
