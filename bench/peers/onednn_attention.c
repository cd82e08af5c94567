/* A product, softmax in place, and a product. Q is scaled ahead of time, and the heads that share K and V are
 * one matrix. */
#include "cases/attention.h"
#include "onednn.h"

#include <math.h>
#include <string.h>

enum { Q, K, SCORES, V, OUTPUT };
enum { STEPS = 3 };

static bool plan_steps(dnnl_primitive_desc_t *plans, const tensor *tensors, type_mix types,
                       dnnl_format_tag_t k_layout) {
    dnnl_engine_t engine = onednn_engine();
    dnnl_memory_desc_t scores = describe(&tensors[SCORES], types.data, dnnl_abc);
    return dnnl_matmul_primitive_desc_create(&plans[0], engine, describe(&tensors[Q], types.data, dnnl_abc),
                                             describe(&tensors[K], types.weights, k_layout), NULL, scores,
                                             NULL) == dnnl_success &&
           dnnl_softmax_forward_primitive_desc_create(&plans[1], engine, dnnl_forward_inference,
                                                      dnnl_softmax_accurate, scores, scores, 2,
                                                      NULL) == dnnl_success &&
           dnnl_matmul_primitive_desc_create(
               &plans[2], engine, scores, describe(&tensors[V], types.weights, dnnl_abc), NULL,
               describe(&tensors[OUTPUT], types.data, dnnl_abc), NULL) == dnnl_success;
}

static bool is_reference(const char *implementation) { return strncmp(implementation, "ref", 3) == 0; }

static void enter_steps(contender entrant, const dnnl_primitive_desc_t *plans, const tensor *tensors) {
    chain *c = new_chain();
    const char *implementation = add_step(c, plans[0]);
    if (is_reference(implementation)) return;
    bind_values(c, &tensors[Q]);
    rotate_memory(c, bind_values(c, &tensors[K]));
    dnnl_memory_t scores = bind_new(c, DNNL_ARG_DST);
    if (is_reference(add_step(c, plans[1]))) return;
    bind_memory(c, DNNL_ARG_SRC, scores);
    bind_memory(c, DNNL_ARG_DST, scores);
    if (is_reference(add_step(c, plans[2]))) return;
    bind_memory(c, DNNL_ARG_SRC, scores);
    rotate_memory(c, bind_values(c, &tensors[V]));
    entrant.form = text("%s, %s", entrant.form, implementation);
    enter_chain(entrant, c, bind_new(c, DNNL_ARG_DST), &tensors[OUTPUT]);
}

void enter_onednn_attention(const attention_problem *p) {
    const halfk_attention_args *args = &p->args;
    size_t q_elements = args->heads * args->queries * args->head_size,
           k_elements = args->kv_heads * args->keys * args->head_size;
    float *q = as_floats(args->q.data, args->q.type, q_elements);
    for (size_t i = 0; i < q_elements; i++) q[i] /= sqrtf((float)args->head_size);
    dnnl_dim_t groups = (dnnl_dim_t)args->kv_heads,
               rows = (dnnl_dim_t)(args->heads / args->kv_heads * args->queries);
    dnnl_dim_t keys = (dnnl_dim_t)args->keys, size = (dnnl_dim_t)args->head_size;
    const tensor tensors[] = {[Q] = {DNNL_ARG_SRC, 3, {groups, rows, size}, dnnl_abc, q},
                              [K] = {DNNL_ARG_WEIGHTS,
                                     3,
                                     {groups, size, keys},
                                     dnnl_acb,
                                     as_floats(args->k.data, args->k.type, k_elements)},
                              [SCORES] = {DNNL_ARG_DST, 3, {groups, rows, keys}, dnnl_abc, NULL},
                              [V] = {DNNL_ARG_WEIGHTS,
                                     3,
                                     {groups, keys, size},
                                     dnnl_abc,
                                     as_floats(args->v.data, args->v.type, k_elements)},
                              [OUTPUT] = {DNNL_ARG_DST, 3, {groups, rows, size}, dnnl_abc, NULL}};
    contender entrant = p->shared;
    entrant.name = onednn_peer.name;
    entrant.role = PEER;
    for (size_t form = 0; form < 2 * LENGTH(type_mixes); form++) {
        type_mix types = type_mixes[form / 2];
        bool is_transposed = form % 2;
        dnnl_primitive_desc_t plans[STEPS] = {0};
        entrant.form =
            text("%s x %s, K %s", types.data == dnnl_f16 ? "f16" : "f32",
                 types.weights == dnnl_f16 ? "f16" : "f32", is_transposed ? "transposed ahead" : "as it is");
        if (mix_races(types) && plan_steps(plans, tensors, types, is_transposed ? dnnl_abc : dnnl_acb))
            enter_steps(entrant, plans, tensors);
        for (size_t i = 0; i < STEPS; i++) dnnl_primitive_desc_destroy(plans[i]);
    }
    admit_if_absent();
}
