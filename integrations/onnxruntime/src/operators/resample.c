/* Pad and Resize. They work one axis at a time, and keep the order that the axes have in memory. */
#include <inttypes.h>
#include <math.h>

#include "operators/operators.h"

static bool has_mode(const struct node *node, const char *mode) {
    return text_attribute_is(node, "mode", mode);
}

/* The axis that item i of a list is for: the lists cover all the axes unless `axes` names some. */
static size_t listed_axis(const struct tensor *axes, size_t i, size_t rank) {
    return exists(axes) ? resolve_axis(integer_at(axes, i), rank) : i;
}

/* ---- Pad ---- */

static size_t padded_source(const struct node *node, int64_t index, int64_t size) {
    if (has_mode(node, "edge") || size == 1) return (size_t)(index < 0 ? 0 : index < size ? index : size - 1);
    int64_t period = has_mode(node, "wrap") ? size : 2 * size - 2, phase = (index % period + period) % period;
    return (size_t)(phase < size ? phase : period - phase);
}

static struct tensor pad_with_own_elements(struct run *run, const struct node *node, struct tensor x,
                                           const struct shape *shape, const size_t *before) {
    for (size_t axis = 0; axis < shape->rank; axis++) {
        size_t size = x.shape.dims[axis], count = shape->dims[axis];
        if (count == size) continue;
        if (size == 0) fail("an empty axis can be padded only with a constant");
        size_t *sources = scratch(run, count, sizeof *sources);
        for (size_t i = 0; i < count; i++)
            sources[i] = padded_source(node, (int64_t)i - (int64_t)before[axis], (int64_t)size);
        x = gathered(run, &x, axis, sources, count);
    }
    return x;
}

static struct tensor pad_with_constant(struct run *run, const struct node *node, const struct tensor *x,
                                       const struct shape *shape, const size_t *before) {
    const struct tensor *given = input(run, node, 2);
    bool is_given = exists(given) && count_of(&given->shape);
    float number = is_given ? float_at(given, 0) : float_attribute(node, "value", 0);
    struct tensor y = temporary(run, fabsf(number) > 65504 ? node->outputs[0]->type : x->type, *shape);
    lay_out_like(&y, x);
    struct tensor inside = y;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        size_t end = before[axis] + x->shape.dims[axis];
        struct tensor first = sliced(&inside, axis, 0, before[axis]),
                      last = sliced(&inside, axis, end, shape->dims[axis] - end);
        fill(run, &first, number);
        fill(run, &last, number);
        inside = sliced(&inside, axis, before[axis], x->shape.dims[axis]);
    }
    copy(run, &inside, x);
    return y;
}

/* A negative pad crops, and does so before any padding. */
static bool run_pad(struct run *run, const struct node *node) {
    struct tensor x = *input(run, node, 0), pads = integer_list(run, node, "pads", 1);
    const struct tensor *axes = input(run, node, 3);
    size_t rank = x.shape.rank, count = exists(axes) ? count_of(&axes->shape) : rank, before[MAX_RANK] = {0};
    if (!exists(&pads) || count_of(&pads.shape) != 2 * count) fail("it needs two pads for each axis");
    struct shape shape = x.shape;
    for (size_t i = 0; i < count; i++) {
        size_t axis = listed_axis(axes, i, rank);
        int64_t first = integer_at(&pads, i), last = integer_at(&pads, count + i);
        int64_t size = (int64_t)x.shape.dims[axis], cut_first = first < 0 ? first : 0,
                cut_last = last < 0 ? last : 0;
        if (cut_first < -size || cut_last < -size - cut_first || first > INT32_MAX || last > INT32_MAX)
            fail("pads of %" PRId64 " and %" PRId64 " do not fit a dimension of %" PRId64, first, last, size);
        x = sliced(&x, axis, (size_t)-cut_first, (size_t)(size + cut_first + cut_last));
        before[axis] = (size_t)(first - cut_first);
        shape.dims[axis] = (size_t)(size + first + last);
    }
    if (has_mode(node, "edge") || has_mode(node, "reflect") || has_mode(node, "wrap"))
        x = pad_with_own_elements(run, node, x, &shape, before);
    else if (!same_shape(&shape, &x.shape))
        x = pad_with_constant(run, node, &x, &shape, before);
    set_value(run, node->outputs[0], &x);
    return true;
}

/* ---- Resize ---- */

struct stretch {
    size_t axis, from, to;
    float scale;
};

static bool has_mapping(const struct node *node, const char *name) {
    return text_attribute_is(node, "coordinate_transformation_mode", name);
}

