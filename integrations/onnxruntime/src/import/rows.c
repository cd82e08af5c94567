/* Reductions, softmax and norms. */
#include <math.h>

#include "import/table.h"

static const char *parse_reduce(struct node *node, const struct description *onnx) {
    node->parameters.reduce.keeps_axes = int_attribute(onnx, "keepdims", 1);
    node->parameters.reduce.unlisted = int_attribute(onnx, "noop_with_empty_axes", 0) ? NO_AXES : ALL_AXES;
    attribute_to_input(node, onnx, "axes", 1);
    return NULL;
}

static const char *parse_arg_extreme(struct node *node, const struct description *onnx) {
    int64_t axis = int_attribute(onnx, "axis", 0);
    set_input(onnx->graph, node, 1, add_constant(onnx->graph, contiguous(&axis, TYPE_I64, SHAPE(1))));
    node->parameters.reduce.takes_last_index = int_attribute(onnx, "select_last_index", 0);
    return parse_reduce(node, onnx);
}

static const char *parse_cumulative_sum(struct node *node, const struct description *onnx) {
    node->parameters.cumulative_sum = (struct cumulative_sum_parameters){int_attribute(onnx, "exclusive", 0),
                                                                         int_attribute(onnx, "reverse", 0)};
    return NULL;
}

static const char *parse_softmax(struct node *node, const struct description *onnx) {
    struct softmax_parameters *p = &node->parameters.softmax;
    p->spans_later_axes = onnx->version < 13;
    p->axis = int_attribute(onnx, "axis", p->spans_later_axes ? 1 : -1);
    return NULL;
}

#define REDUCE(which) OP_REDUCE, parse_reduce, .parameters.reduce.reduction = (which)

const struct onnx_operator reduction_operators[] = {
    {"ReduceMean", REDUCE(HALFK_REDUCE_MEAN)},
    {"ReduceSum", REDUCE(HALFK_REDUCE_SUM)},
    {"ReduceL1", REDUCE(HALFK_REDUCE_L1)},
    {"ReduceL2", REDUCE(HALFK_REDUCE_L2)},
    {"ReduceSumSquare", REDUCE(HALFK_REDUCE_SUM_OF_SQUARES)},
    {"ReduceMax", REDUCE(HALFK_REDUCE_MAX)},
    {"ReduceMin", REDUCE(HALFK_REDUCE_MIN)},
    {"ArgMax", OP_REDUCE, parse_arg_extreme, .parameters.reduce.reduction = HALFK_REDUCE_ARGMAX},
    {"ArgMin", OP_REDUCE, parse_arg_extreme, .parameters.reduce.reduction = HALFK_REDUCE_ARGMIN},
    {"CumSum", OP_CUMULATIVE_SUM, .parse = parse_cumulative_sum},
    {"Softmax", OP_SOFTMAX, .parse = parse_softmax},
    {"LogSoftmax", OP_SOFTMAX, parse_softmax, .parameters.softmax.is_log = true},
    {0},
};

/* ---- Norms ---- */

static const char *parse_epsilon(struct node *node, const struct description *onnx, float otherwise) {
    float epsilon = node->parameters.norm.epsilon = float_attribute(onnx, "epsilon", otherwise);
    return epsilon >= 0 && isfinite(epsilon) ? NULL : "its epsilon is negative or not finite";
}

static const char *parse_norm(struct node *node, const struct description *onnx) {
    struct norm_parameters *p = &node->parameters.norm;
    p->axis = int_attribute(onnx, "axis", -1);
    p->groups = int_attribute(onnx, "num_groups", 0);
    p->spans_later_axes = true;
    const char *reason = parse_epsilon(node, onnx, 1e-5F);
    return reason ? reason : refuse_extra_outputs(node);
}

static const char *parse_skip_norm(struct node *node, const struct description *onnx) {
    if (output_of(node, 1) || output_of(node, 2)) return "halfk does not give its statistics";
    bool is_centered = node->parameters.norm.is_centered;
    struct value *inputs[] = {[NORM_X] = node->inputs[0],
                              [NORM_RESIDUAL] = input_of(node, 1),
                              [NORM_GAIN] = input_of(node, 2),
                              [NORM_BIAS] = is_centered ? input_of(node, 3) : NULL,
                              [NORM_X_BIAS] = input_of(node, is_centered ? 4 : 3)};
    set_inputs(onnx->graph, node, inputs, LENGTH(inputs));
    set_outputs(onnx->graph, node, (struct value *[]){node->outputs[0], output_of(node, 3)}, 2);
    node->parameters.norm.axis = -1;
    return parse_epsilon(node, onnx, 1e-12F);
}

static const char *parse_batch_norm(struct node *node, const struct description *onnx) {
    if (int_attribute(onnx, "training_mode", 0)) return "it is in training mode";
    return int_attribute(onnx, "spatial", 1) ? parse_norm(node, onnx) : "it is not spatial";
}

#define CENTERED .parameters.norm.is_centered = true

const struct onnx_operator norm_operators[] = {
    {"LayerNormalization", OP_NORM, parse_norm, CENTERED},
    {"RMSNormalization", OP_NORM, .parse = parse_norm},
    {"SimplifiedLayerNormalization", OP_NORM, .parse = parse_norm},
    {"com.microsoft.SkipLayerNormalization", OP_NORM, parse_skip_norm, CENTERED},
    {"com.microsoft.SkipSimplifiedLayerNormalization", OP_NORM, .parse = parse_skip_norm},
    {"BatchNormalization", OP_BATCH_NORM, parse_batch_norm, .since = 7},
    {"InstanceNormalization", OP_GROUP_NORM, .parse = parse_norm},
    {"GroupNormalization", OP_GROUP_NORM, parse_norm, .since = 21},
    {0},
};
