/* XNNPACK's fp16 operators, through the interface of 2022 that Debian 12 ships. They round every sum to fp16.
 */
#include "peers.h"

#include <math.h>
#include <xnnpack.h>

static const char name[] = "XNNPACK";
static pthreadpool_t workers; /* NULL: the calling thread */

static void begin(void) {
    if (xnn_initialize(NULL) != xnn_status_success) fail("XNNPACK cannot start on this CPU");
    if (!workers && options.pool.threads > 1) workers = pthreadpool_create(options.pool.threads);
}

static void run(void *operation) {
    if (xnn_run_operator(operation, workers) != xnn_status_success) fail("XNNPACK failed");
}

static void destroy(void *operation) { xnn_delete_operator(operation); }

/* `status` is what creating the operation and setting it up came to. */
static void enter_operation(contender entrant, xnn_operator_t operation, enum xnn_status status,
                            void *output) {
    if (operation) defer(destroy, operation);
    if (status != xnn_status_success) {
        enter_unable(name, PEER, "no fp16 operator for this case on this CPU");
        return;
    }
    entrant.form = "f16";
    entrant.run = run;
    entrant.context = operation;
    entrant.own_threads = workers != NULL;
    entrant.result = output;
    enter(entrant);
}

static void enter_gemm(const gemm_problem *p) {
    halfk_activation limits = p->activation;
    if (limits.kind == HALFK_IDENTITY) limits = (halfk_activation){HALFK_CLIP, -INFINITY, INFINITY};
    if (limits.kind == HALFK_RELU) limits = (halfk_activation){HALFK_CLIP, 0, INFINITY};
    if (limits.kind != HALFK_CLIP) {
        enter_unable(name, PEER, "it fuses only a clip");
        return;
    }
    begin();
    void *c = allocate(p->m * p->n, sizeof(halfk_f16));
    xnn_operator_t operation = NULL;
    enum xnn_status status =
        xnn_create_fully_connected_nc_f16(p->k, p->n, p->k, p->n, p->b, p->bias, limits.alpha, limits.beta,
                                          XNN_FLAG_TRANSPOSE_WEIGHTS, &operation);
    if (operation) status = xnn_setup_fully_connected_nc_f16(operation, p->m, p->a, c, workers);
    enter_operation(gemm_contender(p, name, PEER), operation, status, c);
}

static void enter_window(const window_problem *p) {
    const halfk_window *w = &p->window;
    size_t height = p->shape.height, width = p->shape.width, channels = p->shape.channels;
    begin();
    void *output = allocate(shape_elements(p->output_shape), sizeof(halfk_f16));
    xnn_operator_t operation = NULL;
    enum xnn_status status = xnn_status_unsupported_parameter;
    if (p->kind == DEPTHWISE) {
        status = xnn_create_convolution2d_nhwc_f16(
            w->pad_top, w->pad_right, w->pad_bottom, w->pad_left, w->height, w->width, w->stride_h,
            w->stride_w, 1, 1, channels, 1, 1, channels, channels, p->filter, p->bias, -INFINITY, INFINITY,
            XNN_FLAG_DEPTHWISE_CONVOLUTION, &operation);
        if (operation)
            status = xnn_setup_convolution2d_nhwc_f16(operation, 1, height, width, p->input, output, workers);
    } else if (p->kind == MAX_POOL) {
        status = xnn_create_max_pooling2d_nhwc_f16(
            w->pad_top, w->pad_right, w->pad_bottom, w->pad_left, w->height, w->width, w->stride_h,
            w->stride_w, 1, 1, channels, channels, channels, -INFINITY, INFINITY, 0, &operation);
        if (operation)
            status = xnn_setup_max_pooling2d_nhwc_f16(operation, 1, height, width, p->input, output, workers);
    } else if (p->global) {
        status = xnn_create_global_average_pooling_nwc_f16(channels, channels, channels, -INFINITY, INFINITY,
                                                           0, &operation);
        if (operation)
            status = xnn_setup_global_average_pooling_nwc_f16(operation, 1, height * width, p->input, output,
                                                              workers);
    }
    enter_operation(window_contender(p, name, PEER), operation, status, output);
}

static const char *version(void) { return XNNPACK_VERSION; }

const peer xnnpack_peer = {name, version, .enter_gemm = enter_gemm, .enter_window = enter_window};
