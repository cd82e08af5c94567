#include "cases/reduce.h"
#include "onednn.h"

void enter_onednn_reduce(const reduce_problem *p) {
    const halfk_reduce_args *args = &p->args;
    dnnl_dim_t outer = (dnnl_dim_t)args->outer, inner = (dnnl_dim_t)args->inner;
    float *input = as_floats(args->input, args->input_type, args->outer * args->length * args->inner);
    int rank = inner > 1 ? 3 : 2; /* a last axis of 1 would leave it only reference code */
    dnnl_format_tag_t layout = inner > 1 ? dnnl_abc : dnnl_ab;
    const tensor tensors[] = {{DNNL_ARG_SRC, rank, {outer, (dnnl_dim_t)args->length, inner}, layout, input},
                              {DNNL_ARG_DST, rank, {outer, 1, inner}, layout, NULL}};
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
                &plan, onednn_engine(), algorithm, describe(&tensors[0], types->data, layout),
                describe(&tensors[1], types->data, layout), 2, 0, NULL) == dnnl_success)
            enter_implementations(entrant, plan, tensors, *types, layout);
    }
    admit_if_absent();
}
