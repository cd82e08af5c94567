/* Hands strips and blocks to a blocked method, without the keys that would get no weight. */
#include "strips.h"

#include <math.h>
#include <string.h>

/* Where each query's row of a tensor starts, padded as query_rows are. */
static void find_rows(const struct attention_problem *p, const struct attention_tensor *tensor, size_t group,
                      struct range queries, const char **starts) {
    struct query query = query_of(p, group, queries.first);
    size_t i = 0;
    for (; i < queries.count; query.head++, query.row = 0) {
        const char *first = row_in(tensor, query, 0);
        const ptrdiff_t stride = stride_in_bytes(tensor, BY_ROW);
        const size_t count = smaller(queries.count - i, p->queries - query.row);
        ptrdiff_t offset = 0;
        for (size_t end = i + count; i < end; i++, offset += stride) starts[i] = first + offset;
    }
    for (; i < padded_size(queries.count); i++) starts[i] = starts[queries.count - 1];
}

static struct query_rows query_rows_of(const struct attention_tensor *tensor, const char *const *starts,
                                       const struct strip *strip) {
    return (struct query_rows){starts, strip->queries.count, tensor->reading,
                               stride_in_bytes(tensor, BY_ELEMENT)};
}

static void count_visible_keys(const struct attention_problem *p, struct strip *strip) {
    struct query query = query_of(p, strip->group, strip->queries.first);
    size_t fewest = visible_keys(p, query), most = fewest;
    for (size_t i = 0; p->causal && i < strip->queries.count; i++) {
        size_t visible = strip->visible[i] = visible_keys(p, query);
        fewest = smaller(fewest, visible);
        most = larger(most, visible);
        if (++query.row == p->queries) query.row = 0;
    }
    strip->fewest_keys = fewest;
    strip->most_keys = most;
}

void halfk_begin_strip(const struct strip_task *task, struct strip *strip, size_t group,
                       struct range queries) {
    const struct attention_problem *p = task->problem;
    const char *starts[STRIP_STRIDE];
    strip->group = group;
    strip->queries = queries;
    strip->has_state = false;
    count_visible_keys(p, strip);
    if (strip->most_keys == 0) return;
    if (p->mask.data) find_rows(p, &p->mask, strip->group, strip->queries, strip->mask_rows);
    find_rows(p, &p->q, strip->group, strip->queries, starts);
    struct query_rows q = query_rows_of(&p->q, starts, strip);
    task->kernels->transpose(&q, (struct range){0, p->head_size}, 0, strip->columns);
    if (task->method->pack_queries)
        task->method->pack_queries((const strip_row *)strip->columns, p->head_size, q.count, strip->packed);
    strip->largest_query = -1;
}

/* ---- The mask ---- */

/* The ceilings of the block's cells. */
static const float *ceilings_for(const struct strip_task *task, const struct strip *strip) {
    const struct attention_problem *p = task->problem;
    const size_t page = task->block.keys.first / SURVEYED_KEYS, first = page * SURVEYED_KEYS;
    const size_t place =
        strip->queries.first / task->method->strip_queries * divide_up(p->keys, SURVEYED_KEYS);
    const size_t keys = smaller(SURVEYED_KEYS, strip->most_keys - first),
                 first_row = strip->queries.first % p->queries;
    const char *corner = strip->mask_rows[0] + first * size_of(p->mask.type);
    struct survey *survey = &task->surveys[(place + page) % task->survey_count];
    if (survey->corner != corner || survey->first_row != first_row ||
        survey->queries != strip->queries.count || survey->keys != keys) {
        *survey = (struct survey){corner, first_row, strip->queries.count, keys, {0}};
        struct query_rows mask = query_rows_of(&p->mask, strip->mask_rows, strip);
        task->kernels->survey(&mask, (struct range){first, keys}, survey->ceilings);
    }
    return survey->ceilings + (task->block.keys.first - first) / CELL_KEYS;
}

/* No score of the strip with the block or the group's first key, before the mask, has a larger magnitude. */
static double score_bound(struct strip_task *task, struct strip *strip) {
    const struct attention_problem *p = task->problem;
    struct key_block *block = &task->block;
    if (!block->is_measured) {
        struct rows k = key_rows(p, &p->k, strip->group, block->keys);
        struct rows v = key_rows(p, &p->v, strip->group, block->keys);
        struct rows first_key = key_rows(p, &p->k, strip->group, (struct range){0, 1});
        float (*largest)(const struct rows *rows) = task->kernels->largest_magnitude;
        block->key_bound = largest(&k) + largest(&first_key) + 0 * largest(&v);
        block->is_measured = true;
    }
    if (strip->largest_query < 0)
        strip->largest_query = task->kernels->largest_magnitude(
            &(struct rows){(const char *)strip->columns, AS_FLOATS, sizeof(strip_row), p->head_size,
                           strip->queries.count, 0});
    double slope = fabsf(p->scoring.scale) * (p->scoring.softcap == 0 ? 1.0 : p->scoring.softcap);
    return slope * (double)p->head_size * strip->largest_query * block->key_bound;
}

/* A finite mask hides nothing, but may leave weights so far below each query's largest that they are 0. Until
 * the strip has a state, the group's first key stands in for that. */
static bool is_weightless(struct strip_task *task, struct strip *strip, float ceiling) {
    const double vanishing = 64; /* e to the minus this is 0, in the kernels */
    if (ceiling == -INFINITY) return true;
    if (!(ceiling < 0) || (!strip->has_state && strip->fewest_keys == 0)) return false;
    const float *scores = strip->has_state ? strip->state->maxima : task->mask[0];
    if (!strip->has_state) {
        struct query_rows mask = query_rows_of(&task->problem->mask, strip->mask_rows, strip);
        task->kernels->transpose(&mask, (struct range){0, 1}, 0, task->mask);
    }
    const double highest = ceiling * (1 - 0x1p-20) + 2 * score_bound(task, strip) + vanishing;
    int too_low = 0;
    for (size_t i = 0; i < strip->queries.count; i++) too_low += !(scores[i] > highest);
    return too_low == 0;
}

