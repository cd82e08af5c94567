/* Attention for a few queries. A unit is some of a group's queries. If the units are too few to occupy many
 * threads, their keys are cut into splits, whose states are merged in order. The cuts follow from the shape
 * alone, so the bits are the same whether one task computes all of a unit's splits or several share them. */
#include "attention.h"
#include "base/error.h"
#include "platform/memory.h"
#include "runtime/scheduler.h"

#include <math.h>
#include <string.h>

enum {
    ENOUGH_TILES = 64,
    LEAST_SPLIT_KEYS = 4 * STREAM_KEYS,
    MOST_SPLIT_BYTES = 1 << 20 /* of all their states together */
};

struct unit {
    size_t group;
    struct range queries;
};

struct stream_scratch {
    float *queries, *products, *weights, *mask;
    struct stream_state *states, *split_states;
    size_t bytes;
};

NOINLINE struct stream_scratch carve_stream_scratch(const struct attention_problem *p, size_t queries,
                                                    void *memory) {
    struct carver carver = {memory, 0};
    struct stream_scratch s;
    s.queries = carve(&carver, (queries + 1) * padded_size(p->head_size) * sizeof(float));
    s.products = carve(&carver, queries * STREAM_KEYS * sizeof(float));
    s.weights = carve(&carver, queries * STREAM_KEYS * sizeof(float));
    s.mask = carve(&carver, STREAM_KEYS * sizeof(float));
    s.states = carve(&carver, queries * stream_state_bytes(p->value_size));
    s.split_states = carve(&carver, queries * stream_state_bytes(p->value_size));
    s.bytes = carver.used;
    return s;
}

/* For one query, leaves out the values of the keys that are hidden. */
static void add_seen_values(const struct attention_stream_kernels *kernels, const struct stream_scratch *s,
                            struct rows v, struct stream_state *state) {
    for (size_t first = 0, end = 0; first < v.count; first = ++end) {
        while (end < v.count && s->products[end] != -INFINITY) end++;
        struct rows seen = {row_at(&v, first), v.reading, v.stride, end - first, v.size, 0};
        if (seen.count > 0) kernels->add_values(s->weights + first, 1, &seen, state);
    }
}

/* A block of K or V is read a slice at a time. Each slice stays in L1 for all the queries, and prefetches the
 * next, which may be of the other tensor. Even a short cache is then one unbroken stream. */
static size_t slice_keys(const struct rows *rows, size_t queries) {
    enum { LEAST_SLICE_KEYS = 16 };
    /* With much arithmetic for each byte, fewer calls matter more than room in L1. */
    const size_t most_bytes = queries > 2 && rows->reading == AS_HALVES ? 16 << 10 : 12 << 10;
    size_t keys = STREAM_KEYS;
    if (!has_no_gaps(rows)) return keys;
    while (keys > LEAST_SLICE_KEYS && keys * (size_t)rows->stride > most_bytes) keys /= 2;
    return keys;
}

/* `next` is what will be read after these rows, or NULL for the rows that follow them. */
INLINE struct rows slice_of(struct rows rows, size_t first, size_t keys, const char *next) {
    const bool is_last = first + keys >= rows.count;
    rows.data = row_at(&rows, first);
    rows.count = smaller(keys, rows.count - first);
    rows.bytes_ahead = is_last && next ? (uintptr_t)next - (uintptr_t)rows.data : (size_t)rows.stride * keys;
    return rows;
}

