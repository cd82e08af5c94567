/* The operators, and what they share. Each file ends with a table of its own, which table.c lists. */
#ifndef PROVIDER_OPERATORS_H
#define PROVIDER_OPERATORS_H

#include "runtime/compute.h"

/* What may follow an operator in its group, and be done as it writes its result. */
enum follower { TAKES_ACTIVATION = 1, TAKES_RESIDUAL = 2, TAKES_BIAS = 4, TAKES_RESHAPE = 8 };

struct op {
    const char *type;
    /* Only a group may return false, which asks for its parts to be run instead. */
    bool (*run)(struct run *run, const struct node *node);
    int since;     /* the oldest version that it follows */
    bool any_type; /* it also takes integers and booleans, and is exact on them and on fp32 */
    unsigned takes;

    /* The rest are optional. accept() returns NULL, or why the node must be left. */
    const char *(*accept)(struct node *node);
    void (*prepare)(struct node *node, struct arena *arena, const struct options *options);
    void (*release)(void *state);

    /* For those that work element by element: the arithmetic, and halfk's name for it. */
    float (*on_floats)(float a, float b);
    int64_t (*on_integers)(int64_t a, int64_t b);
    halfk_operation operation;
    halfk_activation activation;
};

/* Each ends with an entry whose type is NULL. */
extern const struct op activation_ops[], arithmetic_ops[], attention_ops[], conv_transpose_ops[],
    movement_ops[], norm_ops[], product_ops[], reduction_ops[], resample_ops[], rotary_ops[], view_ops[],
    window_ops[];

/* The operators of groups. Each one's definition lists its inputs. */
extern const struct op fused_activation, fused_attention, fused_layer_norm, fused_rms_norm, fused_rotary,
    fused_swap;

const struct op *find_operator(const char *type);
/* NULL if `op`, which may be NULL, can run the node on any inputs that the model allows. */
const char *why_refused(const struct op *op, struct node *node);

/* For accept(). */
const char *refuse_extra_outputs(struct node *node);
const char *refuse_weights_out_of_range(struct node *node);

/* ---- Followers ---- */

/* The node whose inputs, attributes and state an operator that takes followers should read. */
static inline const struct node *leader_of(const struct node *node) {
    return node->parts ? node->parts[0] : node;
}

struct epilogue {
    struct tensor bias, residual; /* if they exist: a contiguous row, and a tensor of the leader's shape */
    halfk_activation activation;
    struct shape shape; /* of the group's result */
};

/* Adds the node's followers to an epilogue whose shape is the leader's. False if they do not fit in it. */
bool add_followers(struct run *run, const struct node *node, struct epilogue *epilogue);

/* ---- Used by several operators ---- */

/* What a Reshape node makes of a shape. */
struct shape reshape_target(const struct run *run, const struct node *reshape, const struct shape *from);

/* A list of integers, which is an attribute in older opsets and an input in newer ones. */
struct tensor integer_list(const struct run *run, const struct node *node, const char *attribute, size_t i);
/* A bit for each axis in such a list, which need not exist. */
unsigned axis_bits(const struct tensor *axes, size_t rank);

void select_elements(struct run *run, const struct tensor *output, const struct tensor *condition,
                     const struct tensor *if_true, const struct tensor *if_false);

/* Packs input 1 for multiply_by_weights(), if it is a constant matrix. */
void pack_weights(struct node *node, struct arena *arena, const struct options *options);
/* a * input 1 + bias, in fp16. */
struct tensor multiply_by_weights(struct run *run, const struct node *node, const struct tensor *a,
                                  const struct tensor *bias);

/* x is [batch][head][token][element], and so is the result. A NULL `positions` counts all tokens from 0. */
struct rotation {
    struct tensor cosines, sines; /* [...][rotated elements / 2] */
    const int64_t *positions;
    bool interleaved;
};
struct tensor rotate(struct run *run, const struct tensor *x, const struct rotation *rotation);

#endif
