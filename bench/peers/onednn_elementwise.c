#include "cases/elementwise.h"
#include "onednn.h"

enum { A, B, OUTPUT };

/* Its algorithm is undefined if oneDNN has none. */
static eltwise function_for(const elementwise_problem *p) {
    switch (p->kind.operation) {
    case HALFK_COPY: return eltwise_for((halfk_activation){p->kind.activation, 0, 0});
    case HALFK_EXP: return (eltwise){dnnl_eltwise_exp, 0, 0};
    case HALFK_LOG: return (eltwise){dnnl_eltwise_log, 0, 0};
    case HALFK_SQRT: return (eltwise){dnnl_eltwise_sqrt, 0, 0};
    case HALFK_SOFTPLUS: return (eltwise){dnnl_eltwise_soft_relu, 1, 0};
    case HALFK_POWER: return (eltwise){dnnl_eltwise_pow, 1, (float)element(p->b, p->type, 0)};
    default: return (eltwise){dnnl_alg_kind_undef, 0, 0};
    }
}

static bool is_binary(elementwise_kind kind) {
    return kind.operation == HALFK_ADD || kind.operation == HALFK_MULTIPLY;
}

static dnnl_status_t plan_elementwise(dnnl_primitive_desc_t *plan, const elementwise_problem *p,
                                      const tensor *tensors, dnnl_data_type_t type) {
    dnnl_engine_t engine = onednn_engine();
    dnnl_memory_desc_t a = describe(&tensors[A], type, tensors[A].layout),
                       output = describe(&tensors[OUTPUT], type, dnnl_ab);
    if (p->kind.transposes) return dnnl_reorder_primitive_desc_create(plan, a, engine, output, engine, NULL);
    if (is_binary(p->kind))
        return dnnl_binary_primitive_desc_create(
            plan, engine, p->kind.operation == HALFK_ADD ? dnnl_binary_add : dnnl_binary_mul, a,
            describe(&tensors[B], type, dnnl_ab), output, NULL);
    eltwise step = function_for(p);
    return dnnl_eltwise_forward_primitive_desc_create(plan, engine, dnnl_forward_inference, step.algorithm, a,
                                                      output, step.alpha, step.beta, NULL);
}

void enter_onednn_elementwise(const elementwise_problem *p) {
    dnnl_dim_t rows = (dnnl_dim_t)p->rows, columns = (dnnl_dim_t)p->columns;
    const tensor tensors[] = {
        [A] = {DNNL_ARG_SRC,
               2,
               {rows, columns},
               p->kind.transposes ? dnnl_ba : dnnl_ab,
               as_floats(p->a, p->type, p->rows * p->columns)},
        [B] = {DNNL_ARG_SRC_1,
               2,
               {(dnnl_dim_t)p->b_rows, (dnnl_dim_t)p->b_columns},
               dnnl_ab,
               as_floats(is_binary(p->kind) ? p->b : NULL, p->type, p->b_rows * p->b_columns)},
        [OUTPUT] = {DNNL_ARG_DST, 2, {rows, columns}, dnnl_ab, NULL}};
    contender entrant = p->shared;
    entrant.name = onednn_peer.name;
    entrant.role = PEER;
    for (const type_mix *types = type_mixes; types < type_mixes + LENGTH(type_mixes); types++) {
        dnnl_primitive_desc_t plan;
        if (types->weights == types->data && plan_elementwise(&plan, p, tensors, types->data) == dnnl_success)
            enter_implementations(entrant, plan, tensors, *types, dnnl_ab);
    }
    admit_if_absent();
}
