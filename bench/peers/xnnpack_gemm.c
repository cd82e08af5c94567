#include "cases/gemm.h"
#include "xnnpack_operator.h"

#include <math.h>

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
    xnn_operator_t operation = NULL;
    enum xnn_status status =
        xnn_create_fully_connected_nc_f16(p->k, p->n, p->k, p->n, p->b, p->bias, limits.alpha, limits.beta,
                                          XNN_FLAG_TRANSPOSE_WEIGHTS, &operation);
    if (operation) status = xnn_setup_fully_connected_nc_f16(operation, p->m, p->a, c, workers);
    enter_operation(gemm_contender(p, xnnpack_peer.name, PEER), operation, status, c);
}