/* Computes the states of a unit's queries over a range of keys. */
NOINLINE void stream(const struct attention_problem *p, struct unit unit, struct range keys, bool carefully,
                     const struct stream_scratch *s, struct stream_state *states) {
    const struct attention_stream_kernels *kernels = stream_kernels(p);
    struct query queries[MOST_STREAMED_QUERIES];
    size_t count = unit.queries.count, most_visible = 0, fewest_visible = SIZE_MAX;
    ASSUME(states);
    memset(states, 0, count * stream_state_bytes(p->value_size));
    for (size_t i = 0; i < count; i++) {
        queries[i] = query_of(p, unit.group, unit.queries.first + i);
        most_visible = larger(most_visible, visible_keys(p, queries[i]));
        fewest_visible = smaller(fewest_visible, visible_keys(p, queries[i]));
        stream_state_at(states, i, p->value_size)->maximum = -INFINITY;
    }
    size_t end = smaller(most_visible, keys.first + keys.count);
    if (end <= keys.first) return;
    for (size_t i = 0; i < count; i++)
        kernels->pack_query(row_in(&p->q, queries[i], 0), p->q.reading, p->head_size, i, count, s->queries);

    struct rows k = key_rows(p, &p->k, unit.group, keys), v = key_rows(p, &p->v, unit.group, keys);
    const size_t k_slice = slice_keys(&k, count), v_slice = slice_keys(&v, count);
    const bool has_plain_scoring = !p->mask.data && p->scoring.scale > 0 && p->scoring.softcap == 0;
    const bool are_alike = k.stride == v.stride && k.size == v.size && k.reading == v.reading;
    for (size_t first = keys.first; first < end; first += STREAM_KEYS) {
        const size_t block = k.count = v.count = smaller(STREAM_KEYS, end - first);
        for (size_t key = 0; key < block; key += k_slice) {
            struct rows slice = slice_of(k, key, k_slice, are_alike ? v.data : NULL);
            kernels->multiply_keys(s->queries, count, &slice, s->products + key);
        }
        const bool are_plain = has_plain_scoring && first + block <= fewest_visible;
        for (size_t i = 0; i < count && !are_plain; i++) {
            size_t visible = smaller(larger(visible_keys(p, queries[i]), first) - first, block);
            if (p->mask.data)
                kernels->widen(row_in(&p->mask, queries[i], first), p->mask.reading,
                               stride_in_bytes(&p->mask, BY_ELEMENT), block, s->mask);
            kernels->score(p->scoring, p->mask.data ? s->mask : NULL, visible, block,
                           s->products + i * STREAM_KEYS);
        }
        kernels->weigh(are_plain ? p->scoring.scale : 1, count, block, s->products, s->weights, states,
                       p->value_size);
        k.data = first + block < most_visible ? row_at(&k, block)
                                              : key_row(p, &p->k, smaller(unit.group + 1, p->groups - 1), 0);
        if (carefully) add_seen_values(kernels, s, v, states);
        for (size_t key = 0; key < block && !carefully; key += v_slice) {
            struct rows slice = slice_of(v, key, v_slice, are_alike ? k.data : NULL);
            kernels->add_values(s->weights + key, count, &slice, states);
        }
        if (first + block < end) v.data = row_at(&v, block);
    }
}

size_t halfk_stream_scratch_bytes(const struct attention_problem *p, size_t queries) {
    return carve_stream_scratch(p, queries, NULL).bytes;
}

void halfk_attend_carefully(const struct attention_problem *p, size_t group, size_t number, void *scratch) {
    struct stream_scratch s = carve_stream_scratch(p, 1, scratch);
    stream(p, (struct unit){group, {number, 1}}, (struct range){0, p->keys}, true, &s, s.states);
    stream_kernels(p)->divide(s.states, p->value_size, p->output.type,
                              row_in(&p->output, query_of(p, group, number), 0));
}

NOINLINE void write_unit(const struct attention_problem *p, struct unit unit, struct stream_state *states,
                         void *scratch) {
    bool is_finite[MOST_STREAMED_QUERIES];
    for (size_t i = 0; i < unit.queries.count; i++)
        is_finite[i] = stream_kernels(p)->divide(
            stream_state_at(states, i, p->value_size), p->value_size, p->output.type,
            row_in(&p->output, query_of(p, unit.group, unit.queries.first + i), 0));
    for (size_t i = 0; i < unit.queries.count; i++)
        if (!is_finite[i]) halfk_attend_carefully(p, unit.group, unit.queries.first + i, scratch);
}

void halfk_stream_queries(const struct attention_problem *p, size_t group, struct range queries,
                          void *scratch) {
    struct stream_scratch s = carve_stream_scratch(p, queries.count, scratch);
    stream(p, (struct unit){group, queries}, (struct range){0, p->keys}, false, &s, s.states);
    write_unit(p, (struct unit){group, queries}, s.states, scratch);
}

struct stream_plan {
    const struct attention_problem *problem;
    size_t units_per_group, unit_queries, splits;
    size_t unit_bytes; /* of one split's states */
    /* Only where tasks share a unit: each split's states, and how many of each unit's splits are done. */
    char *shared_states;
    atomic_size_t *splits_done;
};

static struct unit unit_at(const struct stream_plan *plan, size_t index) {
    return (struct unit){
        index / plan->units_per_group,
        even_part(plan->problem->group_queries, 1, plan->units_per_group, index % plan->units_per_group)};
}

