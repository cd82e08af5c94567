#include "cases/gemm.h"
#include "onednn.h"

void enter_onednn_gemm(const gemm_problem *p) {
    static const dnnl_format_tag_t weight_layouts[] = {dnnl_format_tag_any, dnnl_ab, dnnl_ba};
    dnnl_primitive_attr_t attributes = fuse(NULL, p->activation);
    dnnl_dim_t m = (dnnl_dim_t)p->m, n = (dnnl_dim_t)p->n, k = (dnnl_dim_t)p->k;
    const tensor tensors[] = {{DNNL_ARG_SRC, 2, {m, k}, dnnl_ab, widen(p->a, p->m * p->k)},
                              {DNNL_ARG_WEIGHTS, 2, {k, n}, dnnl_ab, widen(p->b, p->k * p->n)},
                              {DNNL_ARG_BIAS, 2, {1, n}, dnnl_ab, widen(p->bias, p->n)},
                              {DNNL_ARG_DST, 2, {m, n}, dnnl_ab, NULL}};
    const tensor *a = &tensors[0], *b = &tensors[1], *bias = &tensors[2], *c = &tensors[3];
    for (const type_mix *types = type_mixes; types < type_mixes + LENGTH(type_mixes); types++) {
        for (size_t i = 0; i < LENGTH(weight_layouts); i++) {
            dnnl_primitive_desc_t plan;
            dnnl_status_t status =
                dnnl_matmul_primitive_desc_create(&plan, onednn_engine(), describe(a, types->data, dnnl_ab),
                                                  describe(b, types->weights, weight_layouts[i]),
                                                  p->bias ? describe(bias, types->data, dnnl_ab) : NULL,
                                                  describe(c, types->data, dnnl_ab), attributes);
            if (status == dnnl_success)
                enter_implementations(gemm_contender(p, onednn_peer.name, PEER), plan, tensors, *types,
                                      weight_layouts[i]);
        }
    }
    admit_if_absent();
}
