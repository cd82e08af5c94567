/* Plans, and runs of them. */
#include "model.h"

#include <math.h>
#include <string.h>

static size_t count_forms(const struct model *model) {
    size_t count = 0;
    for (const struct packed *packed = model->session.weights.newest; packed; packed = packed->older) count++;
    return count;
}

static size_t count_spare_buffers(const struct model *model, size_t least_bytes) {
    size_t count = 0;
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        for (const struct buffer *buffer = model->session.idle->workspace.spare[i]; buffer;
             buffer = buffer->next)
            count += capacity_of(buffer) >= least_bytes;
    return count;
}

static void a_fused_product_gives_its_formula(void **state) {
    (void)state;
    enum { M = 5, N = 24, K = 40 };
    struct model *model = new_model();
    const float *x = given(model, "x", SHAPE(M, K), 1)->data, *r = given(model, "r", SHAPE(M, N), 1)->data;
    const float *w = weights(model, "w", SHAPE(K, N), 1), *b = weights(model, "b", SHAPE(N), 1);
    write_nodes(model, "p = MatMul(x, w)  s = Add(p, b)  t = Add(s, r)  y = Relu(t)");
    assert_null(run_model(model));
    assert_null(strstr(model->log, "unfused"));
    for (size_t i = 0; i < M * N; i++) {
        float sum = b[i % N] + r[i];
        for (size_t k = 0; k < K; k++) sum += x[i / N * K + k] * w[k * N + i % N];
        assert_float_equal(float_at(&model->outputs[0], i), fmaxf(sum, 0), 5e-3);
    }
    free_model(model);
}

static void scales_are_folded_into_a_convolution_and_joined_after_it(void **state) {
    (void)state;
    enum { CHANNELS = 8, PIXELS = 6 };
    struct model *model = new_model();
    const float *x = given(model, "x", SHAPE(1, 1, 2, 3), 1)->data,
                *w = weights(model, "w", SHAPE(CHANNELS, 1, 1, 1), 1);
    const float *s = weights(model, "s", SHAPE(CHANNELS, 1, 1), 1);
    number(model, "half", 0.5F);
    write_nodes(
        model,
        "c = Conv(x, w)  m = Mul(s, c)  a = Add(m, half)  r = Relu(a)  n = Mul(r, half)  y = Add(n, s)");
    FOR_EACH_NODE (node, &model->graph) {
        node->outputs[0]->rank = 4;
        node->outputs[0]->dims[1] = CHANNELS;
    }
    assert_null(run_model(model));
    assert_string_equal(labels(model), "Conv+Mul+Add+Relu Mul+Add");
    for (size_t i = 0; i < CHANNELS * PIXELS; i++) {
        size_t c = i / PIXELS;
        assert_float_equal(float_at(&model->outputs[0], i),
                           fmaxf(x[i % PIXELS] * w[c] * s[c] + 0.5F, 0) / 2 + s[c], 1e-3);
    }
    free_model(model);
}

/* The window is a single 1, at its last tap along the depth. */
static void a_volume_is_convolved_along_its_depth(void **state) {
    (void)state;
    struct model *model = new_model();
    const struct tensor *x = given(model, "x", SHAPE(2, 1, 5, 2, 2), 1);
    weights(model, "w", SHAPE(1, 1, 3, 1, 1), 0)[2] = 1;
    write_nodes(model, "y = Conv<strides 2 1 1>(x, w)");
    assert_null(run_model(model));
    assert_true(same_shape(&model->outputs[0].shape, &SHAPE(2, 1, 2, 2, 2)));
    for (size_t i = 0; i < 16; i++)
        assert_float_equal(float_at(&model->outputs[0], i),
                           float_at(x, i / 8 * 20 + (i / 4 % 2 * 2 + 2) * 4 + i % 4), 1e-3);
    free_model(model);
}

static void weights_are_packed_once_for_each_form(void **state) {
    (void)state;
    struct model *model = new_model();
    given(model, "x", SHAPE(2, 8), 1);
    weights(model, "w", SHAPE(8, 8), 1);
    write_nodes(model,
                "a = MatMul(x, w)  b = MatMul(a, w)  c = Gemm<transB 1>(b, w)  y = Gemm<transB 1>(c, w)");
    assert_null(run_model(model));
    assert_int_equal(count_forms(model), 2);
    free_model(model);
}

