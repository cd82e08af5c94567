/* Where partition() puts each node. Atan stands for any operator that halfk lacks. */
#include "model.h"

#include <halfk/testing.h>
#include <string.h>

/* A place is a partition's number, or - for a node that is left. */
static void expect(enum type floats, struct options options, const char *nodes, const char *places) {
    struct model *model = new_model();
    model->floats = floats;
    given(model, "x", SHAPE(4, 4), 1);
    weights(model, "w", SHAPE(4, 4), 1);
    weights(model, "wide", SHAPE(64, 64), 1);
    weights(model, "depthwise", SHAPE(512, 1, 3, 3), 1);
    weights(model, "fourier", SHAPE(4, 1, 16), 1);
    weights(model, "row", SHAPE(1, 4), 1);
    weights(model, "filter", SHAPE(4, 4, 1), 1);
    write_nodes(model, nodes);
    const struct placement *placements = partition(&model->graph, &options).placements;
    char *found = NEW(model->graph.arena, char, model->graph.node_count + 1);
    for (size_t i = 0; i < model->graph.node_count; i++)
        found[i] = (char)(placements[i].why_left ? '-' : '0' + placements[i].partition);
    assert_string_equal(found, places);
    free_model(model);
}

static const struct options DEFAULTS = {.precision = HALFK_NORMWISE},
                            ALL = {HALFK_NORMWISE, .take_all = true},
                            NARROW = {HALFK_NORMWISE, .fp32_as_fp16 = true},
                            STRICT = {HALFK_STRICT, .take_all = true};

static void partitions_go_around_what_is_left(void **state) {
    (void)state;
    expect(TYPE_F32, ALL, "a = Relu(x)  b = Atan(a)  c = Add(a, b)  d = Atan(c)  y = Add(d, c)  y2 = Neg(a)",
           "0-1-22");
}

static void a_partition_is_taken_only_if_it_pays(void **state) {
    (void)state;
    expect(TYPE_F32, DEFAULTS, "a = Relu(x)  y = Exp(a)", "--");
    expect(TYPE_F32, DEFAULTS, "y = MatMul(x, row)", "-");
    expect(TYPE_F32, DEFAULTS, "y = MatMul(x, w)", "-");
    expect(TYPE_F32, DEFAULTS, "y = Conv<group 512>(x, depthwise)", "-");
    expect(TYPE_F32, DEFAULTS, "y = Conv(x, x)", "-");
    expect(TYPE_F16, DEFAULTS, "y = MatMul(x, wide)  a = Cast<to 1>(x)  b = Atan(a)  y2 = Exp(b)", "01--");
    expect(TYPE_F32, NARROW, "a = Relu(x)  y = Exp(a)", "00");
    expect(TYPE_F16, DEFAULTS, "a = Relu(x)  y = Exp(a)", "00");
}

static void an_fp32_product_pays_only_where_normwise_precision_has_a_kernel_of_its_own(void **state) {
    (void)state;
    halfk_set_max_isa("scalar");
    expect(TYPE_F32, DEFAULTS, "y = MatMul(x, wide)", "-");
    halfk_set_max_isa(NULL);
    for (size_t i = 0; halfk_kernel_name(i); i++)
        if (strstr(halfk_kernel_name(i), "_vnni") || strstr(halfk_kernel_name(i), ".sme"))
            expect(TYPE_F32, DEFAULTS, "y = MatMul(x, wide)", "0");
}

static void other_precisions_take_fp32_only_on_its_way_to_fp16(void **state) {
    (void)state;
    expect(TYPE_F32, STRICT, "a = MatMul(x, w)  y = Relu(a)", "--");
    expect(TYPE_F16, STRICT, "a = Cast<to 1>(x)  s = Softmax(a)  y = Cast<to 10>(s)", "000");
    expect(TYPE_F16, STRICT, "a = Cast<to 1>(x)  y = Softmax(a)", "0-");
}

static void quantised_parts_stay_whole(void **state) {
    (void)state;
    expect(TYPE_F32, ALL,
           "a = MatMul(x, w)  q = QuantizeLinear(a)  d = DequantizeLinear(q)  c = Conv(d, filter)  y = "
           "MatMul(c, w)",
           "----0");
    expect(TYPE_F32, ALL,
           "p = MatMulInteger(x, w)  f = Cast(p)  s = Mul(f, w)  b = Add(s, w)  y = MatMul(b, w)", "----0");
}

static void products_whose_error_would_be_magnified_are_left(void **state) {
    (void)state;
    expect(TYPE_F32, ALL, "a = MatMul(x, w)  y = Sin(a)", "-0");
    expect(TYPE_F32, ALL, "a = MatMul(x, row)  y = Sin(a)", "00");
    expect(TYPE_F32, ALL, "a = Conv(x, filter)  p = Mul(a, a)  m = MatMul(p, w)  y = Log(m)", "-000");
    expect(TYPE_F32, ALL, "a = Conv(x, fourier)  p = Mul(a, a)  y = Conv(p, filter)", "-00");
    expect(TYPE_F32, ALL, "a = MatMul(x, w)  t = Transpose(a)  y = Floor(t)", "-00");
    expect(TYPE_F32, ALL, "a = MatMul(x, w)  p = Softmax(a)  y = Log(p)", "000");
}

static void no_edge_of_an_fp16_models_partition_may_overflow(void **state) {
    (void)state;
    expect(TYPE_F16, DEFAULTS,
           "a = MatMul(x, w)  b = Atan(a)  n = LayerNormalization(b, w)  y = MatMul(n, w)", "---0");
    expect(TYPE_F16, DEFAULTS, "a = MatMul(x, w)  s = Sigmoid(a)  y = Atan(s)", "00-");
    expect(TYPE_F16, NARROW, "a = MatMul(x, w)  y = Atan(a)", "0-");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(partitions_go_around_what_is_left),
        cmocka_unit_test(a_partition_is_taken_only_if_it_pays),
        cmocka_unit_test(an_fp32_product_pays_only_where_normwise_precision_has_a_kernel_of_its_own),
        cmocka_unit_test(other_precisions_take_fp32_only_on_its_way_to_fp16),
        cmocka_unit_test(quantised_parts_stay_whole),
        cmocka_unit_test(products_whose_error_would_be_magnified_are_left),
        cmocka_unit_test(no_edge_of_an_fp16_models_partition_may_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
