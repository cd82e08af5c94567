/* What simplify() and fuse() make of small graphs. */
#include "model.h"

static void expect(const char *nodes, const char *steps) {
    struct model *model = new_model();
    const char *inputs[] = {"x", "r", "q", "k", "v", "mask"};
    for (size_t i = 0; i < LENGTH(inputs); i++) given(model, inputs[i], SHAPE(4, 4), 1);
    weights(model, "w", SHAPE(4, 4), 1);
    weights(model, "b", SHAPE(4), 1);
    weights(model, "filter", SHAPE(4, 4, 1), 1);
    const struct {
        const char *name;
        float number;
    } numbers[] = {{"zero", 0},
                   {"half", 0.5F},
                   {"one", 1},
                   {"two", 2},
                   {"three", 3},
                   {"six", 6},
                   {"root2", 1.4142135F},
                   {"not_root2", 1.42F},
                   {"tiny", 1e-4F},
                   {"over_one", 1.00001F},
                   {"cubic", 0.044715F},
                   {"slope", 0.7978846F},
                   {"lowest", -1e30F}};
    for (size_t i = 0; i < LENGTH(numbers); i++) number(model, numbers[i].name, numbers[i].number);
    INTEGERS(model, "last", -1);
    INTEGERS(model, "sizes", 2, 2, 2, 2);
    write_nodes(model, nodes);
    simplify(&model->graph);
    fuse(&model->graph);
    assert_string_equal(labels(model), steps);
    free_model(model);
}

static void a_product_takes_its_epilogue(void **state) {
    (void)state;
    expect("p = MatMul(x, w)  s = Add(p, b)  t = Add(r, s)  y = Relu(t)", "MatMul+Add+Add+Relu");
    expect("p = Gemm(x, w, b)  s = Reshape(p, sizes)  y = Add(s, r)", "Gemm+Reshape+Add");
    expect("p = MatMul(x, w)  i = Identity(p)  y = Relu(i)", "MatMul+Relu");
    expect("p = Conv(x, filter)  s = Add(p, r)  y = Relu(s)", "Conv+Add+Relu");
    expect("p = MatMul(x, w)  s = Sigmoid(p)  g = Mul(p, s)  u = MatMul(x, w)  y = Mul(g, u)",
           "MatMul+halfk.Activation MatMul+Mul");
    expect("p = MatMul(x, w)  s = Relu(p)  y = Add(s, r)", "MatMul+Relu Add");
    expect("p = MatMul(x, w)  y = Relu(p)  y2 = Neg(p)", "MatMul Relu Neg");
}

static void a_kept_product_is_not_fused_with_data(void **state) {
    (void)state;
    expect("p = MatMul(w, w)  y = Add(p, x)", "MatMul Add");
}

static void a_transposed_constant_is_read_as_it_is(void **state) {
    (void)state;
    expect("t = Transpose(w)  y = MatMul(x, t)", "MatMul");
}

static void reading_a_shape_does_not_hold_the_value(void **state) {
    (void)state;
    expect("p = MatMul(x, w)  y2 = Shape(p)  y = Relu(p)", "Shape MatMul+Relu");
    expect("e = Expand(k, sizes)  h = Reshape(e, sizes)  y2 = Shape(h)  t = Transpose<perm 0 1 3 2>(h)  s = "
           "MatMul(q, t)"
           "p = Softmax(s)  y = MatMul(p, v)",
           "Expand Shape halfk.Attention");
}

static void activations_are_known_by_their_terms(void **state) {
    (void)state;
    expect("d = Div(x, root2)  e = Erf(d)  f = Add(e, one)  g = Mul(x, f)  y = Mul(g, half)",
           "halfk.Activation");
    expect("d = Div(x, root2)  e = Erf(d)  h = Mul(half, x)  g = Mul(h, e)  y = Add(g, h)",
           "halfk.Activation");
    expect(
        "c = Pow(x, three)  m = Mul(c, cubic)  s = Add(x, m)  u = Mul(s, slope)  t = Tanh(u)  f = Add(t, one)"
        "h = Mul(x, half)  y = Mul(h, f)",
        "halfk.Activation");
    expect("s = Add(x, three)  c = Clip(s, zero, six)  m = Mul(x, c)  y = Div(m, six)", "halfk.Activation");
    expect("d = Div(x, not_root2)  e = Erf(d)  f = Add(e, one)  g = Mul(x, f)  y = Mul(g, half)",
           "Div Erf Add Mul Mul");
}

static void a_mask_added_under_another_shape_is_regrouped(void **state) {
    (void)state;
    expect("s = MatMul(q, k)  g = Reshape(s, sizes)  m = Add(g, mask)  b = Reshape(m, sizes)  p = Softmax(b) "
           " y = MatMul(p, v)",
           "halfk.Mask halfk.Mask halfk.Mask halfk.Mask halfk.Mask halfk.Attention");
}

static void a_guard_is_never_fused_away(void **state) {
    (void)state;
    expect("s = Sigmoid(x)  y = Clip(s, tiny, one)", "Sigmoid Clip");
    expect("s = Sigmoid(x)  a = Add(s, tiny)  y = Mul(a, x)", "Sigmoid Add Mul");
    expect("d = Div(x, root2)  e = Erf(d)  f = Add(e, over_one)  g = Mul(x, f)  y = Mul(g, half)",
           "Div Erf Add Mul Mul");
}

#define NORMALIZED(x)                                                                                        \
    "p = Pow(" x ", two)  u = ReduceMean(p, last)  e = Add(u, tiny)  s = Sqrt(e)  n = Div(" x ", s)"

static void norms_gather_their_centring_gain_and_bias(void **state) {
    (void)state;
    expect(NORMALIZED("x") "y = Mul(b, n)", "halfk.RMSNorm");
    expect("m = ReduceMean(x, last)  d = Sub(x, m)" NORMALIZED("d") "g = Mul(n, b)  y = Add(g, b)",
           "halfk.LayerNorm");
    expect(NORMALIZED("x") "a = Add(n, b)  y = Mul(a, b)", "halfk.RMSNorm Mul");
    expect(NORMALIZED("x") "y = Neg(n)  y2 = Neg(s)", "Pow ReduceMean Add Sqrt Div Neg Neg");
}

static void attention_gathers_its_scales_and_masks(void **state) {
    (void)state;
    expect(
        "a = Mul(q, half)  s = MatMul(a, k)  d = Div(s, two)  m = Add(d, mask)  p = Softmax(m)  n = IsNaN(p)"
        "g = Where(n, zero, p)  y = MatMul(g, v)",
        "halfk.Attention");
    expect(
        "c = Equal(mask, zero)  s = MatMul(q, k)  m = Where(c, lowest, s)  p = Softmax(m)  y = MatMul(p, v)",
        "Equal halfk.Mask halfk.Attention");
    expect("s = MatMul(q, k)  y2 = Softmax(s)  y = MatMul(y2, v)", "MatMul Softmax MatMul");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_takes_its_epilogue),
        cmocka_unit_test(a_kept_product_is_not_fused_with_data),
        cmocka_unit_test(a_transposed_constant_is_read_as_it_is),
        cmocka_unit_test(reading_a_shape_does_not_hold_the_value),
        cmocka_unit_test(activations_are_known_by_their_terms),
        cmocka_unit_test(a_mask_added_under_another_shape_is_regrouped),
        cmocka_unit_test(a_guard_is_never_fused_away),
        cmocka_unit_test(norms_gather_their_centring_gain_and_bias),
        cmocka_unit_test(attention_gathers_its_scales_and_masks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