static void results_take_the_place_of_dead_inputs(void **state) {
    (void)state;
    struct model *model = new_model();
    const struct tensor *x = given(model, "x", SHAPE(4096), 1);
    write_nodes(model, "a = Neg(x)  b = Abs(a)  c = Sqrt(b)  d = Neg(c)  y = Abs(d)");
    assert_null(run_model(model));
    assert_int_equal(count_spare_buffers(model, 4096 * sizeof(float)), 1);
    for (size_t i = 0; i < 4096; i++)
        assert_float_equal(float_at(&model->outputs[0], i), sqrtf(fabsf(float_at(x, i))), 1e-6);
    free_model(model);
}

static void a_value_that_a_view_still_shows_is_not_overwritten(void **state) {
    (void)state;
    struct model *model = new_model();
    const struct tensor *x = given(model, "x", SHAPE(64), 1);
    write_nodes(model, "a = Neg(x)  view = Transpose(a)  b = Abs(a)  y = Add(b, view)");
    assert_null(run_model(model));
    for (size_t i = 0; i < 64; i++)
        assert_true(float_at(&model->outputs[0], i) == fabsf(float_at(x, i)) - float_at(x, i));
    free_model(model);
}

/* The test spoils a kept value, to see whether it is computed again. */
static void values_of_shapes_are_kept_until_a_shape_changes(void **state) {
    (void)state;
    struct model *model = new_model();
    struct tensor *x = given(model, "x", SHAPE(4), 0);
    number(model, "one", 1);
    write_nodes(model, "s = Shape(x)  e = Expand(one, s)  kept = Add(e, e)  y = Add(x, kept)");
    assert_null(run_model(model));
    *(float *)model->session.idle->slots[0][value_named(model, "kept")->slot].tensor.data = 7;
    assert_null(run_model(model));
    assert_true(float_at(&model->outputs[0], 0) == 7);
    x->shape = SHAPE(3);
    assert_null(run_model(model));
    assert_true(length_of(&model->outputs[0]) == 3 && float_at(&model->outputs[0], 0) == 2);
    free_model(model);
}

static void a_result_that_does_not_fit_fp16_is_computed_again(void **state) {
    (void)state;
    const float sizes[] = {1, 1e6F, 1e-7F};
    float first = 0;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        struct model *model = new_model();
        given(model, "x", SHAPE(1, 16, 128, 64), sizes[i]);
        weights(model, "filter", SHAPE(16, 16, 1, 1), 1);
        write_nodes(model, "h = Conv(x, filter)  y = Conv(h, filter)");
        assert_null(run_model(model));
        assert_true((strstr(model->log, "widened") != NULL) == (i > 0));
        if (i == 0) first = float_at(&model->outputs[0], 0);
        assert_float_equal(float_at(&model->outputs[0], 0) / sizes[i], first, 1e-2);
        free_model(model);
    }
}

static void an_output_may_be_bound_to_an_input(void **state) {
    (void)state;
    struct model *model = new_model();
    const struct tensor *x = given(model, "x", SHAPE(8), 1), *added = given(model, "added", SHAPE(1), 1);
    INTEGERS(model, "start", 0);
    INTEGERS(model, "end", -1);
    write_nodes(model, "y2 = Slice(x, start, end)  y = Concat<axis 0>(added, y2)");
    float before[8];
    memcpy(before, x->data, sizeof before);
    model->bound_outputs[1] = x->data;
    assert_null(run_model(model));
    assert_true(float_at(x, 0) == float_at(added, 0));
    assert_memory_equal((float *)x->data + 1, before, 7 * sizeof(float));
    assert_memory_equal(model->outputs[0].data, before, 7 * sizeof(float));
    free_model(model);
}

