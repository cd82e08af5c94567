/* softmax(scale * Q * K^T + mask) * V, as exporters write it. The transposes that split and merge heads need
 * no fusing: they are views, and halfk's attention takes any strides. */
#include <math.h>

#include "passes/match.h"

enum { MAX_SCALES = 4, MAX_MASKS = 3, MAX_CASTS = 2 };

struct match {
    struct parts parts;
    struct fused_attention_parameters parameters;
    struct value *inputs[ATTENTION_INPUTS];
    /* The nodes that scale or mask, from the last to the first, and which of their inputs is scaled or
     * masked. */
    struct step {
        const struct node *node;
        size_t operand;
    } scales[MAX_SCALES], masks[MAX_MASKS];
    size_t scale_count, mask_count;
    const struct node *regrouping; /* a Reshape that the first of those masks, as Swin's, is added under */
    struct value *restored;        /* the scores, after the Reshape that undoes it */
};

static struct value *before_casts(struct match *match, struct value *value) {
    for (size_t i = 0; i < MAX_CASTS && made_by_float_cast(value); i++, value = value->producer->inputs[0])
        add_part(&match->parts, value->producer);
    return value;
}

/* ---- Scales ---- */

/* A scale is often computed from the last of a shape's sizes, where the model declares no length for it. */
static bool is_one_number(const struct value *value, size_t depth) {
    const struct node *node = value->producer;
    int64_t start, end;
    if (declared_count(value) != UNKNOWN || !node || depth == 0) return declared_count(value) == 1;
    if (node->op == OP_SHAPE)
        return node->parameters.shape.start == -1 && node->parameters.shape.end >= MAX_RANK;
    if (node->op == OP_SLICE)
        return made_by(node->inputs[0], OP_SHAPE) && read_integer(node->inputs[1], &start) && start == -1 &&
               read_integer(node->inputs[2], &end) && end >= MAX_RANK &&
               (!input_of(node, 4) || (read_integer(node->inputs[4], &end) && end == 1));
    if (node->op != OP_ELEMENTWISE && node->op != OP_CAST) return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->input_count > 2 || !is_one_number(node->inputs[i], depth - 1)) return false;
    return true;
}

/* Q, K and V may have other readers, such as a cache, so this stops at a value that has. */
static struct value *before_scales(struct match *match, struct value *value) {
    enum { DEEPEST_SCALE = 8 };
    for (const struct node *node; (node = sole_source(value));) {
        size_t operand = 0;
        if (node != made_by_float_cast(value)) {
            if (match->scale_count == MAX_SCALES ||
                (!applies(node, HALFK_MULTIPLY) && !applies(node, HALFK_DIVIDE)))
                break;
            operand = applies(node, HALFK_MULTIPLY) && !is_one_number(node->inputs[1], DEEPEST_SCALE);
            if (!is_one_number(node->inputs[!operand], DEEPEST_SCALE)) break;
            match->scales[match->scale_count++] = (struct step){node, operand};
        }
        add_part(&match->parts, node);
        value = node->inputs[operand];
    }
    return value;
}

/* ---- Keys and values ---- */

static struct value *before_reshape(struct match *match, const struct node *reshape, size_t role) {
    add_part(&match->parts, reshape);
    match->inputs[role] = reshape->inputs[1];
    match->parameters.allows_zero[role] = reshape->parameters.reshape.allows_zero;
    return reshape->inputs[0];
}

static const struct node *sole_reshape(const struct value *value) {
    return sole_source(value) ? made_by(value, OP_RESHAPE) : NULL;
}

/* Grouped queries share a head of keys and values, which the model repeats for each of them. */
static struct value *before_repeat(struct match *match, struct value *value, size_t role) {
    for (; sole_source(value) && made_by_float_cast(value); value = value->producer->inputs[0])
        add_part(&match->parts, value->producer);
    const struct node *reshape = sole_reshape(value);
    return reshape && made_by(reshape->inputs[0], OP_EXPAND) ? before_reshape(match, reshape, role) : value;
}

/* PyTorch's newer exporter flattens the batch axes, transposes, and restores them. */
static void match_keys(struct match *match, struct value *k) {
    const struct node *whole = sole_reshape(k), *transpose = sole_source(whole ? whole->inputs[0] : k);
    const struct node *flat = whole && swaps_last_axes(transpose) ? sole_reshape(transpose->inputs[0]) : NULL;
    match->parameters.is_k_transposed = whole ? !flat : !swaps_last_axes(transpose);
    if (!match->parameters.is_k_transposed) {
        add_part(&match->parts, transpose);
        if (whole) before_reshape(match, whole, ATTENTION_K_WHOLE);
        k = whole ? before_reshape(match, flat, ATTENTION_K_FLAT) : transpose->inputs[0];
        k = before_repeat(match, before_scales(match, k), ATTENTION_K_HEADS);
    }
    match->inputs[ATTENTION_K] = k;
}

