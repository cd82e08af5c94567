/* Operators that work element by element. Nearly all become one of halfk's operations or activations. */
#include <float.h>
#include <math.h>

#include "import/table.h"

#define OPERATION(which) .op = OP_ELEMENTWISE, .parameters.operation = (which)
#define ACTIVATION(...) OPERATION(HALFK_COPY), .activation = {.kind = __VA_ARGS__}

static const char *need_floats(struct node *node, const struct description *onnx) {
    (void)onnx;
    return holds_floats(node->inputs[0]) ? NULL : "it works on integers or booleans";
}

/* ---- Activations ---- */

/* The table's alpha and beta are ONNX's defaults. */
static const char *parse_activation(struct node *node, const struct description *onnx) {
    halfk_activation *activation = &node->activation;
    activation->alpha = float_attribute(onnx, "alpha", activation->alpha);
    activation->beta = float_attribute(onnx, "beta", activation->beta);
    if (choice_attribute(onnx, "approximate", CHOICES("none", "tanh")) == 1)
        activation->kind = HALFK_GELU_TANH;
    if (input_of(node, 1)) node->parameters.operation = HALFK_ADD; /* Microsoft's may have a bias */
    if (!input_of(node, 1)) node->input_count = 1;
    if (!isfinite(activation->alpha) || !isfinite(activation->beta)) return "its alpha or beta is not finite";
    return need_floats(node, onnx);
}

/* The bounds are attributes before opset 11, and optional inputs from then on. */
static const char *parse_clip(struct node *node, const struct description *onnx) {
    float largest = node->outputs[0]->type == TYPE_F16 ? 65504 : FLT_MAX;
    float bounds[] = {float_attribute(onnx, "min", -largest), float_attribute(onnx, "max", largest)};
    bool are_known = true;
    for (size_t i = 0; i < LENGTH(bounds); i++) {
        if (!input_of(node, i + 1)) set_input(onnx->graph, node, i + 1, add_number(onnx->graph, bounds[i]));
        const struct value *bound = node->inputs[i + 1];
        are_known &= is_constant(bound) && declared_count(bound) == 1;
        if (are_known) bounds[i] = float_at(&bound->constant->tensor, 0);
    }
    if (!are_known) return NULL;
    node->op = OP_ELEMENTWISE;
    node->parameters.operation = HALFK_COPY;
    node->activation = clip_between(bounds[0], bounds[1]);
    node->input_count = 1;
    return NULL;
}

static const char *parse_swish(struct node *node, const struct description *onnx) {
    node->parameters.swish_alpha = float_attribute(onnx, "alpha", node->parameters.swish_alpha);
    if (node->parameters.swish_alpha != 1) return NULL;
    node->op = OP_ELEMENTWISE;
    node->parameters.operation = HALFK_COPY;
    node->activation.kind = HALFK_SILU;
    return NULL;
}

static const char *parse_elu(struct node *node, const struct description *onnx) {
    set_input(onnx->graph, node, 1, add_number(onnx->graph, float_attribute(onnx, "alpha", 1)));
    return NULL;
}

const struct onnx_operator activation_operators[] = {
    {"Relu", ACTIVATION(HALFK_RELU), .parse = parse_activation},
    {"LeakyRelu", ACTIVATION(HALFK_LEAKY_RELU, .alpha = 0.01F), .parse = parse_activation},
    {"PRelu", OPERATION(HALFK_PRELU), .parse = need_floats, .since = 7},
    {"Elu", OPERATION(HALFK_ELU), .parse = parse_elu},
    {"Clip", OP_CLIP, parse_clip, .since = 6},
    {"Tanh", ACTIVATION(HALFK_TANH), .parse = parse_activation},
    {"Sigmoid", ACTIVATION(HALFK_SIGMOID), .parse = parse_activation},
    {"HardSigmoid", ACTIVATION(HALFK_HARD_SIGMOID, .alpha = 0.2F, .beta = 0.5F), .parse = parse_activation},
    {"HardSwish", ACTIVATION(HALFK_HARD_SWISH), .parse = parse_activation},
    {"Softplus", OPERATION(HALFK_SOFTPLUS)},
    {"Mish", OPERATION(HALFK_MISH)},
    {"Swish", OP_SWISH, parse_swish, .parameters.swish_alpha = 1},
    {"Gelu", ACTIVATION(HALFK_GELU), .parse = parse_activation},
    {"com.microsoft.Gelu", ACTIVATION(HALFK_GELU), .parse = parse_activation},
    {"com.microsoft.BiasGelu", ACTIVATION(HALFK_GELU), .parse = parse_activation},
    {"com.microsoft.FastGelu", ACTIVATION(HALFK_GELU_TANH), .parse = parse_activation},
    {"com.microsoft.QuickGelu", OP_SWISH, parse_swish, .parameters.swish_alpha = 1.702F},
    {0},
};

