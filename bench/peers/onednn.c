/* oneDNN. Its forms are each mix of types, each layout, and each implementation but the reference ones. It
 * gets its inputs already converted to the form's types and layouts, and may leave its output in them. */
#include "peers.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>
#include <string.h>

enum { MOST_ARGUMENTS = 4 };

static const char name[] = "oneDNN";
static dnnl_engine_t engine;
static dnnl_stream_t stream;

typedef struct {
    dnnl_data_type_t data, weights;
} type_mix;

static const type_mix type_mixes[] = {{dnnl_f16, dnnl_f16}, {dnnl_f32, dnnl_f16}, {dnnl_f32, dnnl_f32}};

/* An argument as the benchmark holds it. In a list of them, the output is last. */
typedef struct {
    int argument;
    int rank;
    dnnl_dims_t dims;
    dnnl_format_tag_t layout;
    float *values; /* NULL: the argument is absent, or is the output */
} tensor;

static void require(dnnl_status_t status) {
    if (status != dnnl_success) fail("oneDNN failed: %s", dnnl_status2str(status));
}

static void destroy_description(void *object) { dnnl_memory_desc_destroy(object); }
static void destroy_memory(void *object) { dnnl_memory_destroy(object); }
static void destroy_attributes(void *object) { dnnl_primitive_attr_destroy(object); }
static void destroy_primitive(void *object) { dnnl_primitive_destroy(object); }

