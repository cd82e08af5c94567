/* ONNX's and Microsoft's attention operators. */
#include <inttypes.h>
#include <math.h>

#include "operators/attend.h"

/* Microsoft's operators write a scale of 0 for the default. */
static float scale_of(const struct node *node, const struct tensor *q) {
    float scale = float_attribute(node, "scale", NAN);
    return isnan(scale) || (scale == 0 && !is(node, "Attention")) ? 1 / sqrtf((float)q->shape.dims[3])
                                                                  : scale;
}

static bool has_any(struct value *const *values, size_t first, size_t count) {
    for (size_t i = first; i < count; i++)
        if (values[i]) return true;
    return false;
}

static bool give_merged(struct run *run, const struct node *node, struct attention *attention) {
    struct tensor y = attend(run, attention);
    y = merge_heads(run, &y);
    set_value(run, node->outputs[0], &y);
    return true;
}

/* The keys or values of a cache, which may be absent, and then the new ones. */
static struct tensor extend_cache(struct run *run, const struct tensor *past, const struct tensor *added,
                                  const struct value *present) {
    if (!exists(past)) {
        set_value(run, present, added);
        return *added;
    }
    if (past->shape.rank != 4) fail("the past must have rank 4");
    struct shape shape = added->shape;
    shape.dims[2] += past->shape.dims[2];
    struct tensor all = new_result(run, present, present ? narrowest_for(present) : TYPE_F16, shape, NULL);
    struct tensor older = sliced(&all, 2, 0, past->shape.dims[2]),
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
    struct tensor mask = temporary(run, TYPE_F32, SHAPE(queries, keys));
    for (size_t i = 0; i < queries; i++)
        for (size_t j = 0; j < keys; j++) ((float *)mask.data)[i * keys + j] = j <= i + past ? 0 : -INFINITY;
    add_mask(run, attention, &mask);
}

/* ---- ONNX's Attention ---- */

static const char *accept_onnx_attention(struct node *node) {
    if (input_of(node, 6) || output_of(node, 3)) return "it has nonpad_kv_seqlen or qk_matmul_output";
    if (int_attribute(node, "left_window_size", -1) >= 0 || int_attribute(node, "right_window_size", -1) >= 0)
        return "it has a sliding window";
    if (input_of(node, 3) && !is_float(node->inputs[3]->type) && node->inputs[3]->type != TYPE_BOOL)
        return "its mask holds integers";
    return float_attribute(node, "softcap", 0) < 0 ? "its softcap is negative" : NULL;
}

static bool run_onnx_attention(struct run *run, const struct node *node) {
    int64_t kv_heads = int_attribute(node, "kv_num_heads", 0);
    struct tensor k = split_heads(run, input(run, node, 1), kv_heads),
                  v = split_heads(run, input(run, node, 2), kv_heads);
    struct attention attention = {
        .q = split_heads(run, input(run, node, 0), int_attribute(node, "q_num_heads", 0)),
        .k = extend_cache(run, input(run, node, 4), &k, output_of(node, 1)),
        .v = extend_cache(run, input(run, node, 5), &v, output_of(node, 2)),
        .softcap = float_attribute(node, "softcap", 0),
    };
    attention.scale = scale_of(node, &attention.q);
    size_t keys = attention.k.shape.dims[2], past = keys - k.shape.dims[2];
    const struct tensor *mask = input(run, node, 3);
    if (exists(mask) && last_dim(&mask->shape) < keys &&
        (node->version > 23 || last_dim(&mask->shape) != 1) &&
        attention.v.shape.dims[2] == keys) { /* the keys past a short mask's end are hidden */
        attention.k = sliced(&attention.k, 2, 0, last_dim(&mask->shape));
        attention.v = sliced(&attention.v, 2, 0, last_dim(&mask->shape));
    }
    if (mask->type == TYPE_BOOL) add_condition(run, &attention, mask, false, -INFINITY);
    if (is_float(mask->type)) add_mask(run, &attention, mask);
    if (int_attribute(node, "is_causal", 0)) make_causal(run, &attention, past);
    if (input(run, node, 0)->shape.rank == 3) return give_merged(run, node, &attention);
    struct tensor y = attend(run, &attention);
    set_value(run, node->outputs[0], &y);
    return true;
}

/* ---- Microsoft's Attention and MultiHeadAttention ---- */

/* The mask is [batch][key] or [batch][query][key], with 0 for padding; or each entry's end, and perhaps
 * start. */
static void hide_padding(struct run *run, const struct node *node, const struct tensor *given,
                         struct attention *attention) {
    if (!exists(given)) return;
    size_t batch = attention->q.shape.dims[0], keys = attention->k.shape.dims[2],
           count = count_of(&given->shape);
    struct tensor keep;
    if (given->shape.rank > 1) {
        keep = dense(run, given, TYPE_BOOL);
        keep = reshaped(
            run, &keep,
            SHAPE(batch, 1, given->shape.rank == 3 ? given->shape.dims[1] : 1, last_dim(&given->shape)));
    } else {
        if (count < batch) fail("the mask is shorter than the batch");
        keep = temporary(run, TYPE_BOOL, SHAPE(batch, 1, 1, keys));
        for (size_t b = 0; b < batch; b++) {
            int64_t start = count == 2 * batch ? integer_at(given, batch + b) : 0, end = integer_at(given, b);
            for (size_t j = 0; j < keys; j++)
                ((bool *)keep.data)[b * keys + j] = (int64_t)j >= start && (int64_t)j < end;
        }
    }
    add_condition(run, attention, &keep, false, float_attribute(node, "mask_filter_value", -10000));
}

