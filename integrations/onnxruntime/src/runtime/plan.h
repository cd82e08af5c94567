/* A partition, made ready to run: fused, with its weights packed and its values' lifetimes known. */
#ifndef PROVIDER_PLAN_H
#define PROVIDER_PLAN_H

#include "graph/graph.h"
#include "support/options.h"

struct step {
    const struct node *node;
    struct expiry *expiries; /* the values that no later step needs */
};

struct expiry {
    size_t value;
    struct expiry *next;
};

/* Runs do not change it, so threads may share it. */
struct plan {
    struct graph graph;
    struct options options;
    struct value_list inputs, outputs; /* in the order of ONNX Runtime's fused node */
    struct step *steps;
    size_t step_count;
};

/* `plan` starts zeroed, and must be freed even if this fails. It keeps no pointer into ONNX Runtime. */
void make_plan(struct plan *plan, const OrtGraph *source, const OrtNode *fused,
               const struct options *options);
void free_plan(struct plan *plan);

#endif
