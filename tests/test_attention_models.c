/* Attention on the kinds of data that trained models have, which scaled integers could spoil. */
#include "problems/attention.h"
#include "suite.h"

#include <halfk/testing.h>
#include <string.h>

typedef double (*change)(double value, size_t row, size_t element);

#define CHANGE(name, result)                                                                                 \
    static double name(double x, size_t row, size_t element) {                                               \
        (void)x, (void)row, (void)element;                                                                   \
        return result;                                                                                       \
    }

CHANGE(with_huge_channels, element % 29 == 3 ? 300 * x : x)
CHANGE(with_tiny_channels, element % 29 == 3 ? x / 300 : x)
CHANGE(with_an_offset, x + (element % 5 == 0 ? 200 : -40))
CHANGE(times_six, 6 * x)
CHANGE(with_one_fixed_channel, element == 0 ? 8 : x)
/* With that query, these give the first key a score of 11 more, or 14 less. */
CHANGE(with_a_sink, element == 0 ? (row == 0 ? 11 : 0) : x)
CHANGE(with_a_shunned_key, element == 0 ? (row == 0 ? -14 : 0) : x)
CHANGE(with_a_tiny_token, row == 0 ? 1e-3 * x : x)
CHANGE(with_a_huge_token, row == 0 ? 1e4 * x : x)
CHANGE(with_a_huge_value, row == 0 && element == 5 ? 1e4 : x)
CHANGE(with_huge_tokens, row % 2 ? 1e4 * x : x)
CHANGE(shunning_odd_keys, element == 0 ? (row % 2 ? -20 : 0) : x)
CHANGE(one_hot, row % 64 == element)

static const struct {
    const char *name;
    change q, k, v;
} kinds[] = {
    {"huge channels in K, for which Q makes up", with_tiny_channels, with_huge_channels, NULL},
    {"huge channels in Q, for which K makes up", with_huge_channels, with_tiny_channels, NULL},
    {"an offset common to all keys", NULL, with_an_offset, NULL},
    {"large scores", times_six, times_six, NULL},
    {"a tiny token that takes nearly all the weight", with_one_fixed_channel, with_a_sink, with_a_tiny_token},
    {"a huge token that takes little weight", with_one_fixed_channel, with_a_shunned_key, with_a_huge_token},
    {"a huge value that takes little weight", with_one_fixed_channel, with_a_shunned_key, with_a_huge_value},
    {"many huge tokens that take little weight", with_one_fixed_channel, shunning_odd_keys, with_huge_tokens},
    {"huge channels in V", NULL, NULL, with_huge_channels},
    {"an offset common to all values", NULL, NULL, with_an_offset},
    {"values that pick out the weights", NULL, NULL, one_hot},
};

static struct attention_case floats_of(size_t queries, size_t keys, size_t head_size) {
    struct attention_case spec = {1, 1, 0, queries, keys, head_size, .precision = HALFK_NORMWISE};
    spec.q_type = spec.k_type = spec.v_type = spec.output_type = HALFK_F32;
    spec.setting = (struct setting){.data = GAUSSIAN, .weights = GAUSSIAN};
    return spec;
}

TEST(normwise_attention_keeps_its_typical_error_on_lopsided_data) {
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        struct attention_case spec = floats_of(48, 100, 64);
        spec.causal = i % 2;
        struct problem *problem = attention_problem(spec);
        const change changes[] = {kinds[i / 2].q, kinds[i / 2].k, kinds[i / 2].v};
        for (size_t j = 0; j < COUNT_OF(changes); j++)
            if (changes[j]) change_attention_operand(problem, "qkv"[j], changes[j]);
        double error = attention_error(problem);
        expect(error <= 6e-4, "with %s, the error is %g", kinds[i / 2].name, error);
    }
}

CHANGE(with_large_late_queries, row >= 100 ? 40 * x : x)

TEST(one_block_of_keys_may_serve_some_queries_as_integers_and_others_as_floats) {
    struct problem *problem = attention_problem(floats_of(150, 200, 40));
    change_attention_operand(problem, 'q', with_large_late_queries);
    double error = attention_error(problem);
    expect(error <= 6e-4, "the error is %g", error);
}

/* The guard must hand over to FMA before the error grows, at whatever size of score that happens. */
TEST(normwise_attention_keeps_its_typical_error_at_every_scale) {
    for (int step = 0; step < 14; step++) {
        struct attention_case spec = floats_of(48, 64, 64);
        spec.scale = (float)(pow(1.4, step) / 8);
        double error = attention_error(attention_problem(spec));
        expect(error <= 6e-4, "at a scale of %g, the error is %g", spec.scale, error);
    }
}

TEST(normwise_attention_has_the_whole_range_of_floats) {
    static const int powers[][3] = {
        {97, -97, 97}, {-97, 97, -97}, {48, 48, 30}, {-48, -48, -30}, {17, 17, 17}};
    for (size_t i = 0; i < 4 * COUNT_OF(powers); i++) {
        struct attention_case spec = floats_of(i % 2 ? 2 : 48, 70, 32);
        spec.q_power = powers[i / 4][0];
        spec.k_power = powers[i / 4][1];
        spec.v_power = powers[i / 4][2];
        spec.scale = ldexpf(0.2f, -spec.q_power - spec.k_power);
        spec.softcap = i % 4 < 2 ? 0 : 3;
        double error = attention_error(attention_problem(spec));
        expect(error <= 6e-4, "case %zu errs by %g", i, error);
    }
}

