/* Takes a tile's strips through the blocks of keys. */
#include "tiles.h"

#include "strips.h"

enum { MOST_SURVEYS = 512 };

struct block_scratch {
    struct strip_task task;
    struct strip *strips;
    char *states; /* for each strip, its merged state and then that of its latest split */
    size_t bytes;
};

/* The queries of a group that are streamed. */
static struct range leftovers_of(const struct attention_problem *p) {
    return (struct range){p->choice.blocked_queries, p->group_queries - p->choice.blocked_queries};
}

/* ---- Scratch ---- */

/* Only a mask whose rows are contiguous is worth a survey. */
static size_t survey_count(const struct block_plan *plan) {
    const struct attention_problem *p = plan->problem;
    if (!p->mask.data || p->mask.strides[BY_ELEMENT] != 1 || p->keys <= CELL_KEYS) return 0;
    return smaller(plan->strips * divide_up(p->keys, SURVEYED_KEYS), MOST_SURVEYS);
}

NOINLINE struct block_scratch carve_block_scratch(const struct block_plan *plan, void *memory) {
    const struct attention_problem *p = plan->problem;
    const struct attention_method *method = plan->method;
    struct carver carver = {memory, 0};
    struct block_scratch s = {.task = {p, method, select_kernel(p->target, halfk_attention_strip_choices),
                                       .survey_count = survey_count(plan)}};
    s.strips = carve(&carver, plan->tile_strips * sizeof *s.strips);
    for (size_t i = 0; i < plan->tile_strips; i++) {
        strip_row *columns = carve(&carver, strip_rows_bytes(p->head_size));
        char *packed = carve(&carver, packed_query_bytes(plan));
        if (!memory) continue;
        s.strips[i].columns = columns;
        s.strips[i].packed = packed;
    }
    s.states = carve(&carver, plan->tile_strips * states_per_strip(plan) * plan->state_bytes);
    s.task.block.packed = carve(&carver, method->block_bytes(p->head_size, p->value_size));
    s.task.workspace = carve(&carver, method->workspace_bytes);
    s.task.mask = carve(&carver, p->mask.data ? strip_rows_bytes(method->block_keys) : 0);
    s.task.surveys = carve(&carver, s.task.survey_count * sizeof(struct survey));
    for (size_t i = 0; memory && i < s.task.survey_count; i++) s.task.surveys[i].corner = NULL;
    s.task.streaming = carve(&carver, halfk_stream_scratch_bytes(p, larger(leftovers_of(p).count, 1)));
    s.bytes = carver.used;
    return s;
}

static struct strip_state *state_at(const struct block_plan *plan, char *states, size_t index) {
    return (struct strip_state *)(states + index * plan->state_bytes);
}

/* ---- A tile ---- */

static struct range queries_in(const struct block_plan *plan, size_t strip) {
    size_t first = strip * plan->method->strip_queries;
    return (struct range){
        first, smaller(plan->method->strip_queries, plan->problem->choice.blocked_queries - first)};
}

/* Causality makes the last queries the dearest, so they go first. */
static struct range strips_in(const struct block_plan *plan, size_t tile) {
    return even_part(plan->strips, 1, plan->tiles, plan->tiles - 1 - tile % plan->tiles);
}

NOINLINE struct range begin_tile(const struct block_plan *plan, struct block_scratch *s, size_t tile) {
    struct range strips = strips_in(plan, tile);
    for (size_t i = 0; i < strips.count; i++)
        halfk_begin_strip(&s->task, &s->strips[i], tile / plan->tiles, queries_in(plan, strips.first + i));
    return strips;
}

/* K and V of the block that the task will pack after the one at `first`, if that is known. */
static void expect_next_block(const struct block_plan *plan, size_t group, size_t first, size_t end,
                              struct upcoming *upcoming) {
    const struct attention_problem *p = plan->problem;
    if (!plan->has_far_operands) return;
    first += plan->method->block_keys;
    if (first >= end) {
        if (!plan->goes_in_order || ++group == p->groups) return;
        first = 0;
        end = keys_of_group(p, group);
    }
    const struct range keys = {first, smaller(plan->method->block_keys, end - first)};
    upcoming->rows[upcoming->count++] = key_rows(p, &p->k, group, keys);
    upcoming->rows[upcoming->count++] = key_rows(p, &p->v, group, keys);
}

