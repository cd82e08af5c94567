/* Resize. It works one axis at a time, and keeps the order that the axes have in memory. */
#include <math.h>

#include "operators/operators.h"

struct stretch {
    const struct resize_parameters *parameters;
    size_t axis, from, to;
    float scale;
};

/* Where output i lies in the input. It is in fp32, so that it rounds as in ONNX Runtime. */
static float source_of(const struct stretch *s, size_t i) {
    float place = (float)i, last = (float)(s->from - 1);
    if (s->parameters->mapping == ASYMMETRIC)
        place /= s->scale;
    else if (s->parameters->mapping == ALIGN_CORNERS)
        place = s->to > 1 ? place * last / (float)(s->to - 1) : 0;
    else if (s->to > 1 || s->parameters->mapping != PYTORCH_HALF_PIXEL)
        place = (place + 0.5F) / s->scale - 0.5F;
    return fminf(fmaxf(place, 0), last);
}

static float nearest(const struct stretch *s, float place) {
    static const float TIE = 1e-6F; /* ONNX Runtime's allowance for rounding */
    float below = floorf(place), past_half = place - below - 0.5F;
    switch (s->parameters->rounding) {
    case ROUND_DOWN: return below;
    case ROUND_UP: return ceilf(place);
    case ROUND_PREFER_CEIL: return past_half >= -TIE ? below + 1 : below;
    default: return past_half > TIE ? below + 1 : below;
    }
}

static size_t index_within(float place, size_t size) {
    return (size_t)place < size ? (size_t)place : size - 1;
}

static struct tensor resize_to_nearest(struct run *run, const struct tensor *x, const struct stretch *s) {
    size_t *sources = scratch(run, s->to, sizeof *sources);
    for (size_t i = 0; i < s->to; i++) sources[i] = index_within(nearest(s, source_of(s, i)), s->from);
    return gathered(run, x, s->axis, sources, s->to);
}

/* Each slice of the result mixes two of the input's. */
struct blend {
    size_t below, above;
    float weight; /* of the one above */
};

struct blending {
    const float *x;
    float *y;
    const struct blend *blends;
    size_t from, to, slice;
};

static void blend_slices(const void *argument, size_t first, size_t end) {
    const struct blending *b = argument;
    size_t slice = b->slice, place = first % b->to;
    const float *source = b->x + first / b->to * b->from * slice;
    for (float *restrict y = b->y + first * slice; first < end; first++, y += slice) {
        struct blend blend = b->blends[place];
        const float *below = source + blend.below * slice, *above = source + blend.above * slice;
        for (size_t i = 0; i < slice; i++) y[i] = below[i] * (1 - blend.weight) + above[i] * blend.weight;
        if (++place < b->to) continue;
        place = 0;
        source += b->from * slice;
    }
}

static struct tensor resize_linearly(struct run *run, const struct tensor *given, const struct stretch *s) {
    struct shape shape = given->shape;
    shape.dims[s->axis] = s->to;
    if (count_of(&shape) == 0) return temporary(run, TYPE_F32, shape, NULL);
    struct blend *blends = scratch(run, s->to, sizeof *blends);
    for (size_t i = 0; i < s->to; i++) {
        float place = source_of(s, i), below = floorf(place);
        blends[i] =
            (struct blend){index_within(below, s->from), index_within(below + 1, s->from), place - below};
    }
    struct tensor x = without_gaps(run, given, TYPE_F32), y = temporary(run, TYPE_F32, shape, &x);
    struct blending blending = {x.data, y.data, blends, s->from, s->to, (size_t)y.strides[s->axis]};
    share_out(run, count_of(&shape) / blending.slice, bytes_of(&y), blend_slices, &blending);
    return y;
}

/* From item i of a list of scales or of sizes. */
static void read_stretch(struct stretch *s, const struct tensor *list, size_t i) {
    float item = float_at(list, i), to = is_float(list->type) ? item * (float)s->from : item;
    if (!(item > 0 || s->from == 0) || !(to >= 0 && to <= 0x1p31F) || (s->from == 0 && to > 0))
        fail("a dimension of %zu cannot be resized to %g", s->from, (double)to);
    s->to = is_float(list->type) ? (size_t)to : (size_t)integer_at(list, i);
    s->scale = is_float(list->type) ? item : s->from ? item / (float)s->from : 1;
}

/* The last axis goes first, as its pieces are the shortest, and are fewest before the others grow. */
void run_resize(struct run *run) {
    const struct tensor *list = input(run, length_of(input(run, 3)) ? 3 : 2), *axes = input(run, 4);
    struct tensor x = *input(run, 0);
    size_t count = exists(axes) ? length_of(axes) : x.shape.rank;
    if (!exists(list) || length_of(list) != count) fail("it needs a scale or a size for each axis");
    if (exists(axes) && (size_t)__builtin_popcount(axis_bits(axes, x.shape.rank)) != count)
        fail("it names an axis twice");
    struct stretch stretches[MAX_RANK];
    bool changes_shape = false; /* if not, ONNX Runtime ignores the scales */
    for (size_t i = 0; i < count; i++) {
        size_t axis = exists(axes) ? resolve_axis(integer_at(axes, i), x.shape.rank) : i;
        stretches[i] = (struct stretch){&run->node->parameters.resize, axis, .from = x.shape.dims[axis]};
        read_stretch(&stretches[i], list, i);
        changes_shape |= stretches[i].to != stretches[i].from;
    }
    for (size_t i = count; changes_shape && i-- > 0;) {
        const struct stretch *s = &stretches[i];
        if (s->scale != 1) x = (s->parameters->is_linear ? resize_linearly : resize_to_nearest)(run, &x, s);
    }
    give(run, 0, x);
}
