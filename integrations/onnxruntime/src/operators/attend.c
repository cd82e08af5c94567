#include "operators/attend.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct tensor split_heads(struct run *run, const struct tensor *t, int64_t heads) {
    if (t->shape.rank == 4) return *t;
    const size_t *dims = t->shape.dims;
    if (t->shape.rank != 3 || heads < 1 || dims[2] % (size_t)heads)
        fail("an input does not split into %" PRId64 " heads", heads);
    struct tensor split = reshaped(run, t, SHAPE(dims[0], dims[1], (size_t)heads, dims[2] / (size_t)heads));
    return with_axis_moved(&split, 2, 1);
}

struct tensor merge_heads(struct run *run, const struct tensor *t) {
    struct tensor moved = with_axis_moved(t, 1, 2);
    const size_t *dims = moved.shape.dims;
    return reshaped(run, &moved, SHAPE(dims[0], dims[1], dims[2] * dims[3]));
}

static struct tensor with_contiguous_rows(struct run *run, const struct tensor *t) {
    if (t->shape.dims[3] > 1 && t->strides[3] != 1) return dense(run, t, TYPE_F16);
    struct tensor rows = with_type(run, t, TYPE_F16);
    rows.strides[3] = 1;
    return rows;
}

struct tensor attend(struct run *run, struct attention *attention) {
    const size_t *qs = attention->q.shape.dims, *ks = attention->k.shape.dims, *vs = attention->v.shape.dims;
    if (qs[0] != ks[0] || qs[3] != ks[3] || memcmp(ks, vs, 3 * sizeof *ks) != 0)
        fail("the shapes of the queries, keys and values do not agree");
    struct tensor tokens = temporary(run, TYPE_F16, SHAPE(qs[0], qs[2], qs[1], vs[3]));
    struct tensor y = with_axis_moved(&tokens, 2, 1);
    if (count_of(&y.shape) == 0) return y;
    if (exists(&attention->mask)) {
        attention->mask = broadcast(&attention->mask, &SHAPE(qs[0], qs[1], qs[2], ks[2]));
        simplify_mask(run, attention);
    }
    struct tensor q = with_contiguous_rows(run, &attention->q), k = with_contiguous_rows(run, &attention->k),
                  v = with_contiguous_rows(run, &attention->v);
    halfk_attention_args args = {
        .batch = qs[0],
        .heads = qs[1],
        .kv_heads = ks[1],
        .queries = qs[2],
        .keys = ks[2],
        .head_size = qs[3],
        .value_size = vs[3],
        .q = view_of(&q),
        .k = view_of(&k),
        .v = view_of(&v),
        .mask = view_of(&attention->mask),
        .key_counts = attention->key_counts,
        .causal = attention->causal,
        .scale = &attention->scale,
        .softcap = attention->softcap,
        .precision = run->plan->options.precision,
        .output = y.data,
        .output_strides = y.strides,
    };
    check_halfk(halfk_attention(&args, &run->pool));
    return y;
}

/* ---- Spelled out ---- */

/* Gives the heads as the model sees them. If they are only repeated, it gives each once, and the count of
 * repeats, so that nothing is copied. */
static struct tensor read_heads(struct run *run, const struct spelled_heads *heads, size_t *repeats) {
    const struct tensor *t = tensor_of(run, heads->value);
    *repeats = 1;
    if (!heads->repeat) return *t;
    struct shape shape = reshape_target(run, heads->repeat, &t->shape);
    const size_t *dims = t->shape.dims;
    if (t->shape.rank != 5 || t->strides[2] != 0 || dims[2] == 0 ||
        !same_shape(&shape, &SHAPE(dims[0], dims[1] * dims[2], dims[3], dims[4])))
        return reshaped(run, t, shape);
    *repeats = dims[2];
    struct tensor once = sliced(t, 2, 0, 1);
    return reshaped(run, &once, SHAPE(dims[0], dims[1], dims[3], dims[4]));
}

static bool read_scale(const struct run *run, const struct spelled_attention *spelled, size_t rank,
                       float *scale) {
    *scale = 1;
    for (size_t i = 0; i < spelled->scale_count; i++) {
        const struct tensor *factor = tensor_of(run, spelled->scales[i].value);
        if (count_of(&factor->shape) != 1 || factor->shape.rank > rank) return false;
        *scale = spelled->scales[i].divides ? *scale / float_at(factor, 0) : *scale * float_at(factor, 0);
    }
    return isfinite(*scale);
}

static bool read_masks(struct run *run, const struct spelled_attention *spelled, const struct shape *scores,
                       struct attention *attention) {
    for (const struct spelled_mask *mask = spelled->masks; mask < spelled->masks + spelled->mask_count;
         mask++) {
        const struct tensor *t = tensor_of(run, mask->value);
        if (!broadcasts_to(&t->shape, scores)) return false;
        if (t->type == TYPE_BOOL)
            add_condition(run, attention, t, mask->masked, mask->penalty);
        else
            add_mask(run, attention, t);
    }
    return true;
}

static struct tensor with_rank_4(const struct tensor *t) {
    struct shape shape = common_shape(&t->shape, &SHAPE(1, 1, 1, 1));
    return broadcast(t, &shape);
}

static bool run_spelled_attention(struct run *run, const struct node *node) {
    const struct spelled_attention *spelled = node->state;
    size_t k_repeats, v_repeats;
    struct tensor q = *tensor_of(run, spelled->q), k = read_heads(run, &spelled->k, &k_repeats),
                  v = read_heads(run, &spelled->v, &v_repeats);
    size_t rank = q.shape.rank;
    if (rank < 2 || rank > 4 || k.shape.rank != rank || v.shape.rank != rank || k_repeats != v_repeats)
        return false;
    if (spelled->softmax_axis != -1 && spelled->softmax_axis != (int64_t)rank - 1) return false;
    if (spelled->k_is_transposed) k = with_axis_moved(&k, rank - 1, rank - 2);

    struct attention attention = {.q = with_rank_4(&q), .k = with_rank_4(&k), .v = with_rank_4(&v)};
    const size_t *qs = attention.q.shape.dims, *ks = attention.k.shape.dims, *vs = attention.v.shape.dims;
    bool heads_agree = ks[1] * k_repeats == qs[1] || ks[1] * k_repeats == 1;
    if (qs[0] != ks[0] || !heads_agree || qs[3] != ks[3] || qs[3] == 0 || memcmp(ks, vs, 3 * sizeof *ks) != 0)
        return false;
    struct shape scores = q.shape, shape = q.shape;
    scores.dims[rank - 1] = ks[2];
    shape.dims[rank - 1] = vs[3];
    if (!read_scale(run, spelled, rank, &attention.scale) || !read_masks(run, spelled, &scores, &attention))
        return false;

    struct tensor y = attend(run, &attention);
    y = reshaped(run, &y, shape);
    set_value(run, node->outputs[0], &y);
    return true;
}

/* Inputs: those that its state names. */
const struct op fused_attention = {"halfk.Attention", .run = run_spelled_attention};