/* ---- Arithmetic ---- */

static const char *parse_variadic(struct node *node, const struct description *onnx) {
    (void)onnx;
    if (node->input_count == 1) node->op = OP_IDENTITY;
    return NULL;
}

static const char *parse_mod(struct node *node, const struct description *onnx) {
    bool is_plain = !holds_floats(node->inputs[0]) && !int_attribute(onnx, "fmod", 0);
    return is_plain ? NULL : "halfk takes it only on integers, without fmod";
}

const struct onnx_operator arithmetic_operators[] = {
    {"Add", OPERATION(HALFK_ADD), .since = 7},
    {"Sub", OPERATION(HALFK_SUBTRACT), .since = 7},
    {"Mul", OPERATION(HALFK_MULTIPLY), .since = 7},
    {"Div", OPERATION(HALFK_DIVIDE), .since = 7},
    {"Mod", OP_MOD, .parse = parse_mod},
    {"Pow", OPERATION(HALFK_POWER), .parse = need_floats, .since = 7},
    {"Sum", OPERATION(HALFK_ADD), .parse = parse_variadic, .since = 6},
    {"Min", OPERATION(HALFK_MINIMUM), .parse = parse_variadic, .since = 6},
    {"Max", OPERATION(HALFK_MAXIMUM), .parse = parse_variadic, .since = 6},
    {"Neg", OPERATION(HALFK_NEGATE)},
    {"Abs", OPERATION(HALFK_ABSOLUTE)},
    {"Sign", OPERATION(HALFK_SIGN)},
    {"Floor", OPERATION(HALFK_FLOOR)},
    {"Ceil", OPERATION(HALFK_CEILING)},
    {"Round", OPERATION(HALFK_ROUND)},
    {"Reciprocal", OPERATION(HALFK_RECIPROCAL)},
    {"Sqrt", OPERATION(HALFK_SQRT)},
    {"Exp", OPERATION(HALFK_EXP)},
    {"Log", OPERATION(HALFK_LOG)},
    {"Erf", OPERATION(HALFK_ERF), .parse = need_floats},
    {"Sin", OPERATION(HALFK_SIN)},
    {"Cos", OPERATION(HALFK_COS)},
    {0},
};

/* ---- Logic ---- */

static const char *swap_inputs(struct node *node, const struct description *onnx) {
    set_inputs(onnx->graph, node, (struct value *[]){node->inputs[1], node->inputs[0]}, 2);
    return NULL;
}

static const char *compare_with_itself(struct node *node, const struct description *onnx) {
    set_input(onnx->graph, node, 1, node->inputs[0]);
    return NULL;
}

static const char *compare_with_false(struct node *node, const struct description *onnx) {
    set_input(onnx->graph, node, 1,
              add_constant(onnx->graph, contiguous(&(bool){false}, TYPE_BOOL, (struct shape){0})));
    return NULL;
}

const struct onnx_operator logic_operators[] = {
    {"Equal", OPERATION(HALFK_EQUAL), .since = 7},
    {"Less", OPERATION(HALFK_LESS), .since = 7},
    {"LessOrEqual", OPERATION(HALFK_LESS_OR_EQUAL)},
    {"Greater", OPERATION(HALFK_LESS), .parse = swap_inputs, .since = 7},
    {"GreaterOrEqual", OPERATION(HALFK_LESS_OR_EQUAL), .parse = swap_inputs},
    {"IsNaN", OPERATION(HALFK_NOT_EQUAL), .parse = compare_with_itself},
    {"Not", OPERATION(HALFK_EQUAL), .parse = compare_with_false},
    {"And", OPERATION(HALFK_MINIMUM), .since = 7},
    {"Or", OPERATION(HALFK_MAXIMUM), .since = 7},
    {"Xor", OPERATION(HALFK_NOT_EQUAL), .since = 7},
    {"Where", .op = OP_WHERE},
    {0},
};