/* A strip's rows of Q or of the output, as far as they are in one head. A small tensor is in a near cache. */
NOINLINE void expect_strip(const struct block_plan *plan, const struct attention_tensor *tensor, size_t group,
                           struct range queries, struct upcoming *upcoming) {
    const struct attention_problem *p = plan->problem;
    if (!plan->has_far_operands) return;
    const struct query first = query_of(p, group, queries.first);
    upcoming->rows[upcoming->count++] = (struct rows){row_in(tensor, first, 0),
                                                      tensor->reading,
                                                      stride_in_bytes(tensor, BY_ROW),
                                                      smaller(queries.count, p->queries - first.row),
                                                      tensor == &p->q ? p->head_size : p->value_size,
                                                      0};
}

/* Computes each strip's state for one split. A block is packed whole, whichever of its keys the tile sees. */
static void attend_to_split(const struct block_plan *plan, struct block_scratch *s, size_t count,
                            size_t split) {
    const size_t keys = keys_of_group(plan->problem, s->strips[0].group),
                 block_keys = plan->method->block_keys;
    const size_t blocks = divide_up(keys, block_keys);
    size_t most_keys = 0;
    for (size_t i = 0; i < count; i++) {
        s->strips[i].has_state = false;
        most_keys = larger(most_keys, s->strips[i].most_keys);
    }
    const size_t end = smaller(most_keys, blocks * (split + 1) / plan->splits * block_keys);
    for (size_t first = blocks * split / plan->splits * block_keys; first < end; first += block_keys) {
        s->task.block =
            (struct key_block){{first, smaller(block_keys, keys - first)}, .packed = s->task.block.packed};
        for (struct strip *strip = s->strips; strip < s->strips + count; strip++) {
            struct upcoming upcoming;
            upcoming.count = 0;
            if (strip + 1 == s->strips + count) expect_next_block(plan, strip->group, first, end, &upcoming);
            if (first + block_keys >= strip->most_keys)
                expect_strip(plan, &plan->problem->output, strip->group, strip->queries, &upcoming);
            halfk_add_block(&s->task, strip, &upcoming);
        }
    }
    for (size_t i = 0; i < count && plan->splits > 1; i++) halfk_complete_state(&s->task, &s->strips[i]);
}

static void compute_tile(const struct block_plan *plan, struct block_scratch *s, size_t tile) {
    const struct attention_problem *p = plan->problem;
    const struct range strips = begin_tile(plan, s, tile);
    const size_t states = states_per_strip(plan);
    for (size_t split = 0; split < plan->splits; split++) {
        for (size_t i = 0; i < strips.count; i++)
            s->strips[i].state = state_at(plan, s->states, i * states + (split > 0));
        attend_to_split(plan, s, strips.count, split);
        for (size_t i = 0; split > 0 && i < strips.count; i++)
            s->task.kernels->merge(state_at(plan, s->states, i * states), s->strips[i].state,
                                   s->strips[i].queries.count, p->value_size);
    }
    for (size_t i = 0; i < strips.count; i++) {
        s->strips[i].state = state_at(plan, s->states, i * states);
        halfk_write_strip(&s->task, &s->strips[i]);
    }
}

