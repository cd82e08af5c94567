/* Norms that a model spells out. An RMS norm is found first. Centring its input makes it a layer norm, and a
 * gain, a bias and a cast may then join either. */
#include <math.h>

#include "fusions/fusions.h"

static bool is_fused_norm(const struct node *node) {
    return node && (node->op == &fused_rms_norm || node->op == &fused_layer_norm);
}

/* Makes a group that is `model` with other inputs. */
static void regroup(struct graph *graph, const struct parts *parts, const struct node *model,
                    const struct op *op, struct value *const *inputs) {
    if (!are_private(parts)) return;
    struct node *group = make_group(graph, parts, op, inputs, model->input_count);
    group->version = model->version;
    group->attributes = model->attributes;
    group->attribute_count = model->attribute_count;
}

/* A ReduceMean that keeps its one axis. */
static struct node *mean_of(const struct value *value, int64_t *axis) {
    struct node *mean = made_by(value, "ReduceMean");
    if (!mean || !int_attribute(mean, "keepdims", 1) || !single_integer(mean, "axes", 1, axis)) return NULL;
    if (*axis >= 0 && mean->inputs[0]->rank != UNKNOWN) *axis -= mean->inputs[0]->rank;
    return mean;
}

/* ---- x / sqrt(mean(x^2) + epsilon) ---- */

/* The v of which `value` is v^power, for a power of 1/2 or -1/2. */
static struct value *root_of(const struct value *value, float power, struct parts *parts) {
    struct node *node = maker(value);
    struct value *base = NULL;
    if (is(node, "Pow") ? is_number(node->inputs[1], power, value) : is(node, "Sqrt") && power > 0)
        base = node->inputs[0];
    else if (is(node, "Reciprocal") && power < 0)
        base = root_of(node->inputs[0], -power, parts);
    else if (is(node, "Div") && power < 0 && is_number(node->inputs[0], 1, value))
        base = root_of(node->inputs[1], -power, parts);
    if (base) add_part(parts, node);
    return base;
}

static struct node *square_of(const struct value *value, const struct value *x) {
    struct node *node = maker(value);
    bool squares =
        is(node, "Pow") ? is_number(node->inputs[1], 2, x) : is(node, "Mul") && node->inputs[1] == x;
    return squares && node->inputs[0] == x ? node : NULL;
}

static bool match_rms_norm(struct graph *graph, struct node *step, struct value *x, float power) {
    struct parts parts = {0};
    struct node *add = made_by(root_of(other_input(step, x), power, &parts), "Add");
    if (!add) return false;
    const struct value *epsilon = add->inputs[is_constant(add->inputs[1])];
    int64_t axis;
    struct node *mean = mean_of(other_input(add, epsilon), &axis),
                *square = mean ? square_of(mean->inputs[0], x) : NULL;
    if (!square || !is_scalar(epsilon, x)) return false;
    float number = float_at(&epsilon->constant, 0);
    struct node *others[] = {square, mean, add, step};
    for (size_t i = 0; i < LENGTH(others); i++) add_part(&parts, others[i]);
    if (!(number >= 0 && isfinite(number)) || !are_private(&parts)) return false;

    struct node *group = make_group(graph, &parts, &fused_rms_norm, (struct value *[]){x, NULL, NULL}, 3);
    int64_t *kept_axis = NEW(&graph->arena, int64_t, 1);
    *kept_axis = axis;
    group->attribute_count = 2;
    group->attributes = NEW(&graph->arena, struct attribute, group->attribute_count);
    group->attributes[0] = (struct attribute){"axis", .count = 1, .integers = kept_axis};
    group->attributes[1] = (struct attribute){"epsilon", .number = number};
    return true;
}

void fuse_rms_norm(struct graph *graph, struct node *step) {
    if (is(step, "Div")) match_rms_norm(graph, step, step->inputs[0], 0.5F);
    if (is(step, "Mul") && !match_rms_norm(graph, step, step->inputs[0], -0.5F))
        match_rms_norm(graph, step, step->inputs[1], -0.5F);
}

/* ---- What joins it ---- */

void fuse_centering(struct graph *graph, struct node *step) {
    struct node *subtract = step->op == &fused_rms_norm ? made_by(step->inputs[0], "Sub") : NULL;
    int64_t axis;
    struct node *mean = subtract ? mean_of(subtract->inputs[1], &axis) : NULL;
    if (!mean || mean->inputs[0] != subtract->inputs[0] || axis != int_attribute(step, "axis", 0)) return;
    struct parts parts = {3, {mean, subtract, step}};
    regroup(graph, &parts, step, &fused_layer_norm, (struct value *[]){mean->inputs[0], NULL, NULL});
}

void fuse_gain_and_bias(struct graph *graph, struct node *step) {
    size_t role = is(step, "Mul") ? 1 : 2;
    if (role == 2 && !is(step, "Add")) return;
    struct value *weights = step->inputs[is_constant(step->inputs[1])];
    struct node *norm = maker(other_input(step, weights));
    if (!is_constant(weights) || !is_fused_norm(norm) || norm->inputs[role] || norm->inputs[2]) return;
    struct value *inputs[] = {norm->inputs[0], norm->inputs[1], NULL};
    inputs[role] = weights;
    regroup(graph, &(struct parts){2, {norm, step}}, norm, norm->op, inputs);
}

/* An fp16 model often casts to fp32 for a norm or a softmax, and back. halfk's kernels do just that. */
void fuse_narrowing(struct graph *graph, struct node *step) {
    if (!is(step, "Cast") || step->outputs[0]->type != TYPE_F16) return;
    struct node *rows = maker(step->inputs[0]);
    if (!is_fused_norm(rows) && !is(rows, "Softmax") && !is(rows, "LayerNormalization") &&
        !is(rows, "RMSNormalization") && !is(rows, "SimplifiedLayerNormalization"))
        return;
    const struct node *widen = made_by(rows->inputs[0], "Cast");
    if (widen && widen->inputs[0]->type == TYPE_F16)
        regroup(graph, &(struct parts){2, {rows, step}}, rows, rows->op, rows->inputs);
}
