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
    float place = (float)i;
    if (s->parameters->mapping == ASYMMETRIC) return place / s->scale;
    if (s->parameters->mapping == ALIGN_CORNERS)
        return s->to > 1 ? place * (float)(s->from - 1) / (float)(s->to - 1) : 0;
    return s->to > 1 || s->parameters->mapping != PYTORCH_HALF_PIXEL ? (place + 0.5F) / s->scale - 0.5F : 0;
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
    return place <= 0 ? 0 : place < (float)size ? (size_t)place : size - 1;
}

static struct tensor resize_to_nearest(struct run *run, const struct tensor *x, const struct stretch *s) {
    size_t *sources = scratch(run, s->to, sizeof *sources);
    for (size_t i = 0; i < s->to; i++) sources[i] = index_within(nearest(s, source_of(s, i)), s->from);
    return gathered(run, x, s->axis, sources, s->to);
}

/* ---- Interpolation: each slice of the result mixes a few neighbouring ones of the input ---- */

struct tap {
    size_t source;
    float weight;
};

static float weight_at(const struct resize_parameters *p, float distance) {
    float a = p->cubic_coefficient;
    if (p->mode == LINEAR) return fmaxf(1 - distance, 0);
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
}

/* Antialiasing widens the filter by as much as the image shrinks. */
static float sharpness(const struct stretch *s) {
    return s->parameters->antialiases ? fminf(s->scale, 1) : 1;
}

static size_t reach_of(const struct stretch *s) {
    return (size_t)ceilf((s->parameters->mode == CUBIC ? 2.0F : 1.0F) / sharpness(s));
}

/* Output i has twice the reach of them. Those beyond an edge read the edge, or are excluded. */
static void find_taps(const struct stretch *s, size_t i, struct tap *taps) {
    size_t reach = reach_of(s);
    float place = source_of(s, i), first = floorf(place) - (float)(reach - 1), total = 0;
    for (size_t t = 0; t < 2 * reach; t++) {
        float source = first + (float)t;
        bool is_excluded = s->parameters->excludes_outside && (source < 0 || source >= (float)s->from);
        taps[t] =
            (struct tap){index_within(source, s->from),
                         is_excluded ? 0 : weight_at(s->parameters, fabsf(source - place) * sharpness(s))};
        total += taps[t].weight;
    }
    for (size_t t = 0; t < 2 * reach; t++) taps[t].weight /= total;
}

struct blending {
    const float *x;
    float *y;
    const struct tap *taps;
    size_t from, to, slice, tap_count;
};

static inline void blend_two(float *restrict y, const float *x, const struct tap *taps, size_t slice,
                             bool adds) {
    const float *first = x + taps[0].source * slice, *second = x + taps[1].source * slice;
    for (size_t i = 0; i < slice; i++) {
        float mix = first[i] * taps[0].weight + second[i] * taps[1].weight;
        y[i] = adds ? y[i] + mix : mix;
    }
}

static void blend_slices(const void *argument, size_t first, size_t end) {
    const struct blending *b = argument;
    size_t slice = b->slice, place = first % b->to;
    const float *source = b->x + first / b->to * b->from * slice;
    for (float *y = b->y + first * slice; first < end; first++, y += slice) {
        const struct tap *taps = b->taps + place * b->tap_count;
        blend_two(y, source, taps, slice, false);
        for (size_t t = 2; t < b->tap_count; t += 2) blend_two(y, source, taps + t, slice, true);
        if (++place < b->to) continue;
        place = 0;
        source += b->from * slice;
    }
}

/* The last stretch of one of the graph's outputs writes it. So the layout changes while the image is small.
 */
static struct tensor interpolate(struct run *run, const struct tensor *given, const struct stretch *s,
                                 bool is_last) {
    struct shape shape = given->shape;
    shape.dims[s->axis] = s->to;
    if (count_of(&shape) == 0) return temporary(run, TYPE_F32, shape, NULL);
    size_t tap_count = 2 * reach_of(s);
    struct tap *taps = scratch(run, count_of(&SHAPE(s->to, tap_count)), sizeof *taps);
    for (size_t i = 0; i < s->to; i++) find_taps(s, i, taps + i * tap_count);
    bool delivers = is_last && run->node->outputs[0]->is_output && result_type(run, 0, &shape) == TYPE_F32;
    struct tensor x = (delivers ? dense : without_gaps)(run, given, TYPE_F32);
    struct tensor y = delivers ? new_result(run, 0, shape, NULL) : temporary(run, TYPE_F32, shape, &x);
    struct blending blending = {x.data, y.data, taps, s->from, s->to, (size_t)y.strides[s->axis], tap_count};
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
    size_t last = 0;
    while (last < count && stretches[last].scale == 1) last++;
    for (size_t i = count; changes_shape && i-- > 0;) {
        const struct stretch *s = &stretches[i];
        if (s->scale == 1) continue;
        x = s->parameters->mode == NEAREST ? resize_to_nearest(run, &x, s)
                                           : interpolate(run, &x, s, i == last);
    }
    give(run, 0, x);
}
