/* How each of the provider's operators runs. */
#ifndef PROVIDER_OPERATORS_H
#define PROVIDER_OPERATORS_H

#include "compute/arrange.h"
#include "compute/weights.h"

/* Reads run->node's inputs, and sets all its outputs. */
typedef void runner(struct run *run);

/* Asks for the node's packed weights, if it has any. Returns a bit for each input that they stand for. */
typedef unsigned preparer(struct node *node, struct weights *weights);

struct implementation {
    runner *run;
    preparer *prepare; /* or NULL */
};

extern const struct implementation implementations[OP_COUNT];

runner run_identity, run_reshape, run_flatten, run_squeeze, run_unsqueeze, run_transpose, run_expand,
    run_slice, run_split, run_shape, run_range;
runner run_cast, run_concat, run_gather, run_gather_elements, run_gather_nd, run_scatter_nd, run_triangle,
    run_tile, run_depth_to_space, run_pad, run_resize;
runner run_elementwise, run_where, run_clip, run_swish, run_mod;
runner run_matmul, run_conv, run_conv_transpose, run_recurrent, run_pool;
runner run_reduce, run_cumulative_sum, run_softmax, run_norm, run_group_norm, run_batch_norm;
runner run_rotary, run_fused_rotary, run_fused_attention, run_onnx_attention, run_projecting_attention,
    run_multi_head_attention, run_group_query_attention;

preparer prepare_gather, prepare_matmul, prepare_conv, prepare_conv_transpose, prepare_recurrent;

/* ---- Parts of operators that others use ---- */

/* a * b + bias, as a temporary of fp32. The bias need not exist. If b is input 1, its packed form is used. */
struct tensor multiplied(struct run *run, const struct tensor *a, const struct tensor *b,
                         const struct tensor *bias);

/* As a temporary of fp32. */
struct tensor softmax_of(struct run *run, const struct tensor *x,
                         const struct softmax_parameters *parameters);

/* Over the axes whose bits are set, which it keeps. It is fp32, or int64 for an index. */
struct tensor reduced(struct run *run, const struct tensor *x, unsigned axes,
                      const struct reduce_parameters *parameters);

#endif
