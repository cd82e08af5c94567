/* ONNX's and Microsoft's attention operators. */
#include <inttypes.h>
#include <math.h>

#include "operators/attend.h"

static const struct attention_parameters *parameters_of(const struct run *run) {
    return &run->node->parameters.attention;
}

static struct tensor attend_as_given(struct run *run, struct attention *attention) {
    attention->scale = parameters_of(run)->scale;
    attention->softcap = parameters_of(run)->softcap;
    return attend(run, attention);
}

static void give_merged(struct run *run, struct attention *attention) {
    struct tensor y = attend_as_given(run, attention);
    give(run, 0, merge_heads(run, &y));
}

/* Memory for keys or values, which is output `present` unless that is left out. */
static struct tensor new_cache(struct run *run, size_t present, struct shape shape,
                               const struct tensor *past) {
    return output_of(run->node, present) ? updated_result(run, present, shape, past)
                                         : temporary(run, TYPE_F32, shape, NULL);
}

/* The keys or values of a cache, which may be absent, and then the new ones. */
static struct tensor extend_cache(struct run *run, const struct tensor *past, const struct tensor *added,
                                  size_t present) {
    if (!exists(past)) {
        give(run, present, *added);
        return *added;
    }
    if (past->shape.rank != 4) fail("the past must have rank 4");
    struct shape shape = added->shape;
    shape.dims[2] += past->shape.dims[2];
    struct tensor all = new_cache(run, present, shape, NULL), older = sliced(&all, 2, 0, past->shape.dims[2]),
                  newer = sliced(&all, 2, past->shape.dims[2], added->shape.dims[2]);
    copy(run, &older, past);
    copy(run, &newer, added);
    return all;
}

/* Query i sees the keys up to i + past. halfk aligns the last query with the last key, which may differ. */
static void make_causal(struct run *run, struct attention *attention, size_t past) {
    size_t queries = attention->q.shape.dims[2], keys = attention->k.shape.dims[2];
    attention->causal = past + queries == keys;
    if (attention->causal) return;
    struct tensor mask = temporary(run, TYPE_F32, SHAPE(queries, keys), NULL);
    for (size_t i = 0; i < queries; i++)
        for (size_t j = 0; j < keys; j++) ((float *)mask.data)[i * keys + j] = j <= i + past ? 0 : -INFINITY;
    add_mask(run, attention, &mask);
}

/* ---- ONNX's Attention ---- */

void run_onnx_attention(struct run *run) {
    const struct attention_parameters *p = parameters_of(run);
    struct tensor k = split_heads(run, input(run, 1), p->kv_heads),
                  v = split_heads(run, input(run, 2), p->kv_heads);
    struct attention attention = {.q = split_heads(run, input(run, 0), p->heads),
                                  .k = extend_cache(run, input(run, 4), &k, 1),
                                  .v = extend_cache(run, input(run, 5), &v, 2)};
    const struct tensor *mask = input(run, 3);
    size_t keys = attention.k.shape.dims[2], past = keys - k.shape.dims[2], masked = last_dim(&mask->shape);
    bool is_short = exists(mask) && masked < keys && !(masked == 1 && p->broadcasts_one_key);
    if (is_short && attention.v.shape.dims[2] == keys) { /* the keys past its end are hidden */
        attention.k = sliced(&attention.k, 2, 0, masked);
        attention.v = sliced(&attention.v, 2, 0, masked);
    }
    if (mask->type == TYPE_BOOL) add_condition(run, &attention, mask, -INFINITY);
    if (is_float(mask->type)) add_mask(run, &attention, mask);
    if (p->is_causal) make_causal(run, &attention, past);
    if (input(run, 0)->shape.rank == 3)
        give_merged(run, &attention);
    else
        give(run, 0, attend_as_given(run, &attention));
}

/* ---- Microsoft's Attention and MultiHeadAttention ---- */

/* The mask is [batch][key] or [batch][query][key], and is positive for the keys that are seen. Or it is each
 * entry's end, and perhaps its start. */
