/* Operators that copy elements. */
#include "operators/operators.h"

/* Between floats, the value's storage says whether there is anything to do. */
void run_cast(struct run *run) {
    const struct tensor *x = input(run, 0);
    enum type type = run->node->outputs[0]->type;
    if (x->type == type || (is_float(x->type) && is_float(type))) {
        give(run, 0, *x);
        return;
    }
    struct tensor y = new_result(run, 0, x->shape, x);
    if (needs_computing(run, &y)) copy(run, &y, x);
}

void run_concat(struct run *run) {
    const struct node *node = run->node;
    const struct tensor *largest = input(run, 0);
    size_t axis = resolve_axis(node->parameters.axis, largest->shape.rank), total = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct tensor *part = input(run, i);
        if (part->shape.rank != largest->shape.rank) fail("its inputs differ in rank");
        if (count_of(&part->shape) > count_of(&largest->shape)) largest = part;
        total += part->shape.dims[axis];
    }
    struct shape shape = largest->shape;
    shape.dims[axis] = total;
    struct tensor y = new_result(run, 0, shape, node->outputs[0]->is_output ? NULL : largest);
    for (size_t i = 0, start = 0; i < node->input_count; i++) {
        const struct tensor *part = input(run, i);
        struct tensor place = sliced(&y, axis, start, part->shape.dims[axis]);
        if (count_of(&place.shape) && !same_shape(&place.shape, &part->shape))
            fail("its inputs differ in shape");
        if (needs_computing(run, &place)) copy(run, &place, part);
        start += part->shape.dims[axis];
    }
}

/* An axis of length 1 is only broadcast. */
void run_tile(struct run *run) {
    struct tensor x = *input(run, 0);
    const struct tensor *repeats = input(run, 1);
    if (length_of(repeats) != x.shape.rank) fail("it needs a count of repeats for each axis");
    for (size_t axis = x.shape.rank; axis-- > 0;) {
        int64_t times = integer_at(repeats, axis);
        size_t size = x.shape.dims[axis];
        if (times < 0) fail("a count of repeats is negative");
        if (times == 1) continue;
        struct shape shape = x.shape;
        shape.dims[axis] = count_of(&SHAPE(size, (size_t)times));
        if (size == 1) {
            x = broadcast(&x, &shape);
            continue;
        }
        size_t *sources = scratch(run, shape.dims[axis], sizeof *sources);
        for (size_t i = 0; i < shape.dims[axis]; i++) sources[i] = i % size;
        x = gathered(run, &x, axis, sources, shape.dims[axis]);
    }
    give(run, 0, x);
}

/* The result has its channels innermost, as a convolution wants them. */
void run_depth_to_space(struct run *run) {
    const struct depth_to_space_parameters *p = &run->node->parameters.depth_to_space;
    const struct tensor *x = input(run, 0);
    const size_t *dims = x->shape.dims;
    if (x->shape.rank != 4 || dims[1] % (p->block * p->block)) fail("its input does not split into blocks");
    size_t channels = dims[1] / (p->block * p->block);
    struct tensor y =
        reshaped(run, x,
                 p->is_channel_major ? SHAPE(dims[0], channels, p->block, p->block, dims[2], dims[3])
                                     : SHAPE(dims[0], p->block, p->block, channels, dims[2], dims[3]));
    y = permuted(&y, p->is_channel_major ? (size_t[]){0, 4, 2, 5, 3, 1} : (size_t[]){0, 4, 1, 5, 2, 3});
    y = reshaped(run, &y, SHAPE(dims[0], dims[2] * p->block, dims[3] * p->block, channels));
    give(run, 0, with_axis_moved(&y, 3, 1));
}
