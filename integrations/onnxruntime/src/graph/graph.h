/* The graph that every pass reads and edits. A value knows the node that makes it, and how often it is read.
 * So patterns are matched backward from their last node, and what readers need flows backward through the
 * list. */
#ifndef PROVIDER_GRAPH_H
#define PROVIDER_GRAPH_H

#include "base/arena.h"
#include "base/file.h"
#include "graph/ops.h"

enum { UNKNOWN = -1 };

/* How a value of floats is held during a run. */
enum storage {
    STORE_F32,
    STORE_F16,
    STORE_AS_INPUTS,     /* fp16 if all the floats that its node reads are */
    STORE_F16_IF_IT_FITS /* the run looks at it, and computes it again in fp32 if it does not */
};

/* A tensor that is known when the model is loaded. */
struct constant {
    struct tensor tensor;
    const char *identity;           /* the same for the same tensor, all through a session */
    uintptr_t address;              /* where an initial tensor was, when the model was loaded */
    const struct file_place *place; /* where the model's files may hold it, or NULL */
    bool is_external;               /* that is a file of tensors, which ONNX Runtime does not change */
    bool is_compact;                /* a table of embeddings, which may be held in 16 bits */
    const struct recipe *recipe;    /* or NULL. With one, only a packer sees the real numbers. */
};

/* Weights that a pass has derived from others. They are computed as they are packed, and never held whole. */
enum { MOST_JOINED = 3 };
struct recipe {
    struct constant parts[MOST_JOINED]; /* concatenated along the axis, */
    size_t part_count, axis;
    const float *scales; /* and then multiplied, each slice along it by its own; or NULL */
};

struct value {
    const char *name;
    size_t id; /* below the graph's value_count, for passes to index their own arrays by */

    /* As the model declares them. The rank and each size may be UNKNOWN. */
    enum type type;
    int rank;
    int64_t dims[MAX_RANK];

    struct constant *constant;
    struct constant *initial; /* of an input that a run need not feed */
    struct node *producer;
    bool is_output;
    size_t output_index;

    size_t reads; /* of its elements, by nodes and as an output; reading its shape does not count */

    /* What the later passes choose. */
    enum storage storage;
    bool is_kept; /* from run to run, since it depends only on constants and shapes */
    size_t slot;
    /* An image that a Concat joins to others may be written straight into these channels of its result. */
    const struct value *whole;
    size_t first_channel;
    bool has_parts; /* it is such a whole */
};

struct node {
    struct node *previous, *next;
    const char *name;
    const char *label; /* for people: ONNX's name for its operator, or what a fusion made it of */
    size_t id;         /* as a value's */

    enum op op;
    union parameters parameters;
    halfk_activation activation; /* what it applies to its result, last */
    const char *refusal;         /* why it is OP_UNKNOWN */
    /* Of an OP_UNKNOWN. */
    bool has_subgraphs; /* what they read is among its inputs */
    bool quantises;
    unsigned dequantising_steps; /* the nodes after it that the stock provider may fuse with it */

    size_t input_count, output_count;
    struct value **inputs, **outputs; /* NULL where an optional one is left out */

    bool is_fused;
    bool gives_only_shape; /* nothing reads its result's elements */
    const struct packed *packed;
};

struct graph {
    struct arena *arena;
    const char *name;
    struct node *first, *last;      /* each is after those that it reads */
    size_t node_count, value_count; /* of all that were ever made */
    struct value **inputs, **outputs;
    size_t input_count, output_count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `node` is declared here. */
#define FOR_EACH_NODE(node, graph) for (struct node *node = (graph)->first; node; node = node->next)
#define FOR_EACH_NODE_BACKWARD(node, graph)                                                                  \
    for (struct node *node = (graph)->last; node; node = node->previous)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Editing ---- */

/* Its shape is unknown. */
struct value *add_value(struct graph *graph, const char *name, enum type type);
/* It refers to the tensor's data. */
void make_constant(struct graph *graph, struct value *value, struct tensor tensor, const char *identity);
/* These copy the data. */
struct value *add_constant(struct graph *graph, struct tensor tensor);
struct value *add_number(struct graph *graph, float number);
/* A list of fp32 zeros, for the caller to fill. */
struct value *add_list(struct graph *graph, size_t count, float **numbers);

/* Before another node, or at the end if that is NULL. */
struct node *add_node(struct graph *graph, struct node *before, const char *name, const char *label);
void set_inputs(struct graph *graph, struct node *node, struct value *const *inputs, size_t count);
/* Leaves out any inputs that it adds before input i. */
void set_input(struct graph *graph, struct node *node, size_t i, struct value *input);
void set_outputs(struct graph *graph, struct node *node, struct value *const *outputs, size_t count);
void set_graph_outputs(struct graph *graph, struct value **outputs, size_t count);

/* Removes the nodes that nothing needs, finds those that give only a shape, and counts each value's reads. */
void tidy(struct graph *graph);

/* ---- Reading ---- */

static inline struct value *input_of(const struct node *node, size_t i) {
    return i < node->input_count ? node->inputs[i] : NULL;
}
static inline struct value *output_of(const struct node *node, size_t i) {
    return i < node->output_count ? node->outputs[i] : NULL;
}
static inline bool is_constant(const struct value *value) { return value && value->constant; }
static inline bool holds_floats(const struct value *value) { return value && is_float(value->type); }

/* A constant, or the initial tensor of an input; NULL for any other value. */
static inline const struct constant *weights_of(const struct value *value) {
    if (!value) return NULL;
    return value->constant ? value->constant : value->initial;
}

/* Whether input i exists, and the node needs more of it than its shape. */
bool reads_elements(const struct node *node, size_t i);

/* Or UNKNOWN. */
int64_t declared_count(const struct value *value);

/* Whether the node exists, and applies that operation and no activation. */
bool applies(const struct node *node, halfk_operation operation);
/* Whether the node exists, and only applies an activation. */
bool is_activation(const struct node *node);
/* Whether the node is a matrix product that is known to have a k of 1. It needs no sums, and runs exactly. */
bool is_outer_product(const struct node *node);
/* Whether it is any other product by weights. */
bool sums_weighted_terms(const struct node *node);

#endif
