/* The provider's own copy of an ONNX graph.
 *
 * A fusion does not delete nodes. It puts them in a group, which is a node with an operator of its own. If a
 * run's shapes do not suit that operator, the group's parts run instead. A step is a node in no group. */
#ifndef PROVIDER_GRAPH_H
#define PROVIDER_GRAPH_H

#include <string.h>

#include "support/arena.h"
#include "support/tensor.h"

enum { UNKNOWN = -1, MAX_PARTS = 32 };

struct value {
    const char *name;
    size_t id;      /* its index in the graph's values */
    enum type type; /* as the model declares it */
    int rank;       /* or UNKNOWN */
    int64_t count;  /* of elements, or UNKNOWN */
    struct tensor constant;
    bool is_output;
    size_t output_index;
    struct node *producer; /* never a group, as the readers are not */
    struct reader *readers;
};

struct reader {
    struct node *node;
    struct reader *next;
};

struct attribute {
    const char *name;
    size_t count;
    const int64_t *integers;
    float number;
    const char *text;
    struct tensor tensor;
};

struct node {
    const char *name, *type; /* the type has its domain in front, unless that is ONNX's own */
    int version;             /* the opset that last changed the operator */
    size_t position;         /* in the graph's order; a group has that of its last part */
    size_t input_count, output_count, attribute_count;
    struct value **inputs, **outputs; /* NULL where an optional one is left out */
    struct attribute *attributes;

    const struct op *op; /* NULL if the provider cannot run it, */
    const char *refusal; /* for this reason */
    bool is_activation;  /* whether all it does is apply `activation` */
    halfk_activation activation;

    struct node *group;
    struct node **parts; /* in the graph's order */
    size_t part_count;

    void *state;            /* what the operator prepared, */
    unsigned packed_inputs; /* from the constants with these bits, whose own data it no longer reads */
};

struct graph {
    struct arena arena;
    const char *name;
    struct node *nodes; /* each after those that it reads; without the groups */
    const OrtNode **sources;
    size_t node_count;
    struct value **values;
    size_t value_count;
    struct value **by_name; /* a hash table */
    size_t slot_count;
};

/* ---- Import ---- */

/* The graph's `sources` and its constants' data last only as long as `source` does. */
void import_graph(struct graph *graph, const OrtGraph *source);

struct value_list {
    struct value **values;
    size_t count;
};

enum side { INPUTS, SUBGRAPH_INPUTS, OUTPUTS };
struct value_list import_values(struct graph *graph, const OrtNode *node, enum side side);

/* ---- Nodes ---- */

static inline struct value *input_of(const struct node *node, size_t i) {
    return i < node->input_count ? node->inputs[i] : NULL;
}
static inline struct value *output_of(const struct node *node, size_t i) {
    return i < node->output_count ? node->outputs[i] : NULL;
}
static inline bool is_constant(const struct value *value) { return value && exists(&value->constant); }

/* Whether the node exists, can be run, and has that type. */
static inline bool is(const struct node *node, const char *type) {
    return node && node->op && strcmp(node->type, type) == 0;
}
/* Of a node with two inputs, the one that is not `value`. */
struct value *other_input(const struct node *node, const struct value *value);

const struct attribute *find_attribute(const struct node *node, const char *name);
int64_t int_attribute(const struct node *node, const char *name, int64_t otherwise);
float float_attribute(const struct node *node, const char *name, float otherwise);
bool text_attribute_is(const struct node *node, const char *name, const char *text);

/* ---- Steps and groups ---- */

struct node *step_of(struct node *node);
/* NULL if the node at that position is in a group that ends later. */
struct node *step_at(const struct graph *graph, size_t position);
/* The step that makes a value, or NULL. */
struct node *maker(const struct value *value);
/* The step that reads a value, if nothing else needs it. */
struct node *sole_reader(const struct value *value);

/* A step's type. A group that extends an operator, such as "Conv+Add+Relu", is named for its parts. */
struct label {
    char text[160];
};
struct label label_of(const struct node *step);

struct parts {
    size_t count;
    struct node *nodes[MAX_PARTS];
};

bool has_part(const struct parts *parts, const struct node *node);
/* Keeps the parts in the graph's order, each once. */
void add_part(struct parts *parts, struct node *node);
/* Whether nothing else needs a value that the parts make, except the last one's. */
bool are_private(const struct parts *parts);
/* Makes one step of private parts, which has the last one's outputs. */
struct node *make_group(struct graph *graph, const struct parts *parts, const struct op *op,
                        struct value *const *inputs, size_t input_count);

#endif
