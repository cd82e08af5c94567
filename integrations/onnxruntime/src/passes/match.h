/* What fusions match patterns with. A function that gives a node gives NULL if there is no such node. */
#ifndef PROVIDER_MATCH_H
#define PROVIDER_MATCH_H

#include "passes/passes.h"

struct node *made_by(const struct value *value, enum op op);
struct node *made_by_applying(const struct value *value, halfk_operation operation);
/* A Cast from floats to floats. */
struct node *made_by_float_cast(const struct value *value);
/* The value's maker, if the value has one reader. */
struct node *sole_source(const struct value *value);

/* Of a node with two inputs, the one that is not `value`. */
struct value *other_input(const struct node *node, const struct value *value);

/* A constant of one element, which adds no dimension when it is broadcast with `beside`. */
bool is_scalar(const struct value *value, const struct value *beside);
bool is_number(const struct value *value, float number, const struct value *beside);
static inline float number_in(const struct value *scalar) { return float_at(&scalar->constant->tensor, 0); }
bool read_integer(const struct value *value, int64_t *integer);
/* Whether the node is a Transpose that exchanges only the last two axes. */
bool swaps_last_axes(const struct node *node);

/* Whether the node gives each element of its first input once, and nothing else. */
bool is_rearrangement(const struct node *node);

/* The nodes of a pattern, apart from its last. */
enum { MAX_PARTS = 32 };
struct parts {
    size_t count;
    const struct node *nodes[MAX_PARTS];
};

void add_part(struct parts *parts, const struct node *node);
/* Whether only they and the last node read what the parts make, so that fusing saves their work. */
bool are_private(const struct parts *parts, const struct node *last);

/* The node keeps its place and its outputs. */
void rewrite(struct graph *graph, struct node *node, const char *label, enum op op,
             union parameters parameters, struct value *const *inputs, size_t input_count);
/* Makes the node a copy of an earlier one, for the caller to add the node's own work to. */
void absorb(struct graph *graph, struct node *node, const struct node *earlier, const char *label);
/* For a node whose input x is an earlier one's result, or a rearrangement of it that nothing else reads.
 * Returns a node that does the earlier one's work, for the caller to add the node's own to. */
struct node *hand_over(struct graph *graph, struct node *node, struct value *x, struct node *earlier);

#endif