/* With only one block, each strip can be finished while it is in L1, and the next can take its memory. */
static void compute_short_tile(const struct block_plan *plan, struct block_scratch *s, size_t tile) {
    const struct attention_problem *p = plan->problem;
    const struct range strips = strips_in(plan, tile);
    const size_t group = tile / plan->tiles, keys = keys_of_group(p, group);
    struct strip *strip = s->strips;
    strip->state = state_at(plan, s->states, 0);
    s->task.block = (struct key_block){{0, keys}, .packed = s->task.block.packed};
    for (size_t i = 0; i < strips.count; i++) {
        halfk_begin_strip(&s->task, strip, group, queries_in(plan, strips.first + i));
        struct upcoming upcoming;
        upcoming.count = 0;
        expect_strip(plan, &p->output, group, strip->queries, &upcoming);
        if (i + 1 < strips.count) {
            expect_strip(plan, &p->q, group, queries_in(plan, strips.first + i + 1), &upcoming);
        } else if (plan->goes_in_order && group + 1 < p->groups) {
            expect_strip(plan, &p->q, group + 1, queries_in(plan, 0), &upcoming);
            expect_next_block(plan, group, 0, keys, &upcoming);
        }
        halfk_add_block(&s->task, strip, &upcoming);
        halfk_write_strip(&s->task, strip);
    }
}

static void compute_tiles(const void *context, struct claims *claims, void *scratch) {
    const struct block_plan *plan = context;
    struct block_scratch s = carve_block_scratch(plan, scratch);
    for (size_t tile; claim_tile(claims, &tile);) {
        if (has_one_block(plan))
            compute_short_tile(plan, &s, tile);
        else
            compute_tile(plan, &s, tile);
        if (leftovers_of(plan->problem).count > 0 && tile % plan->tiles == 0)
            halfk_stream_queries(plan->problem, tile / plan->tiles, leftovers_of(plan->problem),
                                 s.task.streaming);
    }
}

struct job halfk_attention_tile_job(const struct block_plan *plan, size_t tasks) {
    return (struct job){plan->problem->groups * plan->tiles, tasks, carve_block_scratch(plan, NULL).bytes,
                        compute_tiles, plan};
}

/* ---- Tasks that share a tile's splits, and then merge them ---- */

static size_t leftover_tiles(const struct attention_problem *p) {
    return leftovers_of(p).count > 0 ? p->groups : 0;
}

static void compute_shared_splits(const void *context, struct claims *claims, void *scratch) {
    const struct block_plan *plan = context;
    struct block_scratch s = carve_block_scratch(plan, scratch);
    for (size_t claimed; claim_tile(claims, &claimed);) {
        if (claimed < leftover_tiles(plan->problem)) {
            halfk_stream_queries(plan->problem, claimed, leftovers_of(plan->problem), s.task.streaming);
            continue;
        }
        claimed -= leftover_tiles(plan->problem);
        const size_t split = claimed % plan->splits;
        const struct range strips = begin_tile(plan, &s, claimed / plan->splits);
        const size_t first = s.strips[0].group * plan->strips + strips.first;
        for (size_t i = 0; i < strips.count; i++)
            s.strips[i].state = state_at(plan, plan->shared_states, (first + i) * plan->splits + split);
        attend_to_split(plan, &s, strips.count, split);
    }
}

static void merge_shared_splits(const void *context, struct claims *claims, void *scratch) {
    const struct block_plan *plan = context;
    const struct block_scratch s = carve_block_scratch(plan, scratch);
    for (size_t strip; claim_tile(claims, &strip);) {
        const struct range queries = queries_in(plan, strip % plan->strips);
        struct strip_state *state = state_at(plan, plan->shared_states, strip * plan->splits);
        for (size_t split = 1; split < plan->splits; split++)
            s.task.kernels->merge(state, state_at(plan, (char *)state, split), queries.count,
                                  plan->problem->value_size);
        halfk_write_strip(&s.task,
                          &(struct strip){strip / plan->strips, queries, .state = state, .has_state = true});
    }
}

struct job halfk_attention_split_job(const struct block_plan *plan, size_t tasks) {
    size_t tiles = leftover_tiles(plan->problem) + plan->problem->groups * plan->tiles * plan->splits;
    return (struct job){tiles, tasks, carve_block_scratch(plan, NULL).bytes, compute_shared_splits, plan};
}

struct job halfk_attention_merge_job(const struct block_plan *plan, size_t tasks) {
    return (struct job){plan->problem->groups * plan->strips, tasks, carve_block_scratch(plan, NULL).bytes,
                        merge_shared_splits, plan};
}
