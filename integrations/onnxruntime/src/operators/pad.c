/* Pad. It works one axis at a time, and keeps the order that the axes have in memory. */
#include <inttypes.h>

#include "operators/operators.h"

static size_t padded_source(enum pad_mode mode, int64_t index, int64_t size) {
    if (mode == PAD_EDGE || size == 1) return (size_t)(index < 0 ? 0 : index < size ? index : size - 1);
    int64_t period = mode == PAD_WRAP ? size : 2 * size - 2, phase = (index % period + period) % period;
    return (size_t)(phase < size ? phase : period - phase);
}

static struct tensor pad_with_own_elements(struct run *run, struct tensor x, const struct shape *shape,
                                           const size_t *before) {
    for (size_t axis = 0; axis < shape->rank; axis++) {
        size_t size = x.shape.dims[axis], count = shape->dims[axis];
        if (count == size) continue;
        if (size == 0) fail("an empty axis can be padded only with a constant");
        size_t *sources = scratch(run, count, sizeof *sources);
        for (size_t i = 0; i < count; i++)
            sources[i] =
                padded_source(run->node->parameters.pad, (int64_t)i - (int64_t)before[axis], (int64_t)size);
        x = gathered(run, &x, axis, sources, count);
    }
    return x;
}

static struct tensor pad_with_constant(struct run *run, const struct tensor *x, const struct shape *shape,
                                       const size_t *before) {
    struct tensor number = length_of(input(run, 2)) ? *input(run, 2) : scalar(&(float){0});
    number.shape.rank = 0;
    struct tensor y = new_result(run, 0, *shape, x), inside = y;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        size_t end = before[axis] + x->shape.dims[axis];
        struct tensor first = sliced(&inside, axis, 0, before[axis]),
                      last = sliced(&inside, axis, end, shape->dims[axis] - end);
        copy(run, &first, &number);
        copy(run, &last, &number);
        inside = sliced(&inside, axis, before[axis], x->shape.dims[axis]);
    }
    copy(run, &inside, x);
    return y;
}

static int64_t clamp(int64_t number, int64_t low, int64_t high) {
    return number < low ? low : number > high ? high : number;
}

/* A negative pad crops, and may crop into the other side's padding. */
void run_pad(struct run *run) {
    struct tensor x = *input(run, 0);
    const struct tensor *pads = input(run, 1), *axes = input(run, 3);
    size_t rank = x.shape.rank, count = exists(axes) ? length_of(axes) : rank, before[MAX_RANK] = {0};
    if (!exists(pads) || length_of(pads) != 2 * count) fail("it needs two pads for each axis");
    struct shape shape = x.shape;
    for (size_t i = 0; i < count; i++) {
        size_t axis = exists(axes) ? resolve_axis(integer_at(axes, i), rank) : i;
        int64_t first = integer_at(pads, i), last = integer_at(pads, count + i),
                size = (int64_t)x.shape.dims[axis];
        if (first != (int32_t)first || last != (int32_t)last || size + first + last < 0)
            fail("pads of %" PRId64 " and %" PRId64 " do not fit a dimension of %" PRId64, first, last, size);
        int64_t start = clamp(-first, 0, size), end = clamp(size + last, start, size);
        x = sliced(&x, axis, (size_t)start, (size_t)(end - start));
        shape.dims[axis] = (size_t)(size + first + last);
        before[axis] = (size_t)clamp(first, 0, size + first + last);
    }
    if (run->node->parameters.pad != PAD_CONSTANT)
        x = pad_with_own_elements(run, x, &shape, before);
    else if (!same_shape(&shape, &x.shape))
        x = pad_with_constant(run, &x, &shape, before);
    give(run, 0, x);
}
