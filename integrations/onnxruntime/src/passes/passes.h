/* The passes over a graph. Each leaves it tidy, and none knows how an operator runs. */
#ifndef PROVIDER_PASSES_H
#define PROVIDER_PASSES_H

#include "base/options.h"
#include "graph/graph.h"

/* Says each thing in one way. It comes before the other passes that rewrite. */
void simplify(struct graph *graph);

/* The weights that it makes may be beyond fp16's range, so it is for normwise precision. */
void fold_scales(struct graph *graph);

/* Fuses. The results of the graph stay the same, but for rounding. */
void fuse(struct graph *graph);

/* Gives each value of floats its storage. */
void choose_types(struct graph *graph, const struct options *options);

/* These two follow choose_types(). */
void join_projections(struct graph *graph);
void place_parts_in_wholes(struct graph *graph);

/* Whether each table that a Gather reads may be held in 16 bits, by the table's id. */
bool *find_compact_tables(const struct graph *graph);

struct placement {
    const char *why_left; /* NULL: it is taken, */
    size_t partition;     /* by this one */
};

struct partitioning {
    struct placement *placements; /* by a node's id */
    size_t count;
};

/* Chooses the nodes to take from a graph as it was imported, and the sets of them that each run as one. */
struct partitioning partition(const struct graph *graph, const struct options *options);

/* ---- The steps of fuse() ---- */

void mark_kept_values(struct graph *graph);

/* It may rewrite the node to do the work of those before it too. They stay for as long as anything needs
 * them. */
typedef void fusion(struct graph *graph, struct node *node);

fusion fuse_group_norm, fuse_rms_norm, fuse_centering, fuse_gain_and_bias, fuse_attention, fuse_rotary,
    fuse_activation, fuse_epilogue;

#endif
