/* Attention for many queries: plans the cuts that tiles.h describes. */
#include "base/error.h"
#include "platform/memory.h"
#include "tiles.h"

enum {
    TILES_PER_TASK = 4,
    MOST_TILE_STRIPS = 16,
    LEAST_TILE_STRIPS = 6,
    MOST_CACHED_BYTES = 1 << 20,
    MOST_TILE_BYTES = 7 << 19, /* of its strips and a block */
    ENOUGH_STRIPS = 32,
    LEAST_SPLIT_KEYS = 512,
    MOST_SPLIT_BYTES = 7 << 19 /* of all their states together */
};

static void cut_strips(struct block_plan *plan) {
    const struct attention_problem *p = plan->problem;
    plan->strips = divide_up(p->choice.blocked_queries, plan->method->strip_queries);
    const size_t all_strips = p->groups * plan->strips;
    ASSUME(all_strips > 0);
    const size_t most_splits =
        smaller(p->keys / LEAST_SPLIT_KEYS, MOST_SPLIT_BYTES / plan->state_bytes / all_strips);
    plan->splits = 1;
    while (all_strips < ENOUGH_STRIPS && 2 * plan->splits <= most_splits) plan->splits *= 2;
}

/* As many as stay in L2. Large heads leave it anyway, but need a few strips to pay for packing a block. */
static size_t most_tile_strips(const struct block_plan *plan) {
    const struct attention_problem *p = plan->problem;
    const size_t column_bytes = strip_rows_bytes(p->head_size), packed_bytes = packed_query_bytes(plan);
    const size_t for_cache = smaller(p->target.tuning->l2_bytes / 2, MOST_CACHED_BYTES) /
                             (or_default(packed_bytes, column_bytes) + plan->state_bytes);
    const size_t room = MOST_TILE_BYTES - plan->method->block_bytes(p->head_size, p->value_size) -
                        (plan->shared_states ? MOST_SPLIT_BYTES / 2 : 0);
    const size_t for_scratch =
        room / (column_bytes + packed_bytes + states_per_strip(plan) * plan->state_bytes);
    return smaller(larger(for_cache, LEAST_TILE_STRIPS), smaller(larger(for_scratch, 1), MOST_TILE_STRIPS));
}

static void cut_tiles(struct block_plan *plan, size_t wanted_tiles) {
    const struct attention_problem *p = plan->problem;
    const size_t for_cache = has_one_block(plan) ? 1 : divide_up(plan->strips, most_tile_strips(plan));
    plan->tiles = larger(for_cache, smaller(divide_up(wanted_tiles, p->groups), plan->strips));
    plan->tile_strips = has_one_block(plan) ? 1 : divide_up(plan->strips, plan->tiles);
}

static halfk_status share_splits(const char *call, struct block_plan *plan, size_t tasks,
                                 const halfk_threadpool *threads) {
    const struct attention_problem *p = plan->problem;
    const size_t bytes = p->groups * plan->strips * plan->splits * plan->state_bytes;
    plan->shared_states = halfk_allocate_aligned(bytes);
    if (!plan->shared_states) return OUT_OF_MEMORY(call, bytes);
    /* Where many keys may be hidden, tiles differ in cost, and it takes more of them to keep tasks busy. */
    const bool is_uneven = (p->causal || p->mask.data) && 4 * p->queries > p->keys;
    cut_tiles(plan, divide_up((is_uneven ? TILES_PER_TASK : 1) * tasks, plan->splits));
    struct job splits = halfk_attention_split_job(plan, tasks),
               merges = halfk_attention_merge_job(plan, tasks);
    halfk_status status = halfk_run_job(call, &splits, threads);
    if (status == HALFK_OK) status = halfk_run_job(call, &merges, threads);
    halfk_free_aligned(plan->shared_states);
    return status;
}

halfk_status halfk_attend_in_blocks(const char *call, const struct attention_problem *p,
                                    const halfk_threadpool *threads) {
    struct block_plan plan = {p, p->choice.method,
                              .state_bytes = sizeof(struct strip_state) + strip_rows_bytes(p->value_size)};
    const size_t query_bytes = p->head_size * size_of(p->q.type) + p->value_size * size_of(p->output.type);
    const size_t key_bytes = p->head_size * size_of(p->k.type) + p->value_size * size_of(p->v.type);
    plan.has_far_operands = (double)p->groups * ((double)p->group_queries * (double)query_bytes +
                                                 (double)p->keys * (double)key_bytes) >
                            (double)p->target.tuning->l2_bytes;
    cut_strips(&plan);
    const size_t tasks = halfk_tasks_for(threads, (double)p->groups * p->choice.cycles);
    /* The shares of a pool without parallel_for are separate calls, which have no memory in common. */
    if (plan.splits > 1 && tasks > 1 && threads->parallel_for && p->groups < TILES_PER_TASK * tasks)
        return share_splits(call, &plan, tasks, threads);
    cut_tiles(&plan, tasks == 1 ? 1 : TILES_PER_TASK * tasks);
    plan.goes_in_order = tasks == 1 && plan.tiles == 1 && plan.splits == 1;
    struct job job = halfk_attention_tile_job(&plan, tasks);
    return halfk_run_job(call, &job, threads);
}
