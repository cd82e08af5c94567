/* Constant scales and shifts of channels. One that follows a product or a group norm goes into its weights.
 * Elsewhere an image's scale and shift become one node. */
#include <math.h>

#include "passes/match.h"

/* A larger scale would hide from choose_types() that it amplifies, and a larger shift may have to cancel. */
static const float LARGEST_FOLDED = 1024;

/* x * scale + shift. Each has one number or one for each channel, or does not exist. */
struct affine {
    struct value *x;
    int axis; /* of the channels, counted from the end; 0: all have the same numbers */
    struct tensor scale, shift;
};

static float for_channel(const struct tensor *t, size_t channel, float otherwise) {
    return exists(t) ? float_at(t, length_of(t) == 1 ? 0 : channel) : otherwise;
}

static int64_t channels_of(const struct affine *affine) {
    return (int64_t)length_of(exists(&affine->scale) ? &affine->scale : &affine->shift);
}

/* ---- Recognising them ---- */

static bool read_arithmetic(const struct node *node, struct affine *affine) {
    if (!applies(node, HALFK_MULTIPLY) && !applies(node, HALFK_ADD)) return false;
    const struct value *constant = node->inputs[is_constant(node->inputs[1])];
    *affine = (struct affine){.x = other_input(node, constant)};
    if (!is_constant(constant) || !holds_floats(constant) || declared_count(constant) < 1 ||
        constant->rank > (affine->x->rank == UNKNOWN ? 1 : affine->x->rank))
        return false;
    *(applies(node, HALFK_MULTIPLY) ? &affine->scale : &affine->shift) = constant->constant->tensor;
    for (int axis = 0; axis < constant->rank; axis++) {
        if (constant->dims[axis] == 1) continue;
        if (affine->axis) return false;
        affine->axis = axis - constant->rank;
    }
    return true;
}

static bool read_batch_norm(struct graph *graph, const struct node *node, struct affine *affine) {
    enum { GAIN = 1, BIAS, MEAN, VARIANCE };
    if (node->op != OP_BATCH_NORM || node->inputs[0]->rank < 2) return false;
    const struct tensor *t[VARIANCE + 1];
    for (size_t i = GAIN; i <= VARIANCE; i++) {
        if (!is_constant(input_of(node, i))) return false;
        t[i] = &node->inputs[i]->constant->tensor;
        if (length_of(t[i]) != length_of(t[GAIN])) return false;
    }
    size_t channels = length_of(t[GAIN]);
    float *scales = NEW(graph->arena, float, channels), *shifts = NEW(graph->arena, float, channels);
    for (size_t c = 0; c < channels; c++) {
        scales[c] = float_at(t[GAIN], c) / sqrtf(float_at(t[VARIANCE], c) + node->parameters.norm.epsilon);
        shifts[c] = float_at(t[BIAS], c) - float_at(t[MEAN], c) * scales[c];
    }
    *affine = (struct affine){node->inputs[0], 1 - node->inputs[0]->rank,
                              contiguous(scales, TYPE_F32, SHAPE(channels)),
                              contiguous(shifts, TYPE_F32, SHAPE(channels))};
    return true;
}

/* ---- Folding ---- */

/* The node whose result reaches x through views that keep its channels together, and has no other reader.
 * Sets the axis to theirs in that result. A batch norm's input has its channels, whatever the model declares.
 */
static struct node *source_of_channels(const struct node *reader, const struct affine *affine, int *axis) {
    *axis = affine->axis;
    for (const struct value *value = affine->x;; value = reader->inputs[0]) {
        struct node *source = sole_source(value);
        if (!source || !is_rearrangement(source)) return source;
        if (source->op == OP_TRANSPOSE && *axis) {
            const struct value *order = input_of(source, 1);
            if (!order || order->dims[0] < -*axis) return NULL;
            *axis = (int)(integer_at(&order->constant->tensor, (size_t)(order->dims[0] + *axis)) -
                          order->dims[0]);
            if (*axis >= 0) return NULL;
        } else if (*axis) {
            bool has_them_last =
                *axis == -1 && (reader->op == OP_BATCH_NORM ||
                                (value->rank > 0 && value->dims[value->rank - 1] == channels_of(affine)));
            if (!has_them_last) return NULL;
        }
        reader = source;
    }
}

/* The axis of input 1 that has the node's channels, if they are at that axis of its result. Or else UNKNOWN.
 */
static int axis_in_weights(const struct node *node, int axis) {
    const struct value *weights = input_of(node, 1);
    if (!is_constant(weights) || weights->reads > 1 || declared_count(weights) < 1) return UNKNOWN;
    const struct window_parameters *window = &node->parameters.window;
    switch (node->op) {
    case OP_MATMUL:
        return axis == -1 && weights->rank == 2 && !is_outer_product(node)
                   ? !node->parameters.matmul.transposes_b
                   : UNKNOWN;
    case OP_CONV_TRANSPOSE:
    case OP_CONV:
        if ((axis && axis != -1 - (int)window->axes) || weights->rank != (int)window->axes + 2)
            return UNKNOWN;
        return node->op == OP_CONV ? 0 : window->groups == 1 ? 1 : UNKNOWN;
    case OP_GROUP_NORM:
        return weights->rank == 1 && (!axis || axis == 1 - node->inputs[0]->rank) ? 0 : UNKNOWN;
    default: return UNKNOWN;
    }
}

