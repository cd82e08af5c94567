/* Arithmetic, comparison and selection, element by element and with broadcasting. */
#include <math.h>
#include <string.h>

#include "operators/operators.h"

/* The result has the shape that all inputs broadcast to, and the layout of one that has that shape already.
 */
static struct tensor broadcast_result(struct run *run, const struct node *node, const struct value *value,
                                      enum type type) {
    struct shape shape = input(run, node, 0)->shape;
    for (size_t i = 1; i < node->input_count; i++) shape = common_shape(&shape, &input(run, node, i)->shape);
    const struct tensor *like = NULL;
    for (size_t i = 0; i < node->input_count && !like; i++)
        if (same_shape(&input(run, node, i)->shape, &shape)) like = input(run, node, i);
    return new_result(run, value, type, shape, like);
}

static const struct tensor *last_input(const struct run *run, const struct node *node) {
    return input(run, node, node->input_count - 1);
}

static bool run_on_integers(struct run *run, const struct node *node) {
    struct tensor y = broadcast_result(run, node, node->outputs[0], node->outputs[0]->type);
    struct tensor a = broadcast(input(run, node, 0), &y.shape),
                  b = broadcast(last_input(run, node), &y.shape);
    for (size_t i = 0, count = count_of(&y.shape); i < count; i++)
        set_integer(&y, i, node->op->on_integers(integer_at(&a, i), integer_at(&b, i)));
    return true;
}

/* In an fp32 model, squares and quotients are where fp16's range is first exceeded. */
static bool may_grow(const struct node *node) {
    if (is(node, "Div")) return !is_constant(node->inputs[1]);
    return is(node, "Mul") && node->inputs[0] == node->inputs[1];
}

static bool run_in_halfk(struct run *run, const struct node *group) {
    const struct node *node = leader_of(group);
    const struct value *value = group->outputs[0];
    if (!is_float(value->type)) return run_on_integers(run, node);
    struct epilogue epilogue = {0};
    add_followers(run, group, &epilogue);
    struct tensor y =
        broadcast_result(run, node, value, may_grow(node) ? value->type : storage_for(run, node, value));
    combine(run, &y, input(run, node, 0), node->op->operation, last_input(run, node), epilogue.activation);
    return true;
}

static const char *accept_two_inputs(struct node *node) {
    return node->input_count == 2 ? NULL : "halfk takes it only with two inputs";
}

static bool run_neg(struct run *run, const struct node *node) {
    const struct value *value = node->outputs[0];
    if (!is_float(value->type)) return run_on_integers(run, node);
    struct tensor y = broadcast_result(run, node, value, storage_for(run, node, value)),
                  factor = scalar(&(float){-1});
    combine(run, &y, input(run, node, 0), HALFK_MULTIPLY, &factor, NO_ACTIVATION);
    return true;
}

/* For the functions that halfk has no kernel for. They are seldom met outside a fusion. */
static bool run_in_c(struct run *run, const struct node *node) {
    struct tensor y = broadcast_result(run, node, node->outputs[0], node->outputs[0]->type);
    struct tensor work = temporary(run, TYPE_F32, y.shape), second = *last_input(run, node);
    bool varies = node->input_count > 1 && count_of(&second.shape) > 1;
    second = varies ? broadcast(&second, &y.shape) : second;
    second = node->input_count > 1 ? dense(run, &second, TYPE_F32) : work;
    copy(run, &work, input(run, node, 0));
    float *a = work.data, (*function)(float, float) = node->op->on_floats;
    const float *b = second.data;
    for (size_t i = 0, count = count_of(&y.shape); i < count; i++) a[i] = function(a[i], b[varies ? i : 0]);
    copy(run, &y, &work);
    return true;
}

static bool run_pow(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0), *exponent = input(run, node, 1);
    if (count_of(&exponent->shape) != 1 || float_at(exponent, 0) != 2) return run_in_c(run, node);
    struct tensor y = broadcast_result(run, node, node->outputs[0], node->outputs[0]->type);
    combine(run, &y, x, HALFK_MULTIPLY, x, NO_ACTIVATION);
    return true;
}

static const char *accept_floats(struct node *node) {
    return is_float(node->inputs[0]->type) ? NULL : "it works on integers or booleans";
}

static const char *accept_integers(struct node *node) {
    return is_float(node->inputs[0]->type) ? "halfk compares only integers" : NULL;
}

static bool run_is_nan(struct run *run, const struct node *node) {
    const struct tensor *x = input(run, node, 0);
    struct tensor y = new_result(run, node->outputs[0], TYPE_BOOL, x->shape, NULL);
    for (size_t i = 0, count = count_of(&y.shape); i < count; i++) set_integer(&y, i, isnan(float_at(x, i)));
    return true;
}

/* ---- Where ---- */

struct row {
    char *start;
    ptrdiff_t step; /* in bytes */
};

static struct row row_at(const struct tensor *t, size_t first) {
    ptrdiff_t stride = t->shape.rank ? t->strides[t->shape.rank - 1] : 0;
    return (struct row){element_at(t, first), stride * (ptrdiff_t)element_size(t->type)};
}

