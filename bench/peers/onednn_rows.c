#include "cases/rows.h"
#include "onednn.h"

static dnnl_status_t plan_rows(dnnl_primitive_desc_t *plan, row_operation operation,
                               dnnl_memory_desc_t matrix) {
    if (operation == SOFTMAX || operation == LOG_SOFTMAX)
        return dnnl_softmax_forward_primitive_desc_create(
            plan, onednn_engine(), dnnl_forward_inference,
            operation == SOFTMAX ? dnnl_softmax_accurate : dnnl_softmax_log, matrix, matrix, 1, NULL);
    unsigned flags = dnnl_use_scale | (operation == LAYER_NORM ? dnnl_use_shift : dnnl_rms_norm);
    return dnnl_layer_normalization_forward_primitive_desc_create(
        plan, onednn_engine(), dnnl_forward_inference, matrix, matrix, NULL, NORM_EPSILON, flags, NULL);
}

void enter_onednn_rows(const rows_problem *p) {
    dnnl_dim_t rows = (dnnl_dim_t)p->rows, columns = (dnnl_dim_t)p->columns;
    const tensor tensors[] = {
        {DNNL_ARG_SRC, 2, {rows, columns}, dnnl_ab, as_floats(p->input, p->type, p->rows * p->columns)},
        {DNNL_ARG_SCALE, 1, {columns}, dnnl_a, as_floats(p->gain, p->type, p->columns)},
        {DNNL_ARG_SHIFT, 1, {columns}, dnnl_a, as_floats(p->bias, p->type, p->columns)},
        {DNNL_ARG_DST, 2, {rows, columns}, dnnl_ab, NULL}};
    contender entrant = p->shared;
    entrant.name = onednn_peer.name;
    entrant.role = PEER;
    for (const type_mix *types = type_mixes; types < type_mixes + LENGTH(type_mixes); types++) {
        dnnl_primitive_desc_t plan;
        if (types->weights == types->data &&
            plan_rows(&plan, p->operation, describe(tensors, types->data, dnnl_ab)) == dnnl_success)
            enter_implementations(entrant, plan, tensors, *types, dnnl_ab);
    }
    admit_if_absent();
}