static void a_cache_that_its_output_is_bound_to_grows_in_place(void **state) {
    (void)state;
    struct model *model = new_model();
    struct tensor *past = given(model, "past", SHAPE(1, 5, 4), 1);
    const struct tensor *added = given(model, "added", SHAPE(1, 2, 4), 1);
    write_nodes(model, "y = Concat<axis 1>(past, added)");
    float before[3 * 4];
    memcpy(before, past->data, sizeof before);
    past->shape.dims[1] = 3;
    model->bound_outputs[0] = past->data;
    assert_null(run_model(model));
    assert_memory_equal(past->data, before, sizeof before);
    assert_memory_equal((float *)past->data + LENGTH(before), added->data, bytes_of(added));
    assert_null(model->session.idle->workspace.spare[1]); /* where a copy of its 80 bytes would have been */
    free_model(model);
}

static void only_a_part_whose_readers_bear_gaps_is_written_into_its_concat(void **state) {
    (void)state;
    struct model *model = new_model();
    given(model, "x", SHAPE(1, 4, 6, 6), 1);
    weights(model, "filter", SHAPE(4, 4, 1, 1), 1);
    write_nodes(model, "a = Conv(x, filter)  b = Conv(a, filter)  c = Conv(x, filter)  y2 = Softmax(c)"
                       "  j = Concat<axis 1>(a, b, c)  y = Neg(j)");
    struct value *parts[] = {value_named(model, "a"), value_named(model, "b"), value_named(model, "c")};
    for (size_t i = 0; i < LENGTH(parts); i++) parts[i]->rank = 4, parts[i]->dims[1] = 4;
    assert_null(run_model(model));
    assert_ptr_equal(parts[1]->whole, value_named(model, "j"));
    assert_int_equal(parts[1]->first_channel, 4);
    assert_null(parts[2]->whole);
    free_model(model);
}

static void bands_are_put_together_in_order(void **state) {
    (void)state;
    enum { HEIGHT = 260, WIDTH = 256, WIDE = 64 };
    struct model *model = new_model();
    float *x = given(model, "x", SHAPE(1, 1, HEIGHT, WIDTH), 1)->data;
    float *expand = weights(model, "expand", SHAPE(WIDE, 1, 1, 1), 1),
          *project = weights(model, "project", SHAPE(1, WIDE, 1, 1), 1);
    for (size_t i = 0; i < WIDE; i++) expand[i] = 1, project[i] = 1.0F / WIDE;
    write_nodes(model, "e = Conv(x, expand)  p = Conv(e, project)  s = Add(p, x)  y = Neg(s)");
    assert_null(run_model(model));
    assert_non_null(strstr(model->log, "banded 2 steps"));
    for (size_t i = 0; i < (size_t)HEIGHT * WIDTH; i++)
        assert_float_equal(float_at(&model->outputs[0], i), -2 * x[i], 2e-3);
    free_model(model);
}

static void a_failed_or_cancelled_run_says_why_and_the_next_goes_on(void **state) {
    (void)state;
    struct model *model = new_model();
    struct tensor *x = given(model, "x", SHAPE(8), 1);
    weights(model, "w", SHAPE(8, 8), 1);
    write_nodes(model, "y = MatMul(x, w)");
    x->shape = SHAPE(7);
    assert_string_equal(run_model(model), "MatMul \"y\": A has 7 columns, but B has 8 rows");
    x->shape = SHAPE(8);
    model->is_cancelled = true;
    assert_non_null(strstr(run_model(model), "terminate"));
    model->is_cancelled = false;
    assert_null(run_model(model));
    free_model(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fused_product_gives_its_formula),
        cmocka_unit_test(scales_are_folded_into_a_convolution_and_joined_after_it),
        cmocka_unit_test(a_volume_is_convolved_along_its_depth),
        cmocka_unit_test(weights_are_packed_once_for_each_form),
        cmocka_unit_test(results_take_the_place_of_dead_inputs),
        cmocka_unit_test(a_value_that_a_view_still_shows_is_not_overwritten),
        cmocka_unit_test(values_of_shapes_are_kept_until_a_shape_changes),
        cmocka_unit_test(a_result_that_does_not_fit_fp16_is_computed_again),
        cmocka_unit_test(an_output_may_be_bound_to_an_input),
        cmocka_unit_test(bands_are_put_together_in_order),
        cmocka_unit_test(only_a_part_whose_readers_bear_gaps_is_written_into_its_concat),
        cmocka_unit_test(a_cache_that_its_output_is_bound_to_grows_in_place),
        cmocka_unit_test(a_failed_or_cancelled_run_says_why_and_the_next_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