/* A norm's few gains are multiplied now, and a product's weights when they are packed. NULL if they may not
 * be. */
static struct value *scaled_weights(struct graph *graph, const struct node *node, size_t axis,
                                    const struct tensor *scale) {
    const struct constant *given = node->inputs[1]->constant;
    size_t channels = given->tensor.shape.dims[axis];
    float *scales;
    struct value *scaled = add_list(graph, channels, &scales);
    for (size_t c = 0; c < channels; c++) {
        float earlier = node->op == OP_GROUP_NORM ? float_at(&given->tensor, c)
                        : given->recipe           ? given->recipe->scales[c]
                                                  : 1;
        scales[c] = earlier * for_channel(scale, c, 1);
        if (!(fabsf(scales[c]) <= LARGEST_FOLDED)) return NULL;
    }
    if (node->op == OP_GROUP_NORM) return scaled;
    struct recipe *recipe = NEW(graph->arena, struct recipe, 1);
    *recipe = (struct recipe){{given->recipe ? given->recipe->parts[0] : *given}, 1, axis, scales};
    make_constant(graph, scaled, given->tensor, NULL);
    scaled->constant->recipe = recipe;
    return scaled;
}

static bool fold(struct graph *graph, struct node *node, const struct affine *affine) {
    enum { WEIGHTS = 1, BIAS = 2 };
    int result_axis;
    struct node *source = source_of_channels(node, affine, &result_axis);
    int axis = source ? axis_in_weights(source, result_axis) : UNKNOWN;
    if (axis == UNKNOWN) return false;
    struct value *weights = source->inputs[WEIGHTS], *bias = input_of(source, BIAS);
    int64_t channels = weights->dims[axis];
    if ((affine->axis && channels_of(affine) != channels) ||
        (bias && (!is_constant(bias) || bias->rank != 1 || bias->dims[0] != channels)))
        return false;
    float *shifts, beta = source->op == OP_MATMUL ? source->parameters.matmul.beta : 1;
    struct value *shifted = add_list(graph, (size_t)channels, &shifts);
    for (size_t c = 0; c < (size_t)channels; c++) {
        float offset = bias && beta != 0 ? beta * float_at(&bias->constant->tensor, c) : 0;
        if (!(fabsf(for_channel(&affine->shift, c, 0)) <= LARGEST_FOLDED)) return false;
        shifts[c] = offset * for_channel(&affine->scale, c, 1) + for_channel(&affine->shift, c, 0);
    }
    if (exists(&affine->scale)) weights = scaled_weights(graph, source, (size_t)axis, &affine->scale);
    if (!weights) return false;

    node = hand_over(graph, node, affine->x, source);
    set_input(graph, node, WEIGHTS, weights);
    set_input(graph, node, BIAS, shifted);
    if (node->op == OP_MATMUL) node->parameters.matmul.beta = 1;
    return true;
}

/* It is a batch norm of a mean of 0 and a variance of 1. */
static void join_scale_and_shift(struct graph *graph, struct node *node, const struct affine *second) {
    struct affine first;
    if (node->op != OP_ELEMENTWISE || !exists(&second->shift) ||
        !read_arithmetic(sole_source(second->x), &first) || !exists(&first.scale) || first.x->rank != 4 ||
        first.x->dims[1] < 1)
        return;
    const struct affine *both[] = {&first, second};
    for (size_t i = 0; i < 2; i++)
        if (both[i]->axis && (both[i]->axis != -3 || channels_of(both[i]) != first.x->dims[1])) return;
    size_t channels = (size_t)first.x->dims[1];
    struct value *inputs[5] = {first.x};
    float *numbers[5];
    for (size_t i = 1; i < LENGTH(inputs); i++) inputs[i] = add_list(graph, channels, &numbers[i]);
    for (size_t c = 0; c < channels; c++) {
        numbers[1][c] = for_channel(&first.scale, c, 1);
        numbers[2][c] = for_channel(&second->shift, c, 0);
        numbers[4][c] = 1;
    }
    rewrite(graph, node, "Mul+Add", OP_BATCH_NORM, (union parameters){.norm = {0}}, inputs, LENGTH(inputs));
}

void fold_scales(struct graph *graph) {
    FOR_EACH_NODE (node, graph) {
        struct affine affine;
        if (node->gives_only_shape ||
            !(read_arithmetic(node, &affine) || read_batch_norm(graph, node, &affine)))
            continue;
        if (!fold(graph, node, &affine)) join_scale_and_shift(graph, node, &affine);
    }
    simplify(graph);
}