static void begin(void) {
    if (engine) return;
    omp_set_num_threads((int)options.pool.threads);
    require(dnnl_engine_create(&engine, dnnl_cpu, 0));
    require(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
}

static dnnl_memory_desc_t describe(const tensor *t, dnnl_data_type_t type, dnnl_format_tag_t layout) {
    dnnl_memory_desc_t description;
    require(dnnl_memory_desc_create_with_tag(&description, t->rank, t->dims, type, layout));
    defer(destroy_description, description);
    return description;
}

/* NULL values: new memory. */
static dnnl_memory_t make_memory(const_dnnl_memory_desc_t description, void *values) {
    dnnl_memory_t memory;
    if (!values) values = allocate(dnnl_memory_desc_get_size(description), 1);
    require(dnnl_memory_create(&memory, description, engine, values));
    defer(destroy_memory, memory);
    return memory;
}

static dnnl_primitive_t make_primitive(const_dnnl_primitive_desc_t plan) {
    dnnl_primitive_t primitive;
    require(dnnl_primitive_create(&primitive, plan));
    defer(destroy_primitive, primitive);
    return primitive;
}

static void reorder(dnnl_memory_t from, dnnl_memory_t to) {
    const_dnnl_memory_desc_t source, destination;
    require(dnnl_memory_get_memory_desc(from, &source));
    require(dnnl_memory_get_memory_desc(to, &destination));
    dnnl_primitive_desc_t plan;
    require(dnnl_reorder_primitive_desc_create(&plan, source, engine, destination, engine, NULL));
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    require(dnnl_primitive_execute(make_primitive(plan), stream, LENGTH(arguments), arguments));
    dnnl_primitive_desc_destroy(plan);
}

/* ---- Any primitive as a contender ---- */

typedef struct {
    dnnl_primitive_t primitive;
    int count;
    dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
    dnnl_memory_t output, plain_output;
} prepared_call;

/* On OpenMP, execute returns when the work is done. */
static void run(void *context) {
    const prepared_call *call = context;
    require(dnnl_primitive_execute(call->primitive, stream, call->count, call->arguments));
}

static void fetch(void *context) {
    const prepared_call *call = context;
    reorder(call->output, call->plain_output);
}

static dnnl_memory_t add_argument(prepared_call *call, const_dnnl_primitive_desc_t plan, int argument) {
    dnnl_memory_t memory =
        make_memory(dnnl_primitive_desc_query_md(plan, dnnl_query_exec_arg_md, argument), NULL);
    call->arguments[call->count++] = (dnnl_exec_arg_t){argument, memory};
    return memory;
}

static void enter_implementation(contender entrant, const_dnnl_primitive_desc_t plan, const tensor *tensors) {
    prepared_call *call = allocate(1, sizeof *call);
    call->primitive = make_primitive(plan);
    const tensor *t = tensors;
    for (; t->argument != DNNL_ARG_DST; t++)
        if (t->values)
            reorder(make_memory(describe(t, dnnl_f32, t->layout), t->values),
                    add_argument(call, plan, t->argument));
    call->output = add_argument(call, plan, DNNL_ARG_DST);
    call->plain_output = make_memory(describe(t, dnnl_f32, t->layout), NULL);

    void *result;
    require(dnnl_memory_get_data_handle(call->plain_output, &result));
    entrant.run = run;
    entrant.fetch = fetch;
    entrant.context = call;
    entrant.result = result;
    entrant.result_type = HALFK_F32;
    enter(entrant);
}

/* Consumes the plan. */
static void enter_implementations(contender entrant, dnnl_primitive_desc_t plan, const tensor *tensors,
                                  type_mix types, dnnl_format_tag_t layout) {
    const char *type_names = dnnl_dt2str(types.data);
    if (types.weights != types.data) type_names = text("%s x %s", type_names, dnnl_dt2str(types.weights));
    do {
        const char *implementation;
        require(dnnl_primitive_desc_query(plan, dnnl_query_impl_info_str, 0, (void *)&implementation));
        entrant.form = text("%s, layout %s, %s", type_names, dnnl_fmt_tag2str(layout), implementation);
        if (strncmp(implementation, "ref", 3) != 0) enter_implementation(entrant, plan, tensors);
    } while (dnnl_primitive_desc_next_impl(plan) == dnnl_success);
    dnnl_primitive_desc_destroy(plan);
}

static void admit_if_absent(void) {
    if (!has_entered(name)) enter_unable(name, PEER, "it has only reference code for this");
}

/* ---- GEMM ---- */

static dnnl_primitive_attr_t fuse(halfk_activation activation) {
    const struct {
        dnnl_alg_kind_t algorithm;
        float alpha, beta;
    } equivalents[] = {
        [HALFK_RELU] = {dnnl_eltwise_relu, 0, 0},
        [HALFK_LEAKY_RELU] = {dnnl_eltwise_relu, activation.alpha, 0},
        [HALFK_TANH] = {dnnl_eltwise_tanh, 0, 0},
        [HALFK_SIGMOID] = {dnnl_eltwise_logistic, 0, 0},
        [HALFK_CLIP] = {dnnl_eltwise_clip, activation.alpha, activation.beta},
        [HALFK_HARD_SIGMOID] = {dnnl_eltwise_hardsigmoid, activation.alpha, activation.beta},
        [HALFK_HARD_SWISH] = {dnnl_eltwise_hardswish, 1.0F / 6, 0.5F},
        [HALFK_GELU] = {dnnl_eltwise_gelu_erf, 0, 0},
        [HALFK_SILU] = {dnnl_eltwise_swish, 1, 0},
    };
    halfk_activation_kind kind = activation.kind;
    dnnl_post_ops_t steps;
    require(dnnl_post_ops_create(&steps));
    require(dnnl_post_ops_append_eltwise(steps, equivalents[kind].algorithm, equivalents[kind].alpha,
                                         equivalents[kind].beta));
    dnnl_primitive_attr_t attributes;
    require(dnnl_primitive_attr_create(&attributes));
    defer(destroy_attributes, attributes);
    require(dnnl_primitive_attr_set_post_ops(attributes, steps));
    dnnl_post_ops_destroy(steps);
    return attributes;
}

static void enter_gemm(const gemm_problem *p) {
    static const dnnl_format_tag_t weight_layouts[] = {dnnl_format_tag_any, dnnl_ab, dnnl_ba};
    begin();
    dnnl_primitive_attr_t attributes = p->activation.kind == HALFK_IDENTITY ? NULL : fuse(p->activation);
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
                dnnl_matmul_primitive_desc_create(&plan, engine, describe(a, types->data, dnnl_ab),
                                                  describe(b, types->weights, weight_layouts[i]),
                                                  p->bias ? describe(bias, types->data, dnnl_ab) : NULL,
                                                  describe(c, types->data, dnnl_ab), attributes);
            if (status == dnnl_success)
                enter_implementations(gemm_contender(p, name, PEER), plan, tensors, *types,
                                      weight_layouts[i]);
        }
    }
    admit_if_absent();
}

