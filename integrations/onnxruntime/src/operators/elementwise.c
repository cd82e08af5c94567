/* Arithmetic, comparison and selection, element by element and with broadcasting. */
#include <math.h>

#include "operators/operators.h"

/* It has the shape that all inputs broadcast to. Unless it has a place in a Concat's result, it takes the
 * memory, or else the layout, of one that has that shape already. Only the first two are read before it is
 * written. */
static struct tensor broadcast_result(struct run *run) {
    size_t count = run->node->input_count, model = count;
    struct shape shape = input(run, 0)->shape;
    for (size_t i = 1; i < count; i++) shape = common_shape(&shape, &input(run, i)->shape);
    if (run->node->outputs[0]->whole && same_shape(&input(run, 0)->shape, &shape) &&
        input(run, 0)->strides[1] == 1) {
        struct tensor place = place_in_whole(run, result_type(run, 0, &shape), shape);
        set_result(run, 0, &place);
        if (exists(&place)) return place;
    }
    for (size_t i = count; i-- > 0;) {
        if (!same_shape(&input(run, i)->shape, &shape)) continue;
        if (i < 2 && may_overwrite(run, i, input(run, i))) return result_over(run, i);
        model = i;
    }
    return new_result(run, 0, shape, model < count ? input(run, model) : NULL);
}

void run_elementwise(struct run *run) {
    const struct node *node = run->node;
    struct tensor y = broadcast_result(run), a = *input(run, 0);
    if (!needs_computing(run, &y)) return;
    size_t last = node->input_count - 1;
    for (size_t i = 1; i < last; i++) {
        struct tensor partial = temporary(run, is_float(y.type) ? TYPE_F32 : y.type, y.shape, &y);
        combine(run, &partial, &a, node->parameters.operation, input(run, i), NO_ACTIVATION);
        a = partial;
    }
    combine(run, &y, &a, node->parameters.operation, last ? input(run, last) : NULL, node->activation);
}

void run_where(struct run *run) {
    struct tensor y = broadcast_result(run);
    if (needs_computing(run, &y)) select_elements(run, &y, input(run, 0), input(run, 1), input(run, 2));
}

void run_clip(struct run *run) {
    const struct tensor *low = input(run, 1), *high = input(run, 2);
    if (length_of(low) != 1 || length_of(high) != 1) fail("a bound must be one number");
    struct tensor y = result_over(run, 0);
    combine(run, &y, input(run, 0), HALFK_COPY, NULL, clip_between(float_at(low, 0), float_at(high, 0)));
}

void run_swish(struct run *run) {
    const struct tensor *x = input(run, 0);
    struct tensor alpha = scalar(&run->node->parameters.swish_alpha);
    struct tensor gate = combined(run, x, HALFK_MULTIPLY, &alpha, (halfk_activation){.kind = HALFK_SIGMOID});
    struct tensor y = result_over(run, 0);
    combine(run, &y, x, HALFK_MULTIPLY, &gate, NO_ACTIVATION);
}

/* ---- Counting ---- */

/* The result has the divisor's sign. */
void run_mod(struct run *run) {
    struct shape shape = common_shape(&input(run, 0)->shape, &input(run, 1)->shape);
    struct tensor rests = temporary(run, TYPE_I64, shape, NULL),
                  divisors = temporary(run, TYPE_I64, shape, NULL);
    copy(run, &rests, input(run, 0));
    copy(run, &divisors, input(run, 1));
    int64_t *a = rests.data;
    const int64_t *b = divisors.data;
    for (size_t i = 0, count = count_of(&shape); i < count; i++) {
        if (b[i] == 0) fail("integer division by zero");
        int64_t rest = b[i] == -1 ? 0 : a[i] % b[i];
        a[i] = rest && (rest < 0) != (b[i] < 0) ? rest + b[i] : rest;
    }
    give(run, 0, with_type(run, &rests, run->node->outputs[0]->type));
}

static double number_in(const struct tensor *t) {
    if (length_of(t) != 1) fail("its start, limit and step must each be one number");
    return is_float(t->type) ? float_at(t, 0) : (double)integer_at(t, 0);
}

/* Floats are added up one by one, as in ONNX Runtime. */
void run_range(struct run *run) {
    const struct tensor *start = input(run, 0), *step = input(run, 2);
    double length = ceil((number_in(input(run, 1)) - number_in(start)) / number_in(step));
    if (number_in(step) == 0 || !(length < 0x1p48)) fail("its step is 0, or it has no end");
    size_t count = length > 0 ? (size_t)length : 0;
    struct tensor y = temporary(run, is_float(start->type) ? TYPE_F32 : TYPE_I64, SHAPE(count), NULL);
    if (y.type == TYPE_F32) {
        float *numbers = y.data, next = float_at(start, 0), gap = float_at(step, 0);
        for (size_t i = 0; i < count; i++, next += gap) numbers[i] = next;
    } else {
        uint64_t *numbers = y.data, next = (uint64_t)integer_at(start, 0),
                 gap = (uint64_t)integer_at(step, 0);
        for (size_t i = 0; i < count; i++, next += gap) numbers[i] = next;
    }
    give(run, 0, with_type(run, &y, run->node->outputs[0]->type));
}
