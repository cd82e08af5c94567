/* oneDNN. Its forms are each mix of types, each layout, and each implementation but the reference ones. It
 * gets its inputs already converted to the form's types and layouts, and may leave its output in them.
 * Whatever these calls make lasts until the row ends. */
#ifndef BENCH_PEERS_ONEDNN_H
#define BENCH_PEERS_ONEDNN_H

#include "harness/peers.h"
#include "harness/race.h"

#include <dnnl.h>

typedef struct {
    dnnl_data_type_t data, weights;
} type_mix;

/* fp16 alone, fp32 with fp16 weights, and fp32 alone. */
extern const type_mix type_mixes[3];

/* With fp32 activations, only fp32 alone races. */
bool mix_races(type_mix types);

/* An argument as the benchmark holds it. In a list of them, DNNL_ARG_DST is last. */
typedef struct {
    int argument;
    int rank;
    dnnl_dims_t dims;
    dnnl_format_tag_t layout;
    float *values; /* NULL: the argument is absent, or is the output */
} tensor;

dnnl_engine_t onednn_engine(void);
void require_dnnl(dnnl_status_t status);

dnnl_memory_desc_t describe(const tensor *t, dnnl_data_type_t type, dnnl_format_tag_t layout);

/* The algorithm that is the same as an activation other than the identity. */
typedef struct {
    dnnl_alg_kind_t algorithm;
    float alpha, beta;
} eltwise;

eltwise eltwise_for(halfk_activation activation);

/* Attributes that apply `steps`, which are consumed, or NULL for none; and then the activation. */
dnnl_primitive_attr_t fuse(dnnl_post_ops_t steps, halfk_activation activation);

/* ---- One primitive as a contender ---- */

/* Enters each implementation of the plan, which is consumed. `layout` only names the form. */
void enter_implementations(contender entrant, dnnl_primitive_desc_t plan, const tensor *tensors,
                           type_mix types, dnnl_format_tag_t layout);

/* Follows the last form: if none was entered, the row says so. */
void admit_if_absent(void);

/* ---- Several primitives, run in turn, as one contender ---- */

typedef struct chain chain;

chain *new_chain(void);

/* Appends the plan's present implementation, and gives its name. The caller still owns the plan. */
const char *add_step(chain *c, const_dnnl_primitive_desc_t plan);

/* Each gives the last step an argument: the tensor's values, converted as the step wants them; new memory;
 * or an earlier step's. */
dnnl_memory_t bind_values(chain *c, const tensor *t);
dnnl_memory_t bind_new(chain *c, int argument);
void bind_memory(chain *c, int argument, dnnl_memory_t memory);

/* Under --cold, the memory moves to another copy of its contents before each run. enter_implementations does
 * this for DNNL_ARG_WEIGHTS. */
void rotate_memory(chain *c, dnnl_memory_t weights);

/* `result` is the memory that holds the result, and `output` the shape and layout that it is checked in. */
void enter_chain(contender entrant, chain *c, dnnl_memory_t result, const tensor *output);

#endif
