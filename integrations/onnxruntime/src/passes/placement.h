/* The parts of partition(). Until its end, a placement's partition is its depth, which left nodes have too.
 */
#ifndef PROVIDER_PLACEMENT_H
#define PROVIDER_PLACEMENT_H

#include "passes/passes.h"

/* ---- Nodes that halfk could run, but must leave if the answer is to be the stock provider's ---- */

void leave_quantised_parts(const struct graph *graph, struct placement *placements);
void leave_magnified_products(const struct graph *graph, struct placement *placements);
/* Returns whether it left any more. */
bool leave_overflowing_edges(const struct graph *graph, struct placement *placements);

/* ---- Nodes that it would run more slowly ---- */

void leave_slow_nodes(const struct graph *graph, struct placement *placements, const struct options *options);
/* Returns whether it left any more. */
bool leave_unpaid(const struct graph *graph, struct placement *placements, size_t depths,
                  const struct options *options);

/* ---- What they share ---- */

/* Returns whether the node was taken until now. */
static inline bool leave(struct placement *placement, const char *reason) {
    bool was_taken = !placement->why_left;
    if (was_taken) placement->why_left = reason;
    return was_taken;
}

/* Sets of nodes. Each id links to another in its set, and the one that stands for the set links to itself. */
static inline size_t representative(size_t *links, size_t id) {
    while (links[id] != id) id = links[id] = links[links[id]];
    return id;
}

static inline void join_sets(size_t *links, const struct node *a, const struct node *b) {
    size_t joined = representative(links, b->id);
    links[representative(links, a->id)] = joined;
}

#endif
