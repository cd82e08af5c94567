/* Activations: those that are one of halfk's, and those that take a few passes. */
#include <float.h>
#include <math.h>

#include "operators/operators.h"

static struct tensor result_like_input(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    return new_result(run, node->outputs[0], storage_for(run, node, node->outputs[0]), x->shape, x);
}

static bool run_activation(struct run *run, const struct node *node) {
    struct tensor y = result_like_input(run, node);
    combine(run, &y, input(run, node, 0), HALFK_COPY, NULL, node->activation);
    return true;
}

/* The table's alpha and beta are ONNX's defaults. */
static const char *accept_activation(struct node *node) {
    halfk_activation activation = node->op->activation;
    activation.alpha = float_attribute(node, "alpha", activation.alpha);
    activation.beta = float_attribute(node, "beta", activation.beta);
    if (text_attribute_is(node, "approximate", "tanh")) activation.kind = HALFK_GELU_TANH;
    node->activation = activation;
    node->is_activation = true;
    return isfinite(activation.alpha) && isfinite(activation.beta) ? NULL : "its alpha or beta is not finite";
}

/* ---- Clip ---- */

/* Bound 1 is the lower. They are attributes before opset 11, and optional inputs from then on. */
static float clip_bound(const struct node *node, size_t i, const struct tensor *given) {
    if (given && exists(given)) {
        if (count_of(&given->shape) != 1) fail("a bound must be one number");
        return float_at(given, 0);
    }
    float largest = node->outputs[0]->type == TYPE_F16 ? 65504 : FLT_MAX;
    return i == 1 ? float_attribute(node, "min", -largest) : float_attribute(node, "max", largest);
}

/* As in ONNX, bounds that cross give the upper one. As in ONNX Runtime, a NaN bounds nothing. */
static halfk_activation clip_between(float low, float high) {
    high = fminf(high, INFINITY);
    return (halfk_activation){HALFK_CLIP, fminf(fmaxf(low, -INFINITY), high), high};
}

static const char *accept_clip(struct node *node) {
    float bounds[2];
    for (size_t i = 1; i <= 2; i++) {
        const struct value *bound = input_of(node, i);
        if (bound && !(is_constant(bound) && bound->count == 1)) return NULL;
        bounds[i - 1] = clip_bound(node, i, bound ? &bound->constant : NULL);
    }
    node->activation = clip_between(bounds[0], bounds[1]);
    node->is_activation = true;
    return NULL;
}

static bool run_clip(struct run *run, const struct node *node) {
    float low = clip_bound(node, 1, input(run, node, 1)), high = clip_bound(node, 2, input(run, node, 2));
    struct tensor y = result_like_input(run, node);
    combine(run, &y, input(run, node, 0), HALFK_COPY, NULL, clip_between(low, high));
    return true;
}

/* ---- Others ---- */

static bool run_biased_activation(struct run *run, const struct node *node) {
    if (!input_of(node, 1)) return run_activation(run, node);
    struct tensor y = result_like_input(run, node);
    combine(run, &y, input(run, node, 0), HALFK_ADD, input(run, node, 1), node->activation);
    return true;
}

static const char *accept_biased_activation(struct node *node) {
    node->activation = node->op->activation;
    node->is_activation = !input_of(node, 1);
    return NULL;
}

static bool run_quick_gelu(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    float alpha = float_attribute(node, "alpha", 1.702F);
    struct tensor factor = scalar(&alpha), y = result_like_input(run, node);
    combine(run, &y, x, HALFK_MULTIPLY, &factor, (halfk_activation){.kind = HALFK_SIGMOID});
    combine(run, &y, &y, HALFK_MULTIPLY, x, NO_ACTIVATION);
    return true;
}

static const char *accept_quick_gelu(struct node *node) {
    node->activation.kind = HALFK_SILU;
    node->is_activation = float_attribute(node, "alpha", 0) == 1;
    return NULL;
}

static bool run_prelu(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    struct tensor y = result_like_input(run, node), below = new_result(run, NULL, y.type, x->shape, x);
    combine(run, &below, x, HALFK_COPY, NULL, (halfk_activation){HALFK_CLIP, -INFINITY, 0});
    combine(run, &below, &below, HALFK_MULTIPLY, input(run, node, 1), NO_ACTIVATION);
    combine(run, &y, x, HALFK_COPY, NULL, (halfk_activation){.kind = HALFK_RELU});
    combine(run, &y, &y, HALFK_ADD, &below, NO_ACTIVATION);
    return true;
}

/* Inputs: x. */
const struct op fused_activation = {"halfk.Activation", .run = run_activation};

#define ACTIVATION(...)                                                                                      \
    .run = run_activation, .accept = accept_activation, .activation = {.kind = __VA_ARGS__}
#define BIASED(which)                                                                                        \
    .run = run_biased_activation, .accept = accept_biased_activation, .activation = {.kind = (which)}

const struct op activation_ops[] = {
    {"Relu", ACTIVATION(HALFK_RELU)},
    {"LeakyRelu", ACTIVATION(HALFK_LEAKY_RELU, .alpha = 0.01F)},
    {"Tanh", ACTIVATION(HALFK_TANH)},
    {"Sigmoid", ACTIVATION(HALFK_SIGMOID)},
    {"HardSigmoid", ACTIVATION(HALFK_HARD_SIGMOID, .alpha = 0.2F, .beta = 0.5F)},
    {"HardSwish", ACTIVATION(HALFK_HARD_SWISH)},
    {"Gelu", ACTIVATION(HALFK_GELU)},
    {"com.microsoft.Gelu", ACTIVATION(HALFK_GELU)},
    {"com.microsoft.BiasGelu", BIASED(HALFK_GELU)},
    {"com.microsoft.FastGelu", BIASED(HALFK_GELU_TANH)},
    {"com.microsoft.QuickGelu", run_quick_gelu, .accept = accept_quick_gelu},
    {"Swish", run_quick_gelu, .accept = accept_quick_gelu},
    {"Clip", run_clip, .since = 6, .accept = accept_clip},
    {"PRelu", run_prelu, .since = 7},
    {0},
};
