/* How the blocked methods' work is cut, and the jobs that compute it.
 *
 * A tile is as many of a group's strips as fit in L2, which share each block of K and V once it is packed. If
 * the strips are too few to occupy many threads, the keys are cut into splits, whose states are merged in
 * order. Strips, blocks and splits follow from the shape alone, so the bits do not depend on the tiles. */
#ifndef HALFK_ATTENTION_TILES_H
#define HALFK_ATTENTION_TILES_H

#include "attention.h"
#include "runtime/scheduler.h"

struct block_plan {
    const struct attention_problem *problem;
    const struct attention_method *method;
    size_t strips, splits, tiles; /* of a group */
    size_t tile_strips, state_bytes;
    bool has_far_operands; /* they do not fit in L2, so they are worth prefetching */
    bool goes_in_order;    /* one task takes each group whole, in turn */
    char *shared_states;   /* only where tasks share the splits: [group][strip][split] */
};

INLINE bool has_one_block(const struct block_plan *plan) {
    return plan->problem->keys <= plan->method->block_keys;
}

INLINE size_t packed_query_bytes(const struct block_plan *plan) {
    return plan->method->query_bytes ? plan->method->query_bytes(plan->problem->head_size) : 0;
}

INLINE size_t states_per_strip(const struct block_plan *plan) {
    return plan->shared_states ? 0 : smaller(plan->splits, 2);
}

/* Without shared states, one job does it all. */
struct job halfk_attention_tile_job(const struct block_plan *plan, size_t tasks);

/* With them, the first job computes each tile's splits, and the second merges each strip's. */
struct job halfk_attention_split_job(const struct block_plan *plan, size_t tasks);
struct job halfk_attention_merge_job(const struct block_plan *plan, size_t tasks);

#endif