static bool finish_microsoft(struct run *run, const struct node *node, struct attention *attention,
                             size_t padding, size_t bias, size_t past) {
    attention->scale = scale_of(node, &attention->q);
    hide_padding(run, node, input(run, node, padding), attention);
    if (input_of(node, bias)) add_mask(run, attention, input(run, node, bias));
    if (int_attribute(node, "unidirectional", 0) && attention->q.shape.dims[2] > 1)
        make_causal(run, attention, past);
    return give_merged(run, node, attention);
}

/* Part i of the last axis, which holds the queries', keys' and values' widths in turn. */
static struct tensor part_of(const struct tensor *t, const size_t widths[3], size_t i) {
    if (t->shape.rank == 0 || widths[0] + widths[1] + widths[2] != last_dim(&t->shape) ||
        widths[i] > last_dim(&t->shape))
        fail("an input does not split into queries, keys and values");
    return sliced(t, t->shape.rank - 1, (i > 0 ? widths[0] : 0) + (i > 1 ? widths[1] : 0), widths[i]);
}

static const char *accept_projecting_attention(struct node *node) {
    const struct attribute *sizes = find_attribute(node, "qkv_hidden_sizes");
    if (input_of(node, 4) || output_of(node, 1) || int_attribute(node, "do_rotary", 0))
        return "it has a cache or a rotation";
    if (sizes && sizes->count != 3) return "qkv_hidden_sizes is not three sizes";
    if (input_of(node, 3) && node->inputs[3]->rank > 3) return "its mask has rank 4";
    return refuse_weights_out_of_range(node);
}

static bool run_projecting_attention(struct run *run, const struct node *node) {
    struct tensor all = multiply_by_weights(run, node, input(run, node, 0), input(run, node, 2)), parts[3];
    const struct attribute *sizes = find_attribute(node, "qkv_hidden_sizes");
    size_t widths[3];
    for (size_t i = 0; i < 3; i++) widths[i] = sizes ? (size_t)sizes->integers[i] : last_dim(&all.shape) / 3;
    for (size_t i = 0; i < 3; i++) {
        parts[i] = part_of(&all, widths, i);
        parts[i] = split_heads(run, &parts[i], int_attribute(node, "num_heads", 0));
    }
    return finish_microsoft(run, node, &(struct attention){.q = parts[0], .k = parts[1], .v = parts[2]}, 3, 5,
                            0);
}

static const char *accept_multi_head(struct node *node) {
    if (!input_of(node, 1) || !input_of(node, 2)) return "its queries, keys and values are packed together";
    if (has_any(node->inputs, 8, node->input_count) || output_of(node, 3))
        return "it shares its cache, or gives its scores";
    return NULL;
}

static bool run_multi_head(struct run *run, const struct node *node) {
    struct tensor parts[3];
    size_t widths[3];
    int64_t heads = int_attribute(node, "num_heads", 0);
    for (size_t i = 0; i < 3; i++) {
        parts[i] = split_heads(run, input(run, node, i), heads);
        widths[i] = parts[i].shape.dims[1] * parts[i].shape.dims[3];
    }
    for (size_t i = 0; i < 3 && input_of(node, 3); i++) {
        if (input(run, node, i)->shape.rank == 4) continue; /* a cache has had its bias */
        struct tensor bias = part_of(input(run, node, 3), widths, i),
                      sum = temporary(run, TYPE_F16, input(run, node, i)->shape);
        combine(run, &sum, input(run, node, i), HALFK_ADD, &bias, NO_ACTIVATION);
        parts[i] = split_heads(run, &sum, heads);
    }
    struct attention attention = {.q = parts[0],
                                  .k = extend_cache(run, input(run, node, 6), &parts[1], output_of(node, 1)),
                                  .v = extend_cache(run, input(run, node, 7), &parts[2], output_of(node, 2))};
    return finish_microsoft(run, node, &attention, 4, 5, attention.k.shape.dims[2] - parts[1].shape.dims[2]);
}

/* ---- GroupQueryAttention ---- */

static const char *accept_group_query(struct node *node) {
    if (int_attribute(node, "local_window_size", -1) >= 0) return "it has a sliding window";
    if (int_attribute(node, "smooth_softmax", 0) > 0 || !int_attribute(node, "causal", 1) ||
        has_any(node->inputs, 9, node->input_count) || has_any(node->outputs, 3, node->output_count))
        return "it has an option that halfk lacks";
    if (!input_of(node, 5) || !input_of(node, 6)) return "its lengths are left out";
    return int_attribute(node, "do_rotary", 0) && !(input_of(node, 7) && input_of(node, 8))
               ? "it has no rotary tables"
               : NULL;
}

