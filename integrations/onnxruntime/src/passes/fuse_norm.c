/* Norms that a model writes as arithmetic. An RMS norm is found first. Centring its input makes it a layer
 * norm, and a gain and a bias may then join either. */
#include <math.h>
#include <string.h>

#include "passes/match.h"

/* A mean that keeps its one axis. */
static struct node *mean_of(const struct value *value, int64_t *axis) {
    struct node *mean = made_by(value, OP_REDUCE);
    if (!mean || mean->parameters.reduce.reduction != HALFK_REDUCE_MEAN ||
        !mean->parameters.reduce.keeps_axes || !read_integer(input_of(mean, 1), axis))
        return NULL;
    if (*axis >= 0 && mean->inputs[0]->rank != UNKNOWN) *axis -= mean->inputs[0]->rank;
    return mean;
}

/* ---- x / sqrt(mean(x^2) + epsilon) ---- */

/* The v of which `value` is v^power, for a power of 1/2 or -1/2. */
static struct value *root_of(const struct value *value, float power, struct parts *parts) {
    const struct node *node = value->producer;
    struct value *base = NULL;
    if (applies(node, HALFK_POWER) ? is_number(node->inputs[1], power, value)
                                   : applies(node, HALFK_SQRT) && power > 0)
        base = node->inputs[0];
    else if (applies(node, HALFK_RECIPROCAL) && power < 0)
        base = root_of(node->inputs[0], -power, parts);
    else if (applies(node, HALFK_DIVIDE) && power < 0 && is_number(node->inputs[0], 1, value))
        base = root_of(node->inputs[1], -power, parts);
    if (base) add_part(parts, node);
    return base;
}

/* In a mixed model, each reader of an fp16 value may have its own cast to fp32, or none. */
static const struct value *before_widening(const struct value *value) {
    const struct node *cast = made_by_float_cast(value);
    return cast && value->type == TYPE_F32 ? cast->inputs[0] : value;
}

static bool match_rms_norm(struct graph *graph, struct node *node, struct value *x, float power) {
    struct parts parts = {0};
    const struct node *add = made_by_applying(root_of(other_input(node, x), power, &parts), HALFK_ADD);
    if (!add) return false;
    const struct value *epsilon = add->inputs[is_constant(add->inputs[1])];
    struct norm_parameters norm = {0};
    const struct node *mean = mean_of(other_input(add, epsilon), &norm.axis);
    const struct node *square = mean ? made_by_applying(mean->inputs[0], HALFK_MULTIPLY) : NULL;
    if (!square || square->inputs[0] != square->inputs[1] ||
        before_widening(square->inputs[0]) != before_widening(x) || !is_scalar(epsilon, x))
        return false;
    add_part(&parts, square);
    add_part(&parts, mean);
    add_part(&parts, add);
    norm.epsilon = number_in(epsilon);
    if (!(norm.epsilon > 0 && isfinite(norm.epsilon)) || !are_private(&parts, node)) return false;
    rewrite(graph, node, "halfk.RMSNorm", OP_NORM, (union parameters){.norm = norm}, &x, 1);
    return true;
}

void fuse_rms_norm(struct graph *graph, struct node *node) {
    if (applies(node, HALFK_DIVIDE)) match_rms_norm(graph, node, node->inputs[0], 0.5F);
    if (applies(node, HALFK_MULTIPLY) && !match_rms_norm(graph, node, node->inputs[0], -0.5F))
        match_rms_norm(graph, node, node->inputs[1], -0.5F);
}

/* ---- What joins it ---- */

static bool is_fused_norm(const struct node *node) { return node && node->op == OP_NORM && node->is_fused; }

void fuse_centering(struct graph *graph, struct node *node) {
    const struct node *subtract =
        is_fused_norm(node) ? made_by_applying(node->inputs[NORM_X], HALFK_SUBTRACT) : NULL;
    int64_t axis;
    const struct node *mean = subtract ? mean_of(subtract->inputs[1], &axis) : NULL;
    if (!mean || mean->inputs[0] != subtract->inputs[0] || axis != node->parameters.norm.axis ||
        !are_private(&(struct parts){2, {mean, subtract}}, node))
        return;
    node->label = "halfk.LayerNorm";
    node->parameters.norm.is_centered = true;
    set_input(graph, node, NORM_X, mean->inputs[0]);
}

