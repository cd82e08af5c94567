/* How choose_types() holds the value named h. */
#include "model.h"

static struct model *model_of(enum type floats, const char *nodes) {
    struct model *model = new_model();
    model->floats = floats;
    given(model, "x", SHAPE(1), 1);
    weights(model, "w", SHAPE(4, 4), 1);
    weights(model, "filter", SHAPE(4, 4, 1, 1), 1);
    weights(model, "huge", SHAPE(4, 4, 1, 1), 1e4F);
    weights(model, "table", SHAPE(1024, 64), 1);
    INTEGERS(model, "ids", 0, 1);
    write_nodes(model, nodes);
    tidy(&model->graph);
    return model;
}

static enum storage storage_in(enum type floats, bool fp32_as_fp16, const char *nodes) {
    struct model *model = model_of(floats, nodes);
    model->session.options.fp32_as_fp16 = fp32_as_fp16;
    choose_types(&model->graph, &model->session.options);
    enum storage storage = value_named(model, "h")->storage;
    free_model(model);
    return storage;
}

static void inner_values_are_fp32_whatever_the_model_declares(void **state) {
    (void)state;
    assert_int_equal(storage_in(TYPE_F32, false, "h = MatMul(x, w)  y = MatMul(h, w)"), STORE_F32);
    assert_int_equal(storage_in(TYPE_F16, false, "h = MatMul(x, w)  y = MatMul(h, w)"), STORE_F32);
    assert_int_equal(storage_in(TYPE_F16, false, "h = Add(x, x)  y = Sigmoid(h)"), STORE_F32);
}

static void only_a_cast_rounds(void **state) {
    (void)state;
    assert_int_equal(storage_in(TYPE_F32, false, "h = Cast<to 10>(x)  y = Exp(h)"), STORE_F16);
    assert_int_equal(storage_in(TYPE_F32, false, "h = Softmax(x)  y = Cast<to 10>(h)"), STORE_F16);
    assert_int_equal(storage_in(TYPE_F32, false, "h = Softmax(x)  y = Cast<to 10>(h)  y2 = Log(h)"),
                     STORE_F32);
    assert_int_equal(storage_in(TYPE_F16, false, "h = Concat(x, x)  y = Exp(h)"), STORE_AS_INPUTS);
}

static void a_run_looks_only_between_convolutions(void **state) {
    (void)state;
    assert_int_equal(storage_in(TYPE_F32, false, "h = Conv(x, filter)  y = Conv(h, filter)"),
                     STORE_F16_IF_IT_FITS);
    assert_int_equal(storage_in(TYPE_F32, false, "h = Conv(x, filter)  r = Relu(h)  y = Conv(r, filter)"),
                     STORE_F16_IF_IT_FITS);
    const char *magnified[] = {
        "h = Conv(x, filter)  y = Relu(h)",
        "h = Conv(x, filter)  l = Log(h)  y = Conv(l, filter)",
        "h = Conv(x, filter)  d = Sub(h, x)  y = Conv(d, filter)",
        "h = Conv(x, filter)  y = Conv(h, filter)  y2 = Equal(h, x)",
        "h = Conv(x, filter)  n = InstanceNormalization(h, w, w)  y = Conv(n, filter)",
        "h = Conv(x, filter)  y = Conv(h, huge)",
    };
    for (size_t i = 0; i < LENGTH(magnified); i++)
        assert_int_equal(storage_in(TYPE_F32, false, magnified[i]), STORE_F32);
}

static void fp32_as_fp16_rounds_all_but_what_may_grow(void **state) {
    (void)state;
    assert_int_equal(storage_in(TYPE_F32, true, "h = MatMul(x, w)  y = Log(h)"), STORE_F16);
    assert_int_equal(storage_in(TYPE_F32, true, "h = Add(x, w)  y = Log(h)"), STORE_AS_INPUTS);
    assert_int_equal(storage_in(TYPE_F32, true, "h = Mul(x, x)  y = Log(h)"), STORE_F32);
}

static bool is_table_compact(const char *nodes) {
    struct model *model = model_of(TYPE_F32, nodes);
    bool is_compact = find_compact_tables(&model->graph)[value_named(model, "table")->id];
    free_model(model);
    return is_compact;
}

static void a_table_is_compact_only_if_it_holds_embeddings(void **state) {
    (void)state;
    assert_true(is_table_compact("g = Gather(table, ids)  s = Add(g, x)  y = LayerNormalization(s, w)"));
    assert_false(is_table_compact("y = Gather(table, ids)"));
    assert_false(is_table_compact("g = Gather(table, ids)  s = Sin(g)  y = MatMul(s, w)"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inner_values_are_fp32_whatever_the_model_declares),
        cmocka_unit_test(only_a_cast_rounds),
        cmocka_unit_test(a_run_looks_only_between_convolutions),
        cmocka_unit_test(fp32_as_fp16_rounds_all_but_what_may_grow),
        cmocka_unit_test(a_table_is_compact_only_if_it_holds_embeddings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