/* Where output i lies in the input. It is in fp32, so that ties fall as they do in ONNX Runtime. */
static float source_of(const struct node *node, const struct stretch *s, size_t i) {
    float place = (float)i, last = (float)(s->from - 1);
    if (has_mapping(node, "asymmetric"))
        place /= s->scale;
    else if (has_mapping(node, "align_corners"))
        place = s->to > 1 ? place * last / (float)(s->to - 1) : 0;
    else if (s->to > 1 || !has_mapping(node, "pytorch_half_pixel"))
        place = (place + 0.5F) / s->scale - 0.5F;
    return fminf(fmaxf(place, 0), last);
}

static float nearest(const struct node *node, float place) {
    if (text_attribute_is(node, "nearest_mode", "floor")) return floorf(place);
    if (text_attribute_is(node, "nearest_mode", "ceil")) return ceilf(place);
    return text_attribute_is(node, "nearest_mode", "round_prefer_ceil") ? roundf(place) : ceilf(place - 0.5F);
}

static size_t index_within(float place, size_t size) {
    return (size_t)place < size ? (size_t)place : size - 1;
}

static struct tensor resize_to_nearest(struct run *run, const struct node *node, const struct tensor *x,
                                       const struct stretch *s) {
    size_t *sources = scratch(run, s->to, sizeof *sources);
    for (size_t i = 0; i < s->to; i++)
        sources[i] = index_within(nearest(node, source_of(node, s, i)), s->from);
    return gathered(run, x, s->axis, sources, s->to);
}

static struct tensor resize_linearly(struct run *run, const struct node *node, const struct tensor *x,
                                     const struct stretch *s) {
    struct shape along_axis = SHAPE(s->to);
    while (along_axis.rank < x->shape.rank - s->axis) append_dim(&along_axis, 1);
    struct tensor weights = temporary(run, TYPE_F32, along_axis), terms[2];
    size_t *sources = scratch(run, s->to, sizeof *sources);
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < s->to; i++) {
            float place = source_of(node, s, i), below = floorf(place);
            sources[i] = index_within(below + (float)side, s->from);
            ((float *)weights.data)[i] = side ? place - below : 1 - (place - below);
        }
        terms[side] = gathered(run, x, s->axis, sources, s->to);
        combine(run, &terms[side], &terms[side], HALFK_MULTIPLY, &weights, NO_ACTIVATION);
    }
    combine(run, &terms[0], &terms[0], HALFK_ADD, &terms[1], NO_ACTIVATION);
    return terms[0];
}

/* Item i of a list of scales or of sizes. */
static struct stretch read_stretch(const struct tensor *list, size_t i, size_t axis, size_t from) {
    float item = float_at(list, i), to = is_float(list->type) ? item * (float)from : item;
    if (!(item > 0 || from == 0) || !(to >= 0 && to <= 0x1p31F) || (from == 0 && to > 0))
        fail("a dimension of %zu cannot be resized to %g", from, (double)to);
    if (is_float(list->type)) return (struct stretch){axis, from, (size_t)to, item};
    return (struct stretch){axis, from, (size_t)integer_at(list, i), from ? item / (float)from : 1};
}

/* The last axis goes first, as its pieces are the shortest, and there are fewest of them before the others
 * grow.
 */
static bool run_resize(struct run *run, const struct node *node) {
    const struct tensor *sizes = input(run, node, 3);
    const struct tensor *list = exists(sizes) && count_of(&sizes->shape) ? sizes : input(run, node, 2);
    struct tensor x = *input(run, node, 0), axes = integer_list(run, node, "axes", node->input_count);
    size_t count = exists(&axes) ? count_of(&axes.shape) : x.shape.rank;
    if (!exists(list) || count_of(&list->shape) != count) fail("it needs a scale or a size for each axis");
    for (size_t i = count; i-- > 0;) {
        size_t axis = listed_axis(&axes, i, x.shape.rank);
        struct stretch s = read_stretch(list, i, axis, x.shape.dims[axis]);
        if (s.scale != 1)
            x = (has_mode(node, "linear") ? resize_linearly : resize_to_nearest)(run, node, &x, &s);
    }
    set_value(run, node->outputs[0], &x);
    return true;
}

static const char *accept_resize(struct node *node) {
    bool has_plain_mapping = !find_attribute(node, "coordinate_transformation_mode") ||
                             has_mapping(node, "half_pixel") || has_mapping(node, "pytorch_half_pixel") ||
                             has_mapping(node, "asymmetric") || has_mapping(node, "align_corners");
    bool keeps_aspect = find_attribute(node, "keep_aspect_ratio_policy") &&
                        !text_attribute_is(node, "keep_aspect_ratio_policy", "stretch");
    if (has_mode(node, "cubic") || int_attribute(node, "antialias", 0)) return "it is cubic, or antialiased";
    return has_plain_mapping && !keeps_aspect ? NULL : "halfk lacks its coordinate mode or its aspect policy";
}

const struct op resample_ops[] = {
    {"Pad", run_pad, .since = 2},
    {"Resize", run_resize, .since = 11, .accept = accept_resize},
    {0},
};
