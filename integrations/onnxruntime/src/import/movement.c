/* Operators that view, copy or describe a tensor. */
#include "import/table.h"

static const char *parse_reshape(struct node *node, const struct description *onnx) {
    node->parameters.reshape.allows_zero = int_attribute(onnx, "allowzero", 0);
    return NULL;
}

static const char *parse_axis(struct node *node, const struct description *onnx) {
    node->parameters.axis = int_attribute(onnx, "axis", node->parameters.axis);
    return NULL;
}

static const char *parse_axes(struct node *node, const struct description *onnx) {
    attribute_to_input(node, onnx, "axes", 1);
    return NULL;
}

static const char *parse_transpose(struct node *node, const struct description *onnx) {
    attribute_to_input(node, onnx, "perm", 1);
    return NULL;
}

static const char *parse_slice(struct node *node, const struct description *onnx) {
    attribute_to_input(node, onnx, "starts", 1);
    attribute_to_input(node, onnx, "ends", 2);
    attribute_to_input(node, onnx, "axes", 3);
    return NULL;
}

static const char *parse_split(struct node *node, const struct description *onnx) {
    attribute_to_input(node, onnx, "split", 1);
    return parse_axis(node, onnx);
}

static const char *parse_shape(struct node *node, const struct description *onnx) {
    node->parameters.shape =
        (struct shape_parameters){int_attribute(onnx, "start", 0), int_attribute(onnx, "end", MAX_RANK)};
    return NULL;
}

/* It is an Expand of one number. */
static const char *parse_constant_of_shape(struct node *node, const struct description *onnx) {
    static const float zero = 0;
    struct tensor number = tensor_attribute(onnx, "value");
    if (!exists(&number)) number = scalar(&zero);
    if (length_of(&number) != 1 || number.type != node->outputs[0]->type)
        return "its value is not one number";
    number.shape.rank = 0;
    set_inputs(onnx->graph, node, (struct value *[]){add_constant(onnx->graph, number), node->inputs[0]}, 2);
    return NULL;
}

static const char *parse_range(struct node *node, const struct description *onnx) {
    (void)onnx;
    return node->outputs[0]->type == TYPE_F16 ? "it counts in fp16" : NULL;
}

static const char *parse_gather_nd(struct node *node, const struct description *onnx) {
    (void)node;
    return int_attribute(onnx, "batch_dims", 0) ? "it has batch dimensions" : NULL;
}

static const char *parse_scatter_nd(struct node *node, const struct description *onnx) {
    (void)node;
    return choice_attribute(onnx, "reduction", CHOICES("none")) == UNKNOWN ? "it reduces" : NULL;
}

static const char *parse_triangle(struct node *node, const struct description *onnx) {
    node->parameters.is_upper = int_attribute(onnx, "upper", 1);
    return NULL;
}

static const char *parse_depth_to_space(struct node *node, const struct description *onnx) {
    int64_t block = int_attribute(onnx, "blocksize", 0);
    int mode = choice_attribute(onnx, "mode", CHOICES("DCR", "CRD"));
    node->parameters.depth_to_space = (struct depth_to_space_parameters){(size_t)block, mode == 1};
    return block < 1 || block > INT16_MAX || mode == UNKNOWN ? "its block or its mode is unknown" : NULL;
}

static const char *parse_pad(struct node *node, const struct description *onnx) {
    int mode = choice_attribute(onnx, "mode", CHOICES("constant", "edge", "reflect", "wrap"));
    if (mode == UNKNOWN) return "halfk lacks its mode";
    node->parameters.pad = (enum pad_mode)mode;
    attribute_to_input(node, onnx, "pads", 1);
    attribute_to_input(node, onnx, "value", 2);
    return NULL;
}

static const char *parse_resize(struct node *node, const struct description *onnx) {
    int mode = choice_attribute(onnx, "mode", CHOICES("nearest", "linear", "cubic"));
    int mapping =
        choice_attribute(onnx, "coordinate_transformation_mode",
                         CHOICES("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"));
    int rounding = choice_attribute(onnx, "nearest_mode",
                                    CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    if (mode == UNKNOWN || mapping == UNKNOWN || rounding == UNKNOWN ||
        choice_attribute(onnx, "keep_aspect_ratio_policy", CHOICES("stretch")) == UNKNOWN)
        return "halfk lacks its mode, its coordinate mode or its aspect policy";
    node->parameters.resize = (struct resize_parameters){mode,
                                                         mapping,
                                                         rounding,
                                                         float_attribute(onnx, "cubic_coeff_a", -0.75F),
                                                         int_attribute(onnx, "antialias", 0),
                                                         int_attribute(onnx, "exclude_outside", 0)};
    attribute_to_input(node, onnx, "axes", 4);
    return NULL;
}

/* Upsample, and Resize before version 11, which have only scales. */
static const char *parse_upsample(struct node *node, const struct description *onnx) {
    int mode = choice_attribute(onnx, "mode", CHOICES("nearest", "linear"));
    attribute_to_input(node, onnx, "scales", 1);
    const struct value *scales = input_of(node, 1);
    if (mode == UNKNOWN || !is_constant(scales)) return "its mode is unknown, or its scales are computed";
    for (size_t i = 0; i < length_of(&scales->constant->tensor); i++)
        if (float_at(&scales->constant->tensor, i) < 1)
            return "it shrinks an image, by an older version's rule";
    node->parameters.resize = (struct resize_parameters){mode, ASYMMETRIC, .rounding = ROUND_DOWN};
    set_inputs(onnx->graph, node, (struct value *[]){node->inputs[0], NULL, node->inputs[1]}, 3);
    return NULL;
}

static const char *parse_any_resize(struct node *node, const struct description *onnx) {
    return onnx->version < 11 ? parse_upsample(node, onnx) : parse_resize(node, onnx);
}

const struct onnx_operator movement_operators[] = {
    {"Identity", .op = OP_IDENTITY},
    {"Reshape", OP_RESHAPE, parse_reshape, .since = 5},
    {"Flatten", OP_FLATTEN, parse_axis, .parameters.axis = 1},
    {"Squeeze", OP_SQUEEZE, .parse = parse_axes},
    {"Unsqueeze", OP_UNSQUEEZE, .parse = parse_axes},
    {"Transpose", OP_TRANSPOSE, .parse = parse_transpose},
    {"Expand", .op = OP_EXPAND},
    {"Slice", OP_SLICE, .parse = parse_slice},
    {"Split", OP_SPLIT, parse_split, .since = 2},
    {"Cast", OP_CAST, .since = 6},
    {"Concat", OP_CONCAT, parse_axis, .parameters.axis = 1},
    {"Gather", OP_GATHER, .parse = parse_axis},
    {"GatherElements", OP_GATHER_ELEMENTS, .parse = parse_axis},
    {"GatherND", OP_GATHER_ND, .parse = parse_gather_nd},
    {"ScatterND", OP_SCATTER_ND, .parse = parse_scatter_nd},
    {"Trilu", OP_TRIANGLE, .parse = parse_triangle},
    {"Tile", OP_TILE, .since = 6},
    {"DepthToSpace", OP_DEPTH_TO_SPACE, .parse = parse_depth_to_space},
    {"Pad", OP_PAD, parse_pad, .since = 2},
    {"Resize", OP_RESIZE, .parse = parse_any_resize},
    {"Upsample", OP_RESIZE, parse_upsample, .since = 7},
    {"Shape", OP_SHAPE, .parse = parse_shape},
    {"ConstantOfShape", OP_EXPAND, .parse = parse_constant_of_shape},
    {"Range", OP_RANGE, .parse = parse_range},
    {0},
};
