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

/* Whether the result that parts have been written into has them where they belong. */
static bool is_whole_begun(const struct run *run, const struct shape *shape) {
    const struct node *node = run->node;
    const struct tensor *whole = tensor_of(run, node->outputs[0]);
    if (!node->outputs[0]->has_parts || whole->type != result_type(run, 0, shape) ||
        !same_shape(&whole->shape, shape))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (input(run, i)->shape.dims[1] != (size_t)node->inputs[i]->dims[1]) return false;
    return true;
}

/* Whether the caller has bound the result to memory that starts with the first part, as it may a cache's. */
static bool extends_first_part(const struct run *run, const struct shape *shape, size_t axis) {
    const struct tensor *first = input(run, 0);
    if (!run->node->outputs[0]->is_output || count_between(shape, 0, axis) != 1 || !is_contiguous(first))
        return false;
    struct tensor output = callers_output(run, run->node->outputs[0], *shape);
    struct tensor rest =
        sliced(&output, axis, first->shape.dims[axis], shape->dims[axis] - first->shape.dims[axis]);
    return output.data == first->data && output.type == first->type && !overlapped_input(run, &rest);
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
    bool is_begun = is_whole_begun(run, &shape), is_extended = extends_first_part(run, &shape, axis);
    struct tensor y = is_begun      ? *tensor_of(run, node->outputs[0])
                      : is_extended ? callers_output(run, node->outputs[0], shape)
                                    : new_result(run, 0, shape, node->outputs[0]->is_output ? NULL : largest);
    set_result(run, 0, &y);
    for (size_t i = 0, start = 0; i < node->input_count; i++) {
        const struct tensor *part = input(run, i);
        struct tensor place = sliced(&y, axis, start, part->shape.dims[axis]);
        if (count_of(&place.shape) && !same_shape(&place.shape, &part->shape))
            fail("its inputs differ in shape");
        bool is_in_place = is_begun ? part->data == place.data : is_extended && i == 0;
        if (needs_computing(run, &place) && !is_in_place) copy(run, &place, part);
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

void run_triangle(struct run *run) {
    const struct tensor *x = input(run, 0);
    if (x->shape.rank < 2 || (exists(input(run, 1)) && length_of(input(run, 1)) != 1))
        fail("it needs matrices, and one diagonal");
    int64_t diagonal = exists(input(run, 1)) ? integer_at(input(run, 1), 0) : 0;
    size_t rows = x->shape.dims[x->shape.rank - 2], columns = last_dim(&x->shape);
    /* One flag for each diagonal, from the bottom left corner on. Each row sees them one place further. */
    uint8_t *flags = scratch(run, rows + columns, 1);
    for (size_t i = 0; i < rows + columns; i++)
        flags[i] = run->node->parameters.is_upper ? (int64_t)(i - rows) >= diagonal
                                                  : (int64_t)(i - rows) <= diagonal;
    struct tensor is_kept = {flags + rows, TYPE_BOOL, SHAPE(rows, columns), .strides = {-1, 1}};
    struct tensor y = result_over(run, 0), zero = {&(int64_t){0}, .type = y.type};
    select_elements(run, &y, &is_kept, x, &zero);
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