/* An fp16 model often computes a norm in fp32, and casts it back before the gain. */
void fuse_gain_and_bias(struct graph *graph, struct node *node) {
    if (!applies(node, HALFK_MULTIPLY) && !applies(node, HALFK_ADD)) return;
    size_t role = applies(node, HALFK_MULTIPLY) ? NORM_GAIN : NORM_BIAS;
    struct value *weights = node->inputs[weights_of(node->inputs[1]) != NULL],
                 *normalized = other_input(node, weights);
    const struct node *norm = sole_source(normalized);
    if (norm && norm == made_by_float_cast(normalized)) norm = sole_source(norm->inputs[0]);
    if (!weights_of(weights) || !is_fused_norm(norm) || input_of(norm, role) || input_of(norm, NORM_BIAS))
        return;
    absorb(graph, node, norm, norm->label);
    set_input(graph, node, role, weights);
}

/* ---- A group norm, as an instance norm between two reshapes ---- */

static bool is_shape_of(const struct value *sizes, const struct value *x) {
    const struct node *shape = made_by(sizes, OP_SHAPE);
    if (shape)
        return shape->inputs[0] == x && shape->parameters.shape.start == 0 &&
               shape->parameters.shape.end >= x->rank;
    if (!is_constant(sizes) || declared_count(sizes) != x->rank) return false;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->dims[axis] < 1 || integer_at(&sizes->constant->tensor, (size_t)axis) != x->dims[axis])
            return false;
    return true;
}

/* The G of a Reshape to [0, G, -1] that cuts between channels, or else 0. */
static int64_t groups_made_by(const struct node *reshape) {
    if (!reshape || reshape->parameters.reshape.allows_zero) return 0;
    const struct value *x = reshape->inputs[0], *sizes = reshape->inputs[1];
    if (x->rank < 2 || x->dims[1] < 1 || !is_constant(sizes) || declared_count(sizes) != 3) return 0;
    const struct tensor *t = &sizes->constant->tensor;
    int64_t groups = integer_at(t, 1);
    return integer_at(t, 0) == 0 && integer_at(t, 2) == -1 && groups > 0 && x->dims[1] % groups == 0 ? groups
                                                                                                     : 0;
}

void fuse_group_norm(struct graph *graph, struct node *node) {
    const struct node *norm = node->op == OP_RESHAPE ? made_by(node->inputs[0], OP_GROUP_NORM) : NULL;
    const struct node *grouping =
        norm && !norm->parameters.norm.groups ? made_by(norm->inputs[0], OP_RESHAPE) : NULL;
    int64_t groups = groups_made_by(grouping);
    if (!groups || !is_shape_of(node->inputs[1], grouping->inputs[0])) return;
    struct value *inputs[3] = {grouping->inputs[0]};
    size_t channels = (size_t)inputs[0]->dims[1];
    for (size_t i = 1; i < LENGTH(inputs); i++) {
        if (!is_constant(input_of(norm, i)) || declared_count(norm->inputs[i]) != groups) return;
        float *numbers;
        inputs[i] = add_list(graph, channels, &numbers);
        for (size_t c = 0; c < channels; c++)
            numbers[c] = float_at(&norm->inputs[i]->constant->tensor, c / (channels / (size_t)groups));
    }
    union parameters parameters = norm->parameters;
    parameters.norm.groups = groups;
    rewrite(graph, node, "halfk.GroupNorm", OP_GROUP_NORM, parameters, inputs, LENGTH(inputs));
    node->outputs[0]->rank = inputs[0]->rank;
    memcpy(node->outputs[0]->dims, inputs[0]->dims, sizeof inputs[0]->dims);
}