/* Only integers err by this much, so the guards have left ordinary data to them, and forcing has worked. */
TEST(each_int16_method_runs_when_it_is_forced) {
    for (size_t i = 0; halfk_kernel_name(i); i++) {
        const char *name = halfk_kernel_name(i);
        if (!strstr(name, "attention")) continue;
        expect_ok(halfk_force_kernel(name));
        double error = attention_error(attention_problem(floats_of(3, 128, 64)));
        expect((error > 3e-5) == (strstr(name, "int16") || strstr(name, "digit")), "%s errs by %g", name,
               error);
    }
}

TEST(attention_takes_every_mix_of_types) {
    for (size_t i = 0; i < 16 * 4; i++) {
        struct attention_case spec = {
            1, 1, 0, i & 16 ? 1 : 33, 35, 20, .precision = i & 32 ? HALFK_NORMWISE : HALFK_ACCURATE};
        halfk_type *types[] = {&spec.q_type, &spec.k_type, &spec.v_type, &spec.output_type};
        for (size_t bit = 0; bit < COUNT_OF(types); bit++) *types[bit] = i >> bit & 1 ? HALFK_F32 : HALFK_F16;
        check(attention_problem(spec));
    }
}

/* ---- Masks with whole blocks of one value. The row is a query, and the element a key. ---- */

CHANGE(causal, element > row + 100 ? -INFINITY : 0)
CHANGE(causal_by_the_lowest_half, element > row + 100 ? -65504 : -0.0)
CHANGE(a_window, element > row + 200 || element < row + 140 ? -1e4 : 0)
CHANGE(padded_on_the_left, element<150 || element> row + 100 ? -65504 : 0)
CHANGE(all_hidden_from_some, row < 70 || element > 200 ? -INFINITY : 0)
CHANGE(one_key_in_a_hidden_block, element < 64 || (row == 77 && element == 255) ? 0 : -INFINITY)
CHANGE(one_hidden_key_in_a_clear_block, row == 77 && element == 255 ? -INFINITY : 0)
CHANGE(one_nan_in_a_hidden_block, row == 77 && element == 255 ? NAN : element < 64 ? 0 : -INFINITY)
CHANGE(deep_after_one_block, element < 64 ? 0 : -2000)
CHANGE(outweighing_it_at_once, element == 0 ? (row == 100 ? 1500 : 0) : x)
CHANGE(outweighing_it_later, element == 0 ? (row == 200 ? 1500 : 0) : x)

static struct problem *masked_by(change mask, size_t variant) {
    struct attention_case spec = {1, 2, 0, 130, 270, 16, .mask = variant % 2 ? ADDEND_F16 : ADDEND_F32};
    spec.precision = variant % 2 ? HALFK_ACCURATE : HALFK_NORMWISE;
    spec.mask_arrangement.broadcast = 1 << 1;
    struct problem *problem = attention_problem(spec);
    change_attention_operand(problem, 'm', mask);
    return problem;
}

TEST(skipping_masked_blocks_changes_no_result) {
    static const change masks[] = {causal,
                                   causal_by_the_lowest_half,
                                   a_window,
                                   padded_on_the_left,
                                   all_hidden_from_some,
                                   one_key_in_a_hidden_block,
                                   one_hidden_key_in_a_clear_block,
                                   one_nan_in_a_hidden_block};
    for (size_t i = 0; i < 2 * COUNT_OF(masks); i++) {
        struct problem *problem = masked_by(masks[i / 2], i);
        uint64_t alone = digest_on(problem, ALONE);
        expect(digest_on(problem, POOL(REVERSE_POOL, 5)) == alone, "the bits depend on the threads");
        expect_right_query(problem, 77);
        check(problem);
    }
}

CHANGE(deep_from_the_second_split, element < 400 + row ? 0 : -65504)

TEST(a_mask_may_hide_whole_splits_of_the_keys) {
    struct attention_case spec = floats_of(130, 1100, 16);
    spec.mask = ADDEND_F16;
    struct problem *problem = attention_problem(spec);
    change_attention_operand(problem, 'm', deep_from_the_second_split);
    uint64_t alone = digest_on(problem, ALONE);
    expect(digest_on(problem, POOL(REVERSE_POOL, 3)) == alone, "the bits depend on the threads");
    check(problem);
}

TEST(a_score_can_outweigh_a_finite_mask) {
    for (size_t i = 0; i < 4; i++) {
        struct problem *problem = masked_by(deep_after_one_block, i);
        change_attention_operand(problem, 'q', with_one_fixed_channel);
        change_attention_operand(problem, 'k', i < 2 ? outweighing_it_at_once : outweighing_it_later);
        double error = attention_error(problem);
        expect(error <= 6e-4, "the error is %g", error);
    }
}