/* ---- Scores ---- */

static bool is_product_of_activations(const struct node *node) {
    return node && node->op == OP_MATMUL && node->input_count == 2 && !weights_of(node->inputs[MATMUL_B]) &&
           !node->parameters.matmul.transposes_a;
}

static bool match_product(struct match *match, struct value *scores) {
    const struct node *product = before_scales(match, scores)->producer;
    if (!is_product_of_activations(product)) return false;
    add_part(&match->parts, product);
    match->parameters.scale = product->parameters.matmul.alpha;
    match->inputs[ATTENTION_Q] = before_scales(match, product->inputs[MATMUL_A]);
    struct value *k = before_scales(match, product->inputs[MATMUL_B]);
    if (product->parameters.matmul.transposes_b)
        match->inputs[ATTENTION_K] = before_repeat(match, k, ATTENTION_K_HEADS);
    else
        match_keys(match, k);
    return true;
}

/* Where(condition, scores, fill) is a mask if the fill leaves no weight. */
static bool masks_operand(const struct node *node, size_t operand) {
    if (applies(node, HALFK_ADD)) return node->inputs[0] != node->inputs[1];
    if (node->op != OP_WHERE || operand == 0) return false;
    const struct value *fill = node->inputs[3 - operand];
    return is_scalar(fill, node->inputs[operand]) && number_in(fill) <= -1e4F;
}

/* Changes the match only if it succeeds. */
static bool match_scores(struct match *match, struct value *scores) {
    struct match base = *match;
    scores = before_casts(&base, scores);
    struct match trial = base;
    bool is_found = match_product(&trial, scores);
    const struct node *node = scores->producer;
    for (size_t i = 0; !is_found && node && i < node->input_count && base.mask_count < MAX_MASKS; i++) {
        if (!masks_operand(node, i)) continue;
        trial = base;
        trial.masks[trial.mask_count++] = (struct step){node, i};
        add_part(&trial.parts, node);
        is_found = match_scores(&trial, node->inputs[i]);
    }
    if (is_found) *match = trial;
    return is_found;
}

static bool match_regrouped_scores(struct match *match, struct value *scores) {
    const struct node *restore = made_by(scores, OP_RESHAPE),
                      *add = restore ? made_by_applying(restore->inputs[0], HALFK_ADD) : NULL;
    for (size_t i = 0; add && i < 2; i++) {
        struct match trial = *match;
        trial.regrouping = made_by(add->inputs[i], OP_RESHAPE);
        trial.restored = scores;
        if (!trial.regrouping || !masks_operand(add, i)) continue;
        trial.masks[trial.mask_count++] = (struct step){add, i};
        add_part(&trial.parts, restore);
        add_part(&trial.parts, add);
        add_part(&trial.parts, trial.regrouping);
        if (!match_scores(&trial, trial.regrouping->inputs[0])) continue;
        *match = trial;
        return true;
    }
    return false;
}

/* Where(IsNaN(weights), 0, weights) zeroes the rows that see no key. */
static const struct node *nan_guard_of(const struct value *value) {
    const struct node *where = made_by(value, OP_WHERE);
    const struct node *test = where ? made_by_applying(where->inputs[0], HALFK_NOT_EQUAL) : NULL;
    bool is_guard = test && test->inputs[0] == where->inputs[2] && test->inputs[1] == where->inputs[2] &&
                    is_number(where->inputs[1], 0, where->inputs[2]);
    return is_guard ? where : NULL;
}

static bool match_weights(struct match *match, struct value *weights) {
    weights = before_casts(match, weights);
    const struct node *guard = nan_guard_of(weights);
    if (guard) {
        add_part(&match->parts, guard);
        add_part(&match->parts, guard->inputs[0]->producer);
        weights = before_casts(match, guard->inputs[2]);
    }
    const struct node *softmax = made_by(weights, OP_SOFTMAX);
    if (!softmax || softmax->parameters.softmax.is_log) return false;
    add_part(&match->parts, softmax);
    match->parameters.softmax = softmax->parameters.softmax;
    match->parameters.softmax.zeroes_masked_rows = guard;
    return match_scores(match, softmax->inputs[0]) || match_regrouped_scores(match, softmax->inputs[0]);
}

