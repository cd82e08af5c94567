#include "onednn.h"
#include "harness/cold.h"

#include <dnnl_debug.h>
#include <omp.h>
#include <string.h>

enum { MOST_ARGUMENTS = 8, MOST_STEPS = 8 };

static const char name[] = "oneDNN";
static dnnl_engine_t engine;
static dnnl_stream_t stream;

const type_mix type_mixes[] = {{dnnl_f16, dnnl_f16}, {dnnl_f32, dnnl_f16}, {dnnl_f32, dnnl_f32}};

bool mix_races(type_mix types) { return options.activation_type == HALFK_F16 || types.weights == dnnl_f32; }

void require_dnnl(dnnl_status_t status) {
    if (status != dnnl_success) fail("oneDNN failed: %s", dnnl_status2str(status));
}

static void destroy_description(void *object) { dnnl_memory_desc_destroy(object); }
static void destroy_memory(void *object) { dnnl_memory_destroy(object); }
static void destroy_attributes(void *object) { dnnl_primitive_attr_destroy(object); }
static void destroy_primitive(void *object) { dnnl_primitive_destroy(object); }

dnnl_engine_t onednn_engine(void) {
    if (engine) return engine;
    omp_set_num_threads((int)options.pool.threads);
    require_dnnl(dnnl_engine_create(&engine, dnnl_cpu, 0));
    require_dnnl(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    return engine;
}

dnnl_memory_desc_t describe(const tensor *t, dnnl_data_type_t type, dnnl_format_tag_t layout) {
    dnnl_memory_desc_t description;
    require_dnnl(dnnl_memory_desc_create_with_tag(&description, t->rank, t->dims, type, layout));
    defer(destroy_description, description);
    return description;
}

/* NULL values: new memory. */
static dnnl_memory_t make_memory(const_dnnl_memory_desc_t description, void *values) {
    dnnl_memory_t memory;
    if (!values) values = allocate(dnnl_memory_desc_get_size(description), 1);
    require_dnnl(dnnl_memory_create(&memory, description, engine, values));
    defer(destroy_memory, memory);
    return memory;
}

static dnnl_primitive_t make_primitive(const_dnnl_primitive_desc_t plan) {
    dnnl_primitive_t primitive;
    require_dnnl(dnnl_primitive_create(&primitive, plan));
    defer(destroy_primitive, primitive);
    return primitive;
}

static void reorder(dnnl_memory_t from, dnnl_memory_t to) {
    const_dnnl_memory_desc_t source, destination;
    require_dnnl(dnnl_memory_get_memory_desc(from, &source));
    require_dnnl(dnnl_memory_get_memory_desc(to, &destination));
    dnnl_primitive_desc_t plan;
    require_dnnl(dnnl_reorder_primitive_desc_create(&plan, source, engine, destination, engine, NULL));
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    require_dnnl(dnnl_primitive_execute(make_primitive(plan), stream, LENGTH(arguments), arguments));
    dnnl_primitive_desc_destroy(plan);
}

eltwise eltwise_for(halfk_activation activation) {
    const eltwise equivalents[] = {
        [HALFK_RELU] = {dnnl_eltwise_relu, 0, 0},
        [HALFK_LEAKY_RELU] = {dnnl_eltwise_relu, activation.alpha, 0},
        [HALFK_TANH] = {dnnl_eltwise_tanh, 0, 0},
        [HALFK_SIGMOID] = {dnnl_eltwise_logistic, 0, 0},
        [HALFK_CLIP] = {dnnl_eltwise_clip, activation.alpha, activation.beta},
        [HALFK_HARD_SIGMOID] = {dnnl_eltwise_hardsigmoid, activation.alpha, activation.beta},
        [HALFK_HARD_SWISH] = {dnnl_eltwise_hardswish, 1.0F / 6, 0.5F},
        [HALFK_GELU] = {dnnl_eltwise_gelu_erf, 0, 0},
        [HALFK_SILU] = {dnnl_eltwise_swish, 1, 0},
        [HALFK_GELU_TANH] = {dnnl_eltwise_gelu_tanh, 0, 0},
    };
    return equivalents[activation.kind];
}

dnnl_primitive_attr_t fuse(dnnl_post_ops_t steps, halfk_activation activation) {
    if (!steps) require_dnnl(dnnl_post_ops_create(&steps));
    eltwise last = eltwise_for(activation);
    if (activation.kind != HALFK_IDENTITY)
        require_dnnl(dnnl_post_ops_append_eltwise(steps, last.algorithm, last.alpha, last.beta));
    dnnl_primitive_attr_t attributes;
    require_dnnl(dnnl_primitive_attr_create(&attributes));
    defer(destroy_attributes, attributes);
    require_dnnl(dnnl_primitive_attr_set_post_ops(attributes, steps));
    dnnl_post_ops_destroy(steps);
    return attributes;
}

/* ---- Chains ---- */

typedef struct {
    dnnl_primitive_t primitive;
    int count;
    dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
} step;

struct chain {
    step steps[MOST_STEPS];
    size_t step_count;
    struct {
        dnnl_memory_t memory;
        rotation copies;
    } rotating[MOST_STEPS];
    size_t rotating_count;
    dnnl_memory_t result, plain_result;
};

/* On OpenMP, execute returns when the work is done. */
static void run(void *context) {
    chain *c = context;
    for (size_t i = 0; i < c->rotating_count; i++)
        require_dnnl(
            dnnl_memory_set_data_handle(c->rotating[i].memory, (void *)next_copy(&c->rotating[i].copies)));
    for (const step *s = c->steps; s < c->steps + c->step_count; s++)
        require_dnnl(dnnl_primitive_execute(s->primitive, stream, s->count, s->arguments));
}

static void fetch(void *context) {
    const chain *c = context;
    reorder(c->result, c->plain_result);
}

static void *data_of(dnnl_memory_t memory) {
    void *data;
    require_dnnl(dnnl_memory_get_data_handle(memory, &data));
    return data;
}

static const char *implementation_of(const_dnnl_primitive_desc_t plan) {
    const char *implementation;
    require_dnnl(dnnl_primitive_desc_query(plan, dnnl_query_impl_info_str, 0, (void *)&implementation));
    return text("%s", implementation);
}

chain *new_chain(void) { return allocate(1, sizeof(chain)); }

const char *add_step(chain *c, const_dnnl_primitive_desc_t plan) {
    if (c->step_count == MOST_STEPS) fail("a chain has more than %d steps", MOST_STEPS);
    c->steps[c->step_count++].primitive = make_primitive(plan);
    return implementation_of(plan);
}

void bind_memory(chain *c, int argument, dnnl_memory_t memory) {
    step *last = &c->steps[c->step_count - 1];
    if (last->count == MOST_ARGUMENTS) fail("a step has more than %d arguments", MOST_ARGUMENTS);
    last->arguments[last->count++] = (dnnl_exec_arg_t){argument, memory};
}

dnnl_memory_t bind_new(chain *c, int argument) {
    const_dnnl_primitive_desc_t plan;
    require_dnnl(dnnl_primitive_get_primitive_desc(c->steps[c->step_count - 1].primitive, &plan));
    dnnl_memory_t memory =
        make_memory(dnnl_primitive_desc_query_md(plan, dnnl_query_exec_arg_md, argument), NULL);
    bind_memory(c, argument, memory);
    return memory;
}

dnnl_memory_t bind_values(chain *c, const tensor *t) {
    dnnl_memory_t memory = bind_new(c, t->argument);
    reorder(make_memory(describe(t, dnnl_f32, t->layout), t->values), memory);
    return memory;
}

void rotate_memory(chain *c, dnnl_memory_t weights) {
    if (!options.cold) return;
    if (c->rotating_count == LENGTH(c->rotating)) fail("a chain has too many weights to rotate");
    const_dnnl_memory_desc_t description;
    require_dnnl(dnnl_memory_get_memory_desc(weights, &description));
    c->rotating[c->rotating_count].memory = weights;
    c->rotating[c->rotating_count++].copies =
        rotate(data_of(weights), dnnl_memory_desc_get_size(description));
}

void enter_chain(contender entrant, chain *c, dnnl_memory_t result, const tensor *output) {
    c->result = result;
    c->plain_result = make_memory(describe(output, dnnl_f32, output->layout), NULL);
    entrant.run = run;
    entrant.fetch = fetch;
    entrant.context = c;
    entrant.result = data_of(c->plain_result);
    entrant.result_type = HALFK_F32;
    enter(entrant);
}

/* ---- Single primitives ---- */

static void enter_implementation(contender entrant, const_dnnl_primitive_desc_t plan, const tensor *tensors) {
    chain *c = new_chain();
    add_step(c, plan);
    const tensor *t = tensors;
    for (; t->argument != DNNL_ARG_DST; t++) {
        if (!t->values) continue;
        dnnl_memory_t memory = bind_values(c, t);
        if (t->argument == DNNL_ARG_WEIGHTS) rotate_memory(c, memory);
    }
    enter_chain(entrant, c, bind_new(c, DNNL_ARG_DST), t);
}

void enter_implementations(contender entrant, dnnl_primitive_desc_t plan, const tensor *tensors,
                           type_mix types, dnnl_format_tag_t layout) {
    const char *type_names = dnnl_dt2str(types.data);
    if (types.weights != types.data) type_names = text("%s x %s", type_names, dnnl_dt2str(types.weights));
    do {
        const char *implementation = implementation_of(plan);
        entrant.form = text("%s, layout %s, %s", type_names, dnnl_fmt_tag2str(layout), implementation);
        if (mix_races(types) && strncmp(implementation, "ref", 3) != 0)
            enter_implementation(entrant, plan, tensors);
    } while (dnnl_primitive_desc_next_impl(plan) == dnnl_success);
    dnnl_primitive_desc_destroy(plan);
}

void admit_if_absent(void) {
    if (!has_entered(name)) enter_unable(name, PEER, "it has only reference code for this");
}

static const char *version(void) {
    const dnnl_version_t *v = dnnl_version();
    return text("%d.%d.%d", v->major, v->minor, v->patch);
}

static const char *cap(const char *isa) {
    static const struct {
        const char *isa, *description;
        dnnl_cpu_isa_t level;
    } caps[] = {{"scalar", "capped at SSE4.1", dnnl_cpu_isa_sse41},
                {"avx2", "capped at AVX2", dnnl_cpu_isa_avx2_vnni_2},
                {"avx512", "capped at AVX-512", dnnl_cpu_isa_avx512_core_bf16},
                {"avx512fp16", "capped at AVX512-FP16", dnnl_cpu_isa_avx512_core_fp16}};
    for (size_t i = 0; i < LENGTH(caps); i++)
        if (strcmp(isa, caps[i].isa) == 0 && dnnl_set_max_cpu_isa(caps[i].level) == dnnl_success)
            return caps[i].description;
    return "not capped";
}

const peer onednn_peer = {name, version, cap};