/* Writes each entry's new rows at the end of its count. The past may be the present's own memory. */
static struct tensor update_cache(struct run *run, const struct tensor *past, const struct tensor *added,
                                  const size_t *counts, size_t capacity, const struct value *present) {
    struct shape shape = added->shape;
    size_t rows = shape.dims[2], most = 0;
    shape.dims[2] = capacity;
    struct tensor all = new_result(run, present, present ? narrowest_for(present) : TYPE_F16, shape, NULL);
    for (size_t b = 0; b < shape.dims[0]; b++) {
        size_t kept = counts[b] - rows;
        struct tensor entry = sliced(&all, 0, b, 1), place = sliced(&entry, 2, kept, rows),
                      source = sliced(added, 0, b, 1);
        copy(run, &place, &source);
        most = counts[b] > most ? counts[b] : most;
        if (all.data == past->data) continue;
        place = sliced(&entry, 2, counts[b], capacity - counts[b]);
        fill(run, &place, 0);
        if (kept == 0) continue;
        if (past->shape.rank != 4 || b >= past->shape.dims[0] || kept > past->shape.dims[2])
            fail("the past is too short");
        place = sliced(&entry, 2, 0, kept);
        source = sliced(past, 0, b, 1);
        source = sliced(&source, 2, 0, kept);
        copy(run, &place, &source);
    }
    return sliced(&all, 2, 0, most);
}

static void rotate_heads(struct run *run, const struct node *node, const size_t *counts,
                         struct tensor *heads) {
    size_t batch = heads->shape.dims[0], tokens = heads->shape.dims[2];
    int64_t *positions = scratch(run, batch * tokens, sizeof *positions);
    for (size_t i = 0; i < batch * tokens; i++)
        positions[i] = (int64_t)(counts[i / tokens] - tokens + i % tokens);
    struct rotation rotation = {*input(run, node, 7), *input(run, node, 8), positions,
                                int_attribute(node, "rotary_interleaved", 0)};
    *heads = rotate(run, heads, &rotation);
}

static bool run_group_query(struct run *run, const struct node *node) {
    int64_t kv_heads = int_attribute(node, "kv_num_heads", 0),
            heads[3] = {int_attribute(node, "num_heads", 0), kv_heads, kv_heads};
    if (heads[0] < 1 || kv_heads < 1) fail("it has no heads");
    size_t size = last_dim(&input(run, node, 0)->shape) / (size_t)(heads[0] + 2 * kv_heads);
    size_t widths[3] = {(size_t)heads[0] * size, (size_t)kv_heads * size, (size_t)kv_heads * size};
    struct tensor parts[3];
    for (size_t i = 0; i < 3; i++) {
        parts[i] = input_of(node, 1) ? *input(run, node, i) : part_of(input(run, node, 0), widths, i);
        parts[i] = split_heads(run, &parts[i], heads[i]);
        if (parts[i].shape.dims[0] != parts[0].shape.dims[0] ||
            parts[i].shape.dims[2] != parts[0].shape.dims[2])
            fail("its queries, keys and values differ in batch or length");
    }

    const struct tensor *past = input(run, node, 3), *last_keys = input(run, node, 5),
                        *longest = input(run, node, 6);
    size_t batch = parts[0].shape.dims[0], tokens = parts[0].shape.dims[2];
    if (count_of(&last_keys->shape) != batch || count_of(&longest->shape) != 1)
        fail("its lengths have the wrong shape");
    int64_t total = integer_at(longest, 0), held = past->shape.rank == 4 ? (int64_t)past->shape.dims[2] : 0;
    int64_t capacity = total > held ? total : held;
    size_t *counts = scratch(run, batch, sizeof *counts);
    for (size_t b = 0; b < batch;
         b++) { /* a first prompt is padded on the right, where no real query looks */
        int64_t count = total == (int64_t)tokens ? total : integer_at(last_keys, b) + 1;
        if (count < (int64_t)tokens || count > capacity) fail("a length of %" PRId64 " does not fit", count);
        counts[b] = (size_t)count;
    }
    for (size_t i = 0; i < 2 && int_attribute(node, "do_rotary", 0); i++)
        rotate_heads(run, node, counts, &parts[i]);
    struct attention attention = {
        .q = parts[0],
        .k = update_cache(run, past, &parts[1], counts, (size_t)capacity, output_of(node, 1)),
        .v = update_cache(run, input(run, node, 4), &parts[2], counts, (size_t)capacity, output_of(node, 2)),
        .key_counts = counts,
        .causal = true,
        .scale = scale_of(node, &parts[0]),
        .softcap = float_attribute(node, "softcap", 0),
    };
    return give_merged(run, node, &attention);
}

const struct op attention_ops[] = {
    {"Attention", run_onnx_attention, .accept = accept_onnx_attention},
    {"com.microsoft.Attention", run_projecting_attention, .accept = accept_projecting_attention,
     .prepare = pack_weights},
    {"com.microsoft.MultiHeadAttention", run_multi_head, .accept = accept_multi_head},
    {"com.microsoft.GroupQueryAttention", run_group_query, .accept = accept_group_query},
    {0},
};