/* ---- One scale and one mask, from nodes of their own ---- */

/* The result of a node like the step's, with `operand` in place of what that scales or masks. */
static struct value *repeat_step(struct graph *graph, struct node *before, const char *label,
                                 struct step step, struct value *operand) {
    struct node *node = add_node(graph, before, step.node->name, label);
    struct value *result = add_value(graph, step.node->name, TYPE_F32);
    absorb(graph, node, step.node, label);
    set_outputs(graph, node, &result, 1);
    node->inputs[step.operand] = operand;
    return result;
}

static void gather_scales(struct graph *graph, struct node *before, struct match *match) {
    struct value **scale = &match->inputs[ATTENTION_SCALE];
    for (size_t i = 0; i < match->scale_count; i++) {
        struct step step = match->scales[i];
        const struct value *factor = step.node->inputs[!step.operand];
        if (is_constant(factor) && factor->rank <= 2)
            match->parameters.scale *=
                applies(step.node, HALFK_DIVIDE) ? 1 / number_in(factor) : number_in(factor);
        else
            *scale = repeat_step(graph, before, "halfk.Scale", step, *scale ? *scale : add_number(graph, 1));
    }
}

static struct value *insert(struct graph *graph, struct node *before, enum op op, union parameters parameters,
                            struct value *x, struct value *sizes) {
    struct node *node = add_node(graph, before, before->name, NULL);
    struct value *result = add_value(graph, before->name, op == OP_SHAPE ? TYPE_I64 : TYPE_F32);
    rewrite(graph, node, "halfk.Mask", op, parameters, (struct value *[]){x, sizes}, sizes ? 2 : 1);
    set_outputs(graph, node, &result, 1);
    return result;
}

static struct value *shape_of(struct graph *graph, struct node *before, struct value *x) {
    return insert(graph, before, OP_SHAPE, (union parameters){.shape = {0, MAX_RANK}}, x, NULL);
}

/* The mask is regrouped the other way, in place of the scores. */
static struct value *ungrouped(struct graph *graph, struct node *before, struct match *match,
                               struct value *mask) {
    union parameters exactly = {.reshape = {.allows_zero = true}};
    match->inputs[ATTENTION_SCORES] = shape_of(graph, before, match->restored);
    match->parameters.allows_zero[ATTENTION_SCORES] = true;
    mask = insert(graph, before, OP_EXPAND, exactly, mask,
                  shape_of(graph, before, match->regrouping->outputs[0]));
    return insert(graph, before, OP_RESHAPE, exactly, mask,
                  shape_of(graph, before, match->regrouping->inputs[0]));
}

/* A penalty that swallows any score keeps a wholly hidden row uniform, as a Where's fill does. */
static void gather_masks(struct graph *graph, struct node *before, struct match *match) {
    struct value **mask = &match->inputs[ATTENTION_MASK];
    for (size_t i = match->mask_count; i-- > 0;) {
        struct step step = match->masks[i];
        if (step.node->op == OP_WHERE) {
            *mask = repeat_step(graph, before, "halfk.Mask", step, *mask ? *mask : add_number(graph, 0));
            struct value **fill = &(*mask)->producer->inputs[3 - step.operand];
            *fill = add_number(graph, fminf(number_in(*fill), -1e30F));
            continue;
        }
        struct value *added = step.node->inputs[!step.operand];
        if (i == 0 && match->regrouping) added = ungrouped(graph, before, match, added);
        *mask = *mask ? insert(graph, before, OP_ELEMENTWISE, step.node->parameters, *mask, added) : added;
    }
}

void fuse_attention(struct graph *graph, struct node *node) {
    struct match match = {0};
    if (!is_product_of_activations(node) || node->parameters.matmul.transposes_b ||
        node->parameters.matmul.alpha != 1 || !match_weights(&match, node->inputs[MATMUL_A]))
        return;
    match.inputs[ATTENTION_V] = before_repeat(&match, node->inputs[MATMUL_B], ATTENTION_V_HEADS);
    if (!are_private(&match.parts, node)) return;
    gather_scales(graph, node, &match);
    gather_masks(graph, node, &match);
    rewrite(graph, node, "halfk.Attention", OP_FUSED_ATTENTION,
            (union parameters){.fused_attention = match.parameters}, match.inputs, ATTENTION_INPUTS);
}
