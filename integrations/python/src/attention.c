/* PyTorch's scaled_dot_product_attention. */
#include "functions.h"
#include "layer.h"

#include <math.h>
#include <string.h>

enum { BATCH, HEAD, ROW, ELEMENT };

static bool fit_each_other(const struct array *q, const struct array *k, const struct array *v,
                           bool grouped) {
    if (q->rank != 4 || k->rank != 4 || v->rank != 4 || k->type != q->type || v->type != q->type)
        return false;
    return k->shape[BATCH] == q->shape[BATCH] && k->shape[ELEMENT] == q->shape[ELEMENT] &&
           memcmp(k->shape, v->shape, ELEMENT * sizeof *k->shape) == 0 &&
           (grouped || k->shape[HEAD] == q->shape[HEAD]);
}

static void make_rows_contiguous(struct call *call, struct array *a) {
    if (a->type == HALFK_BF16 || a->strides[ELEMENT] != 1) replace_by_copy(call, a, computed_type(a->type));
}

/* Each value is converted once, however often the mask repeats it. */
static void make_additive(struct call *call, struct array *mask) {
    if (mask->type != HALFK_BOOL && mask->type != HALFK_BF16) return;
    const struct array scores = *mask;
    for (size_t i = 0; i < mask->rank; i++)
        if (mask->strides[i] == 0) mask->shape[i] = 1;
    widen(call, mask);
    if (mask->type == HALFK_BOOL) {
        static const ptrdiff_t repeat[4];
        mask->type = HALFK_F32;
        lay_out(mask);
        make_temporary(call, mask);
        halfk_elementwise_args args = {.operation = HALFK_SELECT,
                                       .rank = mask->rank,
                                       .shape = mask->shape,
                                       .a = {&(float){0}, HALFK_F32, repeat},
                                       .b = {&(float){-INFINITY}, HALFK_F32, repeat},
                                       .output = mask->data,
                                       .output_type = mask->type,
                                       .condition = view_of(&scores)};
        STEP(call, halfk_elementwise(&args, &call->pool));
    }
    broadcast(mask, &scores);
}

PyObject *py_attention(PyObject *module, PyObject *arguments) {
    (void)module;
    struct array q, k, v, mask;
    int causal, grouped;
    PyObject *given_scale;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&pOpn", read_floats, &q, read_floats, &k, read_floats, &v,
                          read_optional_mask, &mask, &causal, &given_scale, &grouped, &threads))
        return NULL;
    float scale = given_scale == Py_None ? 0 : (float)PyFloat_AsDouble(given_scale);
    if (PyErr_Occurred()) return NULL;
    if (!fit_each_other(&q, &k, &v, grouped))
        return refuse("the queries, keys and values do not fit each other");
    const size_t queries = q.shape[ROW], keys = k.shape[ROW];
    const struct array scores = {.rank = 4, .shape = {q.shape[BATCH], q.shape[HEAD], queries, keys}};
    bool mask_has_its_type = mask.type == q.type || mask.type == HALFK_BOOL || mask.type == HALFK_F32;
    if (mask.data && (causal || !mask_has_its_type || !broadcast(&mask, &scores)))
        return refuse("the mask does not fit the scores");
    if (causal && queries > keys) return refuse("causal attention has more queries than keys");

    /* Models call view() on the result, so it is laid out as PyTorch's would be. */
    struct array y = q;
    y.shape[ELEMENT] = v.shape[ELEMENT];
    if (have_same_shape(&y, &q) && q.strides[ELEMENT] == 1 && k.strides[ELEMENT] == 1 &&
        v.strides[ELEMENT] == 1)
        lay_out_like(&y, &q);
    else
        lay_out(&y);

    struct call call = begin_call(host_pool((size_t)threads));
    make_rows_contiguous(&call, &q);
    make_rows_contiguous(&call, &k);
    make_rows_contiguous(&call, &v);
    make_additive(&call, &mask);
    struct array output = start_result(&call, &y);
    halfk_attention_args args = {.batch = q.shape[BATCH],
                                 .heads = q.shape[HEAD],
                                 .kv_heads = k.shape[HEAD],
                                 .queries = queries,
                                 .keys =
                                     causal ? queries : keys, /* PyTorch's first query sees only one key */
                                 .head_size = q.shape[ELEMENT],
                                 .value_size = v.shape[ELEMENT],
                                 .q = view_of(&q),
                                 .k = view_of(&k),
                                 .v = view_of(&v),
                                 .mask = view_of(&mask),
                                 .causal = causal,
                                 .scale = given_scale == Py_None ? NULL : &scale,
                                 .precision = HALFK_NORMWISE,
                                 .output = output.data,
                                 .output_strides = output.strides,
                                 .output_type = output.type};
    flush_subnormals(&call);
    STEP(&call, halfk_attention(&args, &call.pool));
    finish_result(&call, &y, &output);
    return export_result(&call, &y);
}