static void hide_padding(struct run *run, const struct tensor *given, struct attention *attention) {
    size_t batch = attention->q.shape.dims[0], keys = attention->k.shape.dims[2], count = length_of(given);
    if (!exists(given) ||
        (given->shape.rank == 2 && last_dim(&given->shape) == 1 && run->node->op == OP_PROJECTING_ATTENTION))
        return; /* ONNX Runtime takes that for a placeholder */
    struct tensor is_seen;
    if (given->shape.rank > 1) {
        struct tensor zero = scalar(&(float){0});
        is_seen = temporary(run, TYPE_BOOL, given->shape, NULL);
        combine(run, &is_seen, &zero, HALFK_LESS, given, NO_ACTIVATION);
        is_seen = reshaped(run, &is_seen,
                           SHAPE(given->shape.dims[0], 1, given->shape.rank == 3 ? given->shape.dims[1] : 1,
                                 last_dim(&given->shape)));
    } else {
        if (count < batch) fail("the mask is shorter than the batch");
        is_seen = temporary(run, TYPE_BOOL, SHAPE(batch, 1, 1, keys), NULL);
        for (size_t b = 0; b < batch; b++) {
            int64_t start = count == 2 * batch ? integer_at(given, batch + b) : 0, end = integer_at(given, b);
            for (size_t j = 0; j < keys; j++)
                ((bool *)is_seen.data)[b * keys + j] = (int64_t)j >= start && (int64_t)j < end;
        }
    }
    add_condition(run, attention, &is_seen, parameters_of(run)->padding_penalty);
}

static void finish_microsoft(struct run *run, struct attention *attention, const struct tensor *padding,
                             size_t past) {
    hide_padding(run, padding, attention);
    if (exists(input(run, 5))) add_mask(run, attention, input(run, 5));
    if (parameters_of(run)->is_causal && attention->q.shape.dims[2] > 1) make_causal(run, attention, past);
    give_merged(run, attention);
}

/* Part i of the last axis, which holds the queries', keys' and values' widths in turn. */
static struct tensor part_of(const struct tensor *t, const size_t widths[3], size_t i) {
    if (t->shape.rank == 0 || widths[0] + widths[1] + widths[2] != last_dim(&t->shape) ||
        widths[i] > last_dim(&t->shape))
        fail("an input does not split into queries, keys and values");
    return sliced(t, t->shape.rank - 1, (i > 0 ? widths[0] : 0) + (i > 1 ? widths[1] : 0), widths[i]);
}

void run_projecting_attention(struct run *run) {
    const struct attention_parameters *p = parameters_of(run);
    struct tensor all = multiplied(run, input(run, 0), input(run, 1), input(run, 2)), parts[3];
    size_t third = last_dim(&all.shape) / 3, equal[3] = {third, third, third};
    for (size_t i = 0; i < 3; i++) {
        parts[i] = part_of(&all, p->widths[0] ? p->widths : equal, i);
        parts[i] = split_heads(run, &parts[i], p->heads);
    }
    finish_microsoft(run, &(struct attention){.q = parts[0], .k = parts[1], .v = parts[2]}, input(run, 3), 0);
}

void run_multi_head_attention(struct run *run) {
    struct tensor parts[3];
    size_t widths[3];
    for (size_t i = 0; i < 3; i++) {
        parts[i] = split_heads(run, input(run, i), parameters_of(run)->heads);
        widths[i] = parts[i].shape.dims[1] * parts[i].shape.dims[3];
    }
    for (size_t i = 0; i < 3 && exists(input(run, 3)); i++) {
        if (input(run, i)->shape.rank == 4) continue; /* a cache has had its bias */
        struct tensor bias = part_of(input(run, 3), widths, i),
                      sum = combined(run, input(run, i), HALFK_ADD, &bias, NO_ACTIVATION);
        parts[i] = split_heads(run, &sum, parameters_of(run)->heads);
    }
    struct attention attention = {.q = parts[0],
                                  .k = extend_cache(run, input(run, 6), &parts[1], 1),
                                  .v = extend_cache(run, input(run, 7), &parts[2], 2)};
    finish_microsoft(run, &attention, input(run, 4), attention.k.shape.dims[2] - parts[1].shape.dims[2]);
}

/* ---- GroupQueryAttention ---- */

struct cache_lengths {
    size_t *counts; /* of each entry's keys, with the new ones */
    size_t longest, capacity;
};

