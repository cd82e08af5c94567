/* Constant scales and shifts of an image's channels. One that follows a convolution goes into its weights.
 * Elsewhere a scale and a shift become one node. */
#include "passes/match.h"

/* x * scale + shift, where one of the two is NULL. */
struct affine {
    struct value *x;
    const struct tensor *scale, *shift;
};

static bool is_per_channel(const struct value *constant, int rank, int64_t channels) {
    int64_t count = is_constant(constant) && constant->rank <= rank ? declared_count(constant) : 0;
    int axis = constant->rank - rank + 1;
    return count == 1 || (count == channels && axis >= 0 && constant->dims[axis] == channels);
}

static bool read_affine(const struct node *node, struct affine *affine) {
    bool scales = applies(node, HALFK_MULTIPLY);
    if ((!scales && !applies(node, HALFK_ADD)) || node->gives_only_shape) return false;
    const struct value *constant = node->inputs[is_constant(node->inputs[1])];
    struct value *x = other_input(node, constant);
    if (!holds_floats(x) || x->rank < 3 || x->dims[1] < 1 || !is_per_channel(constant, x->rank, x->dims[1]))
        return false;
    *affine = (struct affine){x, scales ? &constant->constant->tensor : NULL,
                              scales ? NULL : &constant->constant->tensor};
    return true;
}

static float for_channel(const struct tensor *t, size_t channel, float otherwise) {
    return t ? float_at(t, length_of(t) == 1 ? 0 : channel) : otherwise;
}

/* Its numbers are in `arena`, and are zero. */
static struct value *new_constant(struct graph *graph, struct arena *arena, struct shape shape) {
    struct value *value = add_value(graph, "", TYPE_F32);
    make_constant(graph, value, contiguous(NEW(arena, float, count_of(&shape)), TYPE_F32, shape), NULL);
    return value;
}

static float *numbers_of(const struct value *constant) { return constant->constant->tensor.data; }

static bool fold_into_convolution(struct graph *graph, struct arena *scratch, struct node *node,
                                  const struct affine *affine) {
    const struct node *conv = sole_source(affine->x);
    if (!conv || conv->op != OP_CONV) return false;
    const struct value *filter = conv->inputs[CONV_FILTER], *bias = input_of(conv, CONV_BIAS);
    if (!is_constant(filter) || filter->reads > 1 || filter->dims[0] != affine->x->dims[1] ||
        (bias && !is_constant(bias)))
        return false;
    const struct tensor *taps = &filter->constant->tensor;
    size_t channels = taps->shape.dims[0], each = length_of(taps) / channels;
    absorb(graph, node, conv, format_string(graph->arena, "%s+%s", conv->label, node->label));
    set_input(graph, node, CONV_BIAS, new_constant(graph, graph->arena, SHAPE(channels)));
    if (affine->scale) set_input(graph, node, CONV_FILTER, new_constant(graph, scratch, taps->shape));
    for (size_t c = 0; c < channels; c++) {
        float scale = for_channel(affine->scale, c, 1),
              offset = bias ? float_at(&bias->constant->tensor, c) : 0;
        numbers_of(node->inputs[CONV_BIAS])[c] = offset * scale + for_channel(affine->shift, c, 0);
        for (size_t i = c * each; affine->scale && i < (c + 1) * each; i++)
            numbers_of(node->inputs[CONV_FILTER])[i] =
                scale * (taps->type == TYPE_F32 ? ((const float *)taps->data)[i]
                                                : halfk_to_f32(((const halfk_f16 *)taps->data)[i]));
    }
    return true;
}

/* It is a batch norm of a mean of 0 and a variance of 1. */
static void join_scale_and_shift(struct graph *graph, struct node *node, const struct affine *second) {
    struct affine first;
    if (!second->shift || !sole_source(second->x) || !read_affine(second->x->producer, &first) ||
        !first.scale || first.x->rank != 4)
        return;
    size_t channels = (size_t)first.x->dims[1];
    struct value *inputs[5] = {first.x};
    for (size_t i = 1; i < LENGTH(inputs); i++)
        inputs[i] = new_constant(graph, graph->arena, SHAPE(channels));
    for (size_t c = 0; c < channels; c++) {
        numbers_of(inputs[1])[c] = for_channel(first.scale, c, 1);
        numbers_of(inputs[2])[c] = for_channel(second->shift, c, 0);
        numbers_of(inputs[4])[c] = 1;
    }
    rewrite(graph, node, "Mul+Add", OP_BATCH_NORM, (union parameters){.norm = {0}}, inputs, LENGTH(inputs));
}

void fold_scales(struct graph *graph, struct arena *scratch) {
    FOR_EACH_NODE (node, graph) {
        struct affine affine;
        if (read_affine(node, &affine) && !fold_into_convolution(graph, scratch, node, &affine))
            join_scale_and_shift(graph, node, &affine);
    }
    tidy(graph);
}