/* Drops the block's last cells while they would get no weight. Returns whether the mask matters to the rest.
 */
static bool trim_by_mask(struct strip_task *task, struct strip *strip, size_t *keys) {
    if (task->survey_count == 0) return true;
    const float *ceilings = ceilings_for(task, strip);
    size_t cells = divide_up(*keys, CELL_KEYS);
    while (cells > 0 && is_weightless(task, strip, ceilings[cells - 1])) *keys = --cells * CELL_KEYS;
    while (cells > 0 && ceilings[cells - 1] == 0) cells--;
    return cells > 0;
}

static void stage_mask(const struct strip_task *task, const struct strip *strip, struct block *block) {
    const struct attention_problem *p = task->problem;
    const struct attention_tensor *mask = &p->mask;
    const struct range keys = {task->block.keys.first, block->keys};
    const ptrdiff_t key_stride = stride_in_bytes(mask, BY_ELEMENT);
    const char *corner = strip->mask_rows[0] + (ptrdiff_t)keys.first * key_stride;
    const bool is_in_one_head = strip->queries.first % p->queries + strip->queries.count <= p->queries;
    if (mask->strides[BY_ROW] == 0 && (mask->strides[BY_HEAD] == 0 || is_in_one_head)) {
        stream_kernels(p)->widen(corner, mask->reading, key_stride, keys.count, task->mask[0]);
        block->key_mask = task->mask[0];
        return;
    }
    if (mask->strides[BY_ROW] == 1 && is_in_one_head) { /* it has its queries in columns already */
        struct rows columns = {corner, mask->reading, key_stride, keys.count, strip->queries.count, 0};
        task->kernels->widen(&columns, task->mask[0], STRIP_STRIDE);
    } else {
        const bool is_last = keys.first + keys.count == strip->most_keys;
        struct query_rows rows = query_rows_of(mask, strip->mask_rows, strip);
        task->kernels->transpose(&rows, keys, is_last ? 0 : keys.count * size_of(mask->type), task->mask);
    }
    block->mask = (const strip_row *)task->mask;
}

/* ---- A block ---- */

static void pack_block(struct strip_task *task, size_t group) {
    const struct attention_problem *p = task->problem;
    struct key_block *block = &task->block;
    struct rows k = key_rows(p, &p->k, group, block->keys);
    struct rows v = key_rows(p, &p->v, group, block->keys);
    task->method->pack_block(&k, &v, block->packed);
    block->is_packed = true;
}

void halfk_add_block(struct strip_task *task, struct strip *strip, const struct upcoming *upcoming) {
    const struct attention_problem *p = task->problem;
    const size_t first = task->block.keys.first;
    if (strip->most_keys <= first) return;
    struct block block = {.scoring = p->scoring,
                          .queries = strip->queries.count,
                          .head_size = p->head_size,
                          .value_size = p->value_size,
                          .keys = smaller(task->block.keys.count, strip->most_keys - first),
                          .query_columns = (const strip_row *)strip->columns,
                          .packed_queries = strip->packed,
                          .packed_block = task->block.packed,
                          .state = strip->state,
                          .is_first = !strip->has_state,
                          .workspace = task->workspace,
                          .upcoming = upcoming};
    if (p->mask.data && trim_by_mask(task, strip, &block.keys)) stage_mask(task, strip, &block);
    if (block.keys == 0) return;

    int32_t visible[STRIP_STRIDE];
    if (strip->fewest_keys < first + block.keys) {
        for (size_t i = 0; i < block.queries; i++)
            visible[i] = (int32_t)smaller(larger(strip->visible[i], first) - first, block.keys);
        for (size_t i = block.queries; i < padded_size(block.queries); i++) visible[i] = 0;
        block.visible = visible;
    }
    if (!task->block.is_packed) pack_block(task, strip->group);
    task->method->add_block(&block);
    strip->has_state = true;
}

/* ---- The results ---- */

void halfk_complete_state(const struct strip_task *task, struct strip *strip) {
    if (strip->has_state) return;
    memset(strip->state, 0, sizeof *strip->state + task->problem->value_size * sizeof(strip_row));
    for (size_t i = 0; i < STRIP_STRIDE; i++) strip->state->maxima[i] = -INFINITY;
    strip->has_state = true;
}

void halfk_write_strip(const struct strip_task *task, const struct strip *strip) {
    const struct attention_problem *p = task->problem;
    const struct range queries = strip->queries;
    const char *outputs[STRIP_STRIDE];
    find_rows(p, &p->output, strip->group, queries, outputs);
    if (!strip->has_state) {
        for (size_t i = 0; i < queries.count; i++)
            memset((char *)outputs[i], 0, p->value_size * size_of(p->output.type));
        return;
    }
    /* The weights may be rounded after they are totalled, which could take a mean of halves past 65504. */
    const float limit = p->v.reading == AS_FLOATS || p->output.type == HALFK_F32 ? INFINITY : 65504;
    if (task->kernels->divide(strip->state, queries.count, p->value_size, limit, p->output.type,
                              (char *const *)outputs))
        return;
    for (size_t i = 0; i < queries.count; i++)
        if (!isfinite(strip->state->totals[i]))
            halfk_attend_carefully(p, strip->group, queries.first + i, task->streaming);
}
