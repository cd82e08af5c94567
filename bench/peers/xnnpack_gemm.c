#include "cases/gemm.h"
#include "harness/cold.h"
#include "xnnpack_operator.h"

#include <math.h>

enum { OPERATOR_BYTES = 1024 }; /* about what an operator holds beside its weights */

void enter_xnnpack_gemm(const gemm_problem *p) {
    halfk_activation limits = p->activation;
    if (limits.kind == HALFK_IDENTITY) limits = (halfk_activation){HALFK_CLIP, -INFINITY, INFINITY};
    if (limits.kind == HALFK_RELU) limits = (halfk_activation){HALFK_CLIP, 0, INFINITY};
    if (limits.kind != HALFK_CLIP) {
        enter_unable(xnnpack_peer.name, PEER, "it fuses only a clip");
        return;
    }
    pthreadpool_t workers = xnnpack_workers();
    void *c = allocate(p->m * p->n, sizeof(halfk_f16));
    size_t count = cold_copies(p->k * p->n * sizeof *p->b + OPERATOR_BYTES);
    xnn_operator_t *copies = (xnn_operator_t *)allocate(count, sizeof(xnn_operator_t));
    enum xnn_status status = xnn_status_success;
    for (size_t i = 0; i < count && status == xnn_status_success; i++) {
        status = xnn_create_fully_connected_nc_f16(p->k, p->n, p->k, p->n, p->b, p->bias, limits.alpha,
                                                   limits.beta, XNN_FLAG_TRANSPOSE_WEIGHTS, &copies[i]);
        if (copies[i]) status = xnn_setup_fully_connected_nc_f16(copies[i], p->m, p->a, c, workers);
    }
    enter_operations(gemm_contender(p, xnnpack_peer.name, PEER), copies, count, status, c);
}
