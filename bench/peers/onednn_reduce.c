#include "cases/reduce.h"
#include "onednn.h"

void enter_onednn_reduce(const reduce_problem *p) {
    const halfk_reduce_args *args = &p->args;
    dnnl_dim_t outer = (dnnl_dim_t)args->outer, inner = (dnnl_dim_t)args->inner;
    float *input = as_floats(args->input, args->input_type, args->outer * args->length * args->inner);
    const tensor tensors[] = {{DNNL_ARG_SRC, 3, {outer, (dnnl_dim_t)args->length, inner}, dnnl_abc, input},
                              {DNNL_ARG_DST, 3, {outer, 1, inner}, dnnl_abc, NULL}};
    dnnl_alg_kind_t algorithm = args->reduction == HALFK_REDUCE_MEAN  ? dnnl_reduction_mean
                                : args->reduction == HALFK_REDUCE_MAX ? dnnl_reduction_max
                                                                      : dnnl_reduction_norm_lp_sum;
    contender entrant = p->shared;
    entrant.name = onednn_peer.name;
    entrant.role = PEER;
    for (const type_mix *types = type_mixes; types < type_mixes + LENGTH(type_mixes); types++) {
        dnnl_primitive_desc_t plan;
        if (types->weights == types->data &&
            dnnl_reduction_primitive_desc_create(
                &plan, onednn_engine(), algorithm, describe(&tensors[0], types->data, dnnl_abc),
                describe(&tensors[1], types->data, dnnl_abc), 2, 0, NULL) == dnnl_success)
            enter_implementations(entrant, plan, tensors, *types, dnnl_abc);
    }
    admit_if_absent();
}