static void stream_split(const struct stream_plan *plan, struct unit unit, size_t split,
                         const struct stream_scratch *s, struct stream_state *states) {
    const struct attention_problem *p = plan->problem;
    size_t length = round_up_to_power(divide_up(keys_of_group(p, unit.group), plan->splits), STREAM_KEYS);
    stream(p, unit, (struct range){split * length, length}, false, s, states);
}

static void merge_split(const struct attention_problem *p, struct unit unit, struct stream_state *states,
                        struct stream_state *split_states) {
    for (size_t i = 0; i < unit.queries.count; i++)
        stream_kernels(p)->merge(stream_state_at(states, i, p->value_size),
                                 stream_state_at(split_states, i, p->value_size), p->value_size);
}

static void stream_units(const void *context, struct claims *claims, void *scratch) {
    const struct stream_plan *plan = context;
    struct stream_scratch s = carve_stream_scratch(plan->problem, plan->unit_queries, scratch);
    for (size_t tile; claim_tile(claims, &tile);) {
        struct unit unit = unit_at(plan, tile);
        stream_split(plan, unit, 0, &s, s.states);
        for (size_t split = 1; split < plan->splits; split++) {
            stream_split(plan, unit, split, &s, s.split_states);
            merge_split(plan->problem, unit, s.states, s.split_states);
        }
        write_unit(plan->problem, unit, s.states, scratch);
    }
}

static struct stream_state *shared_states_of(const struct stream_plan *plan, size_t unit, size_t split) {
    return (struct stream_state *)(plan->shared_states + (unit * plan->splits + split) * plan->unit_bytes);
}

/* Whichever task ends a unit's last split merges them, so none waits. */
static void stream_shared_splits(const void *context, struct claims *claims, void *scratch) {
    const struct stream_plan *plan = context;
    struct stream_scratch s = carve_stream_scratch(plan->problem, plan->unit_queries, scratch);
    for (size_t tile; claim_tile(claims, &tile);) {
        size_t index = tile / plan->splits, split = tile % plan->splits;
        struct unit unit = unit_at(plan, index);
        stream_split(plan, unit, split, &s, shared_states_of(plan, index, split));
        if (atomic_fetch_add(&plan->splits_done[index], 1) + 1 < plan->splits) continue;
        for (split = 1; split < plan->splits; split++)
            merge_split(plan->problem, unit, shared_states_of(plan, index, 0),
                        shared_states_of(plan, index, split));
        write_unit(plan->problem, unit, shared_states_of(plan, index, 0), scratch);
    }
}

static halfk_status share_splits(const char *call, struct stream_plan plan, struct job job,
                                 const halfk_threadpool *threads) {
    atomic_size_t splits_done[ENOUGH_TILES];
    for (size_t unit = 0; unit < job.tiles; unit++) atomic_init(&splits_done[unit], 0);
    job.tiles *= plan.splits;
    job.run = stream_shared_splits;
    job.context = &plan;
    plan.splits_done = splits_done;
    plan.shared_states = halfk_allocate_aligned(job.tiles * plan.unit_bytes);
    if (!plan.shared_states) return OUT_OF_MEMORY(call, job.tiles * plan.unit_bytes);
    halfk_status status = halfk_run_job(call, &job, threads);
    halfk_free_aligned(plan.shared_states);
    return status;
}

halfk_status halfk_attend_by_streaming(const char *call, const struct attention_problem *p,
                                       const halfk_threadpool *threads) {
    struct stream_plan plan = {p, .units_per_group = divide_up(p->group_queries, MOST_STREAMED_QUERIES)};
    plan.unit_queries = divide_up(p->group_queries, plan.units_per_group);
    plan.unit_bytes = plan.unit_queries * stream_state_bytes(p->value_size);
    size_t units = p->groups * plan.units_per_group;
    size_t most_splits = smaller(ENOUGH_TILES, MOST_SPLIT_BYTES / plan.unit_bytes) / units;
    plan.splits = larger(smaller(most_splits, p->keys / LEAST_SPLIT_KEYS), 1);

    double cycles = (double)p->groups * p->choice.cycles;
    struct job job = {units, halfk_tasks_for(threads, cycles),
                      halfk_stream_scratch_bytes(p, plan.unit_queries), stream_units, &plan};
    /* The shares of a pool without parallel_for are separate calls, which have no memory in common. */
    if (plan.splits > 1 && job.tasks > 1 && threads->parallel_for)
        return share_splits(call, plan, job, threads);
    return halfk_run_job(call, &job, threads);
}