static struct cache_lengths read_lengths(struct run *run, size_t batch, size_t tokens) {
    const struct tensor *past = input(run, 3), *last_keys = input(run, 5), *longest = input(run, 6);
    if (length_of(last_keys) != batch || length_of(longest) != 1) fail("its lengths have the wrong shape");
    int64_t total = integer_at(longest, 0), held = past->shape.rank == 4 ? (int64_t)past->shape.dims[2] : 0;
    struct cache_lengths lengths = {scratch(run, batch, sizeof(size_t)), 0,
                                    (size_t)(total > held ? total : held)};
    for (size_t b = 0; b < batch; b++) {
        /* A first prompt is padded on the right, where no real query looks. */
        int64_t count = total == (int64_t)tokens ? total : integer_at(last_keys, b) + 1;
        if (count < (int64_t)tokens || count > (int64_t)lengths.capacity)
            fail("a length of %" PRId64 " does not fit", count);
        lengths.counts[b] = (size_t)count;
        if ((size_t)count > lengths.longest) lengths.longest = (size_t)count;
    }
    return lengths;
}

/* Writes each entry's new rows at the end of its count. The past may be the present's own memory. */
static struct tensor update_cache(struct run *run, const struct tensor *past, const struct tensor *added,
                                  const struct cache_lengths *lengths, size_t present) {
    struct shape shape = added->shape;
    size_t rows = shape.dims[2];
    shape.dims[2] = lengths->capacity;
    struct tensor all = new_cache(run, present, shape, past);
    for (size_t b = 0; b < shape.dims[0]; b++) {
        size_t count = lengths->counts[b], kept = count - rows;
        struct tensor entry = sliced(&all, 0, b, 1), place = sliced(&entry, 2, kept, rows),
                      source = sliced(added, 0, b, 1);
        copy(run, &place, &source);
        if (all.data == past->data) continue;
        place = sliced(&entry, 2, count, lengths->capacity - count);
        fill(run, &place, 0);
        if (kept == 0) continue;
        if (past->shape.rank != 4 || b >= past->shape.dims[0] || kept > past->shape.dims[2])
            fail("the past is too short");
        place = sliced(&entry, 2, 0, kept);
        source = sliced(past, 0, b, 1);
        source = sliced(&source, 2, 0, kept);
        copy(run, &place, &source);
    }
    return sliced(&all, 2, 0, lengths->longest);
}

static void rotate_heads(struct run *run, const size_t *counts, struct tensor *heads) {
    size_t batch = heads->shape.dims[0], tokens = heads->shape.dims[2];
    int64_t *positions = scratch(run, batch * tokens, sizeof *positions);
    for (size_t i = 0; i < batch * tokens; i++)
        positions[i] = (int64_t)(counts[i / tokens] - tokens + i % tokens);
    struct rotation rotation = {*input(run, 7), *input(run, 8), positions,
                                parameters_of(run)->is_interleaved};
    *heads = rotate(run, heads, &rotation, TYPE_F32);
}

/* K and V may be empty, in a layer that reads another's cache. */
void run_group_query_attention(struct run *run) {
    const struct attention_parameters *p = parameters_of(run);
    int64_t heads[3] = {p->heads, p->kv_heads, p->kv_heads};
    size_t size = last_dim(&input(run, 0)->shape) / (size_t)(p->heads + 2 * p->kv_heads);
    size_t widths[3] = {(size_t)p->heads * size, (size_t)p->kv_heads * size, (size_t)p->kv_heads * size};
    struct tensor parts[3];
    for (size_t i = 0; i < 3; i++) {
        parts[i] = exists(input(run, 1)) ? *input(run, i) : part_of(input(run, 0), widths, i);
        parts[i] = split_heads(run, &parts[i], heads[i]);
        const size_t *dims = parts[i].shape.dims, *queries = parts[0].shape.dims;
        if (dims[0] != queries[0] || (dims[2] != queries[2] && dims[2] != 0))
            fail("its queries, keys and values differ in batch or length");
    }
    struct cache_lengths lengths = read_lengths(run, parts[0].shape.dims[0], parts[0].shape.dims[2]);
    for (size_t i = 0; i < 2 && p->rotates; i++) rotate_heads(run, lengths.counts, &parts[i]);
    struct attention attention = {.q = parts[0],
                                  .k = update_cache(run, input(run, 3), &parts[1], &lengths, 1),
                                  .v = update_cache(run, input(run, 4), &parts[2], &lengths, 2),
                                  .key_counts = lengths.counts,
                                  .causal = true};
    give_merged(run, &attention);
}