/* ---- Depthwise convolution and pooling ---- */

enum { INPUT, FILTER, BIAS, OUTPUT };

static dnnl_status_t plan_window(dnnl_primitive_desc_t *plan, const window_problem *p, const tensor *tensors,
                                 type_mix types, dnnl_format_tag_t layout) {
    const halfk_window *w = &p->window;
    const dnnl_dims_t taps = {(dnnl_dim_t)w->height, (dnnl_dim_t)w->width}, no_dilation = {0};
    const dnnl_dims_t strides = {(dnnl_dim_t)w->stride_h, (dnnl_dim_t)w->stride_w};
    const dnnl_dims_t padding = {(dnnl_dim_t)w->pad_top, (dnnl_dim_t)w->pad_left};
    dnnl_memory_desc_t input = describe(&tensors[INPUT], types.data, layout);
    dnnl_memory_desc_t output = describe(&tensors[OUTPUT], types.data, layout);
    if (p->kind == DEPTHWISE)
        return dnnl_convolution_forward_primitive_desc_create(
            plan, engine, dnnl_forward_inference, dnnl_convolution_direct, input,
            describe(&tensors[FILTER], types.weights, dnnl_format_tag_any),
            describe(&tensors[BIAS], types.data, dnnl_a), output, strides, no_dilation, padding, padding,
            NULL);
    if (types.weights != types.data) return dnnl_unimplemented; /* pooling has no weights */
    dnnl_alg_kind_t algorithm = p->kind == MAX_POOL ? dnnl_pooling_max : dnnl_pooling_avg_exclude_padding;
    return dnnl_pooling_forward_primitive_desc_create(plan, engine, dnnl_forward_inference, algorithm, input,
                                                      output, strides, taps, no_dilation, padding, padding,
                                                      NULL);
}

static tensor image(int argument, halfk_shape shape, float *values) {
    dnnl_dim_t height = (dnnl_dim_t)shape.height, width = (dnnl_dim_t)shape.width;
    return (tensor){argument, 4, {1, (dnnl_dim_t)shape.channels, height, width}, dnnl_nhwc, values};
}

static void enter_window(const window_problem *p) {
    /* Pooling cannot choose its own layout, so the blocked ones are named. */
    static const dnnl_format_tag_t layouts[] = {dnnl_nhwc, dnnl_format_tag_any, dnnl_nChw8c, dnnl_nChw16c};
    begin();
    dnnl_dim_t channels = (dnnl_dim_t)p->shape.channels;
    dnnl_dim_t height = (dnnl_dim_t)p->window.height, width = (dnnl_dim_t)p->window.width;
    float *filter = widen(p->filter, (size_t)(height * width * channels));
    const tensor tensors[] = {
        [INPUT] = image(DNNL_ARG_SRC, p->shape, widen(p->input, shape_elements(p->shape))),
        [FILTER] = {DNNL_ARG_WEIGHTS, 5, {channels, 1, 1, height, width}, dnnl_hwigo, filter},
        [BIAS] = {DNNL_ARG_BIAS, 1, {channels}, dnnl_a, widen(p->bias, p->shape.channels)},
        [OUTPUT] = image(DNNL_ARG_DST, p->output_shape, NULL)};
    for (const type_mix *types = type_mixes; types < type_mixes + LENGTH(type_mixes); types++) {
        for (size_t i = 0; i < LENGTH(layouts); i++) {
            dnnl_primitive_desc_t plan;
            if (plan_window(&plan, p, tensors, *types, layouts[i]) == dnnl_success)
                enter_implementations(window_contender(p, name, PEER), plan, tensors, *types, layouts[i]);
        }
    }
    admit_if_absent();
}

static const char *version(void) {
    const dnnl_version_t *v = dnnl_version();
    return text("%d.%d.%d", v->major, v->minor, v->patch);
}

const peer onednn_peer = {name, version, .enter_gemm = enter_gemm, .enter_window = enter_window};