static inline void select_row(struct row y, struct row condition, struct row a, struct row b, size_t length,
                              size_t size) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)length; i++)
        memcpy(y.start + i * y.step,
               condition.start[i * condition.step] ? a.start + i * a.step : b.start + i * b.step, size);
}

void select_elements(struct run *run, const struct tensor *output, const struct tensor *condition,
                     const struct tensor *if_true, const struct tensor *if_false) {
    struct tensor a = with_type(run, if_true, output->type), b = with_type(run, if_false, output->type);
    struct tensor c = broadcast(condition, &output->shape);
    a = broadcast(&a, &output->shape);
    b = broadcast(&b, &output->shape);
    size_t length = last_dim(&output->shape), size = element_size(output->type);
    for (size_t i = 0, count = count_of(&output->shape); i < count; i += length) {
        struct row y = row_at(output, i), test = row_at(&c, i), first = row_at(&a, i), second = row_at(&b, i);
        /* A constant size makes each copy one move. */
        if (size == 2)
            select_row(y, test, first, second, length, 2);
        else if (size == 4)
            select_row(y, test, first, second, length, 4);
        else
            select_row(y, test, first, second, length, size);
    }
}

static bool run_where(struct run *run, const struct node *node) {
    struct tensor y = broadcast_result(run, node, node->outputs[0], storage_for(run, node, node->outputs[0]));
    select_elements(run, &y, input(run, node, 0), input(run, node, 1), input(run, node, 2));
    return true;
}

/* ---- The arithmetic. Integers wrap around, and a function of one input ignores b. ---- */

#define ON_FLOATS(name, result)                                                                              \
    static float name(float a, float b) { return (void)b, (result); }
#define ON_INTEGERS(name, result)                                                                            \
    static int64_t name(int64_t a, int64_t b) { return (void)b, (int64_t)(result); }

ON_FLOATS(add, a + b)
ON_FLOATS(subtract, a - b)
ON_FLOATS(multiply, (a * b))
ON_FLOATS(divide, a / b)
ON_FLOATS(negate, -a)
ON_FLOATS(absolute, fabsf(a))
ON_FLOATS(reciprocal, 1 / a)
ON_FLOATS(square_root, sqrtf(a))
ON_FLOATS(exponential, expf(a))
ON_FLOATS(error_function, erff(a))
ON_INTEGERS(add_integers, (uint64_t)a + (uint64_t)b)
ON_INTEGERS(subtract_integers, (uint64_t)a - (uint64_t)b)
ON_INTEGERS(multiply_integers, (uint64_t)a *(uint64_t)b)
ON_INTEGERS(negate_integer, -(uint64_t)a)
ON_INTEGERS(least, a < b ? a : b)
ON_INTEGERS(greatest, a > b ? a : b)
ON_INTEGERS(equal, a == b)

static int64_t divide_integers(int64_t a, int64_t b) {
    if (b == 0) fail("integer division by zero");
    return b == -1 ? negate_integer(a, 0) : a / b;
}

/* With the divisor's sign. */
static int64_t modulo(int64_t a, int64_t b) {
    int64_t rest = (int64_t)((uint64_t)a - (uint64_t)divide_integers(a, b) * (uint64_t)b);
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static const char *accept_modulo(struct node *node) {
    bool is_plain = !is_float(node->inputs[0]->type) && !int_attribute(node, "fmod", 0);
    return is_plain ? NULL : "halfk takes it only on integers, without fmod";
}

#define BINARY(which, floats, integers)                                                                      \
    .run = run_in_halfk, .since = 7, .any_type = true, .takes = TAKES_ACTIVATION,                            \
    .accept = accept_two_inputs, .operation = (which), .on_floats = (floats), .on_integers = (integers)

const struct op arithmetic_ops[] = {
    {"Add", BINARY(HALFK_ADD, add, add_integers)},
    {"Sum", BINARY(HALFK_ADD, add, add_integers)},
    {"Sub", BINARY(HALFK_SUBTRACT, subtract, subtract_integers)},
    {"Mul", BINARY(HALFK_MULTIPLY, multiply, multiply_integers)},
    {"Div", BINARY(HALFK_DIVIDE, divide, divide_integers)},
    {"Min", BINARY(HALFK_MINIMUM, fminf, least)},
    {"Max", BINARY(HALFK_MAXIMUM, fmaxf, greatest)},
    {"Neg", run_neg, .any_type = true, .on_floats = negate, .on_integers = negate_integer},
    {"Pow", run_pow, .since = 7, .any_type = true, .accept = accept_floats, .on_floats = powf},
    {"Sqrt", run_in_c, .any_type = true, .on_floats = square_root},
    {"Reciprocal", run_in_c, .any_type = true, .on_floats = reciprocal},
    {"Abs", run_in_c, .on_floats = absolute},
    {"Exp", run_in_c, .on_floats = exponential},
    {"Erf", run_in_c, .on_floats = error_function},
    {"Equal", run_on_integers, .since = 7, .any_type = true, .accept = accept_integers, .on_integers = equal},
    {"Mod", run_on_integers, .any_type = true, .accept = accept_modulo, .on_integers = modulo},
    {"IsNaN", .run = run_is_nan},
    {"Where", run_where, .any_type = true},
    {0},
};
