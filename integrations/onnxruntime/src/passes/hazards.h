/* The nodes that halfk could run, but must leave if the answer is to be the stock provider's. */
#ifndef PROVIDER_HAZARDS_H
#define PROVIDER_HAZARDS_H

#include "passes/passes.h"

void leave_quantised_parts(const struct graph *graph, struct placement *placements);
void leave_magnified_products(const struct graph *graph, struct placement *placements);
/* Given the partitions so far. Returns whether it left any more. */
bool leave_overflowing_edges(const struct graph *graph, struct placement *placements);

/* Returns whether the node was taken until now. */
static inline bool leave(struct placement *placement, const char *reason) {
    bool was_taken = !placement->why_left;
    if (was_taken) placement->why_left = reason;
    return was_taken;
}

#endif
