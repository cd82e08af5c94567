/* Fusions only match and group. What depends on a run's shapes is checked by the group's operator. */
#ifndef PROVIDER_FUSIONS_H
#define PROVIDER_FUSIONS_H

#include "operators/operators.h"

void fuse(struct graph *graph);

/* Each looks at one step, and groups it with others if they match. */
typedef void fusion(struct graph *graph, struct node *step);
fusion fuse_activation, fuse_attention, fuse_centering, fuse_followers, fuse_gain_and_bias, fuse_narrowing,
    fuse_rms_norm, fuse_rotary, fuse_swap;

/* The step that makes a value, if it has that type. */
struct node *made_by(const struct value *value, const char *type);

/* A constant of one element, whose rank leaves the shape of `beside` alone when they are broadcast. */
bool is_scalar(const struct value *value, const struct value *beside);
bool is_number(const struct value *value, float number, const struct value *beside);

/* A list of one integer, which is an attribute in older opsets and a constant input in newer ones. */
bool single_integer(const struct node *node, const char *attribute, size_t i, int64_t *integer);

#endif
