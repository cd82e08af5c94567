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
    if (t->shape.dims[3] > 1 && t->strides[3] != 1) return dense(run, t, t->type);
    struct tensor rows = *t;
    rows.strides[3] = 1;
    return rows;
}

struct tensor attend(struct run *run, struct attention *attention) {
    const size_t *qs = attention->q.shape.dims, *ks = attention->k.shape.dims, *vs = attention->v.shape.dims;
    if (qs[0] != ks[0] || qs[3] != ks[3] || memcmp(ks, vs, 3 * sizeof *ks) != 0)
        fail("the shapes of the queries, keys and values do not agree");
    struct shape shape = SHAPE(qs[0], qs[2], qs[1], vs[3]);
    struct tensor tokens = temporary(run, result_type(run, 0, &shape), shape, NULL),
                  y = with_axis_moved(&tokens, 2, 1);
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
        .scale = isnan(attention->scale) ? NULL : &attention->scale,
        .softcap = attention->softcap,
        .precision = run->precision,
        .output = y.data,
        .output_strides = y.strides,
        .output_type = to_halfk(y.type),
    };
    check_halfk(halfk_attention(&args, run->pool));
    return y;
}
