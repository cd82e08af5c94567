/* Attention that a model writes as products and a softmax. */
#include <math.h>
#include <string.h>

#include "operators/attend.h"

/* What input `sizes`, if it is given, reshapes a shape to. */
static struct shape target_of(const struct run *run, size_t sizes, struct shape from) {
    if (!input_of(run->node, sizes)) return from;
    return reshape_target(input(run, sizes), run->node->parameters.fused_attention.allows_zero[sizes], &from);
}

static struct tensor reshaped_by(struct run *run, const struct tensor *t, size_t sizes) {
    return reshaped(run, t, target_of(run, sizes, t->shape));
}

static struct tensor transposed(const struct tensor *t) {
    if (t->shape.rank < 2) fail("K has no rows");
    return with_axis_moved(t, t->shape.rank - 1, t->shape.rank - 2);
}

static struct shape transposed_shape(struct shape shape) {
    return shape.rank < 2 ? shape : transposed(&(struct tensor){.shape = shape}).shape;
}

/* ---- In one kernel ---- */

/* Keys or values. If the model only repeats their heads, each is here once, so that nothing is copied. */
struct heads {
    struct tensor distinct;
    struct shape shape; /* as the model has them */
    size_t repeats;
};

static struct heads read_heads(struct run *run, const struct tensor *t, size_t sizes) {
    struct shape shape = target_of(run, sizes, t->shape);
    const size_t *dims = t->shape.dims;
    if (t->shape.rank != 5 || t->strides[2] != 0 || dims[2] == 0 ||
        !same_shape(&shape, &SHAPE(dims[0], dims[1] * dims[2], dims[3], dims[4])))
        return (struct heads){reshaped(run, t, shape), shape, 1};
    struct tensor once = sliced(t, 2, 0, 1);
    return (struct heads){reshaped(run, &once, SHAPE(dims[0], dims[1], dims[3], dims[4])), shape, dims[2]};
}

/* Whether flattening K, transposing it and restoring it comes to a plain transpose. */
static bool is_plain_transpose(const struct run *run, const struct shape *k) {
    if (!input_of(run->node, ATTENTION_K_FLAT)) return true;
    struct shape flat = transposed_shape(target_of(run, ATTENTION_K_FLAT, *k)), plain = transposed_shape(*k);
    struct shape whole = target_of(run, ATTENTION_K_WHOLE, flat);
    return flat.rank == 3 && same_shape(&whole, &plain) && flat.dims[1] == last_dim(k) &&
           flat.dims[2] == last_dim(&plain);
}

static struct tensor with_rank_4(const struct tensor *t) {
    struct shape shape = common_shape(&t->shape, &SHAPE(1, 1, 1, 1));
    return broadcast(t, &shape);
}

static bool run_in_one_kernel(struct run *run) {
    const struct fused_attention_parameters *p = &run->node->parameters.fused_attention;
    const struct tensor *q = input(run, ATTENTION_Q), *scale = input(run, ATTENTION_SCALE),
                        *mask = input(run, ATTENTION_MASK);
    struct heads k = read_heads(run, input(run, ATTENTION_K), ATTENTION_K_HEADS);
    struct heads v = read_heads(run, input(run, ATTENTION_V), ATTENTION_V_HEADS);
    size_t rank = q->shape.rank;
    if (rank < 2 || rank > 4 || k.shape.rank != rank || v.shape.rank != rank || k.repeats != v.repeats ||
        (p->softmax.axis != -1 && p->softmax.axis != (int64_t)rank - 1) || !is_plain_transpose(run, &k.shape))
        return false;
    if (p->is_k_transposed) k.distinct = transposed(&k.distinct);

    struct attention attention = {with_rank_4(q), with_rank_4(&k.distinct), with_rank_4(&v.distinct), *mask,
                                  .scale = p->scale * (length_of(scale) ? float_at(scale, 0) : 1)};
    const size_t *qs = attention.q.shape.dims, *ks = attention.k.shape.dims, *vs = attention.v.shape.dims;
    struct shape scores = q->shape, shape = q->shape;
    scores.dims[rank - 1] = ks[2];
    shape.dims[rank - 1] = vs[3];
    bool heads_agree = ks[1] * k.repeats == qs[1] || ks[1] * k.repeats == 1;
    if (qs[0] != ks[0] || !heads_agree || qs[3] != ks[3] || qs[3] == 0 ||
        memcmp(ks, vs, 3 * sizeof *ks) != 0 || !broadcasts_to(&mask->shape, &scores) ||
        scale->shape.rank > rank || !isfinite(attention.scale))
        return false;

    struct shape restored = target_of(run, ATTENTION_SCORES, scores);
    if (!same_shape(&restored, &scores)) return false;

    struct tensor y = attend(run, &attention);
    if (!p->softmax.zeroes_masked_rows) fill_masked_rows(run, &attention, &y, NAN);
    give(run, 0, reshaped(run, &y, shape));
    return true;
}

/* ---- Step by step, for any shapes ---- */

void run_fused_attention(struct run *run) {
    if (run_in_one_kernel(run)) return;
    log_unfused(run);
    const struct fused_attention_parameters *p = &run->node->parameters.fused_attention;
    struct tensor k = reshaped_by(run, input(run, ATTENTION_K), ATTENTION_K_HEADS);
    struct tensor v = reshaped_by(run, input(run, ATTENTION_V), ATTENTION_V_HEADS), scale = scalar(&p->scale),
                  none = {0};
    k = reshaped_by(run, &k, ATTENTION_K_FLAT);
    if (!p->is_k_transposed) k = transposed(&k);
    k = reshaped_by(run, &k, ATTENTION_K_WHOLE);
    scale = combined(run, &scale, HALFK_MULTIPLY, input(run, ATTENTION_SCALE), NO_ACTIVATION);

    struct tensor scores = multiplied(run, input(run, ATTENTION_Q), &k, &none);
    scores = combined(run, &scores, HALFK_MULTIPLY, &scale, NO_ACTIVATION);
    scores = combined(run, &scores, HALFK_ADD, input(run, ATTENTION_MASK), NO_ACTIVATION);
    scores = reshaped_by(run, &scores, ATTENTION_SCORES);
    scores = softmax_of(run, &scores, &p->softmax);
    give(run, 0, multiplied(run, &scores, &v, &none));
}
