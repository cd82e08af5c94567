#include "problems/attention.h"
#include "suite.h"

#include <float.h>
#include <string.h>

/* One of each method: the first streams, and the second works in blocks. */
static const size_t query_counts[] = {2, 44};

enum { MOST_QUERIES = 44, KEYS = 300, SIZE = 32 };

struct buffers {
    halfk_f16 q[MOST_QUERIES][SIZE], k[KEYS][SIZE], v[KEYS][SIZE], output[MOST_QUERIES][SIZE];
};

static void fill_row(halfk_f16 *row, double value) {
    for (size_t i = 0; i < SIZE; i++) row[i] = nearest_half(value);
}

/* The keys are equal, and key j's value is j + 1. */
static halfk_attention_args counting_problem(struct buffers *b, size_t queries, size_t keys) {
    for (size_t i = 0; i < MOST_QUERIES; i++) fill_row(b->q[i], 1);
    for (size_t j = 0; j < KEYS; j++) {
        fill_row(b->k[j], 1);
        fill_row(b->v[j], (double)j + 1);
    }
    return (halfk_attention_args){
        1, 1, 0, queries, keys, SIZE, .q.data = b->q, .k.data = b->k, .v.data = b->v, .output = b->output[0]};
}

static void expect_row(const struct buffers *b, size_t query, double expected) {
    for (size_t i = 0; i < SIZE; i++) {
        double result = half_value(b->output[query][i]);
        expect(isnan(expected) ? isnan(result) : result == expected, "query %zu gives %g, not %g", query,
               result, expected);
    }
}

static struct buffers buffers;

TEST(causality_aligns_the_last_query_with_the_last_key) {
    for (size_t i = 0; i < COUNT_OF(query_counts); i++) {
        halfk_attention_args args = counting_problem(&buffers, query_counts[i], 5);
        args.causal = true;
        expect_ok(halfk_attention(&args, NULL));
        expect_row(&buffers, args.queries - 1, 3);
        expect_row(&buffers, args.queries - 2, 2.5);
        for (size_t query = 0; query + 5 < args.queries; query++) expect_row(&buffers, query, 0);
    }
}

TEST(a_nan_reaches_only_the_queries_that_see_its_key) {
    for (size_t i = 0; i < 4 * COUNT_OF(query_counts); i++) {
        halfk_attention_args args = counting_problem(&buffers, query_counts[i / 4], KEYS);
        args.causal = true;
        args.precision = i % 4 < 2 ? HALFK_STRICT : HALFK_NORMWISE;
        fill_row(i % 2 ? buffers.k[KEYS - 1] : buffers.v[KEYS - 1], NAN);
        for (size_t key = 0; key + 1 < KEYS; key++) fill_row(buffers.v[key], 7);
        expect_ok(halfk_attention(&args, NULL));
        for (size_t query = 0; query < args.queries; query++)
            expect_row(&buffers, query, query + 1 < args.queries ? 7 : NAN);
    }
}

TEST(a_wholly_masked_query_gives_zeros_only_if_the_mask_is_infinite) {
    for (size_t i = 0; i < 2 * COUNT_OF(query_counts); i++) {
        halfk_attention_args args = counting_problem(&buffers, query_counts[i / 2], KEYS);
        float mask = i % 2 ? -FLT_MAX : -INFINITY;
        args.mask = (halfk_view){&mask, HALFK_F32, (ptrdiff_t[]){0, 0, 0, 0}};
        if (isinf(mask)) fill_row(buffers.v[7], NAN);
        expect_ok(halfk_attention(&args, NULL));
        for (size_t query = 0; query < args.queries; query++)
            expect_row(&buffers, query, isinf(mask) ? 0 : (KEYS + 1) / 2.0);
    }
}

TEST(scores_may_pass_the_range_of_fp16_and_values_may_fill_it) {
    for (size_t i = 0; i < (HALFK_NORMWISE + 1) * COUNT_OF(query_counts); i++) {
        halfk_attention_args args = counting_problem(&buffers, query_counts[i % 2], KEYS);
        args.precision = (halfk_precision)(i / 2);
        for (size_t query = 0; query < args.queries; query++) fill_row(buffers.q[query], 60000);
        for (size_t key = 270; key < 274; key++) {
            fill_row(buffers.k[key], 50000);
            fill_row(buffers.v[key], 65504);
        }
        expect_ok(halfk_attention(&args, NULL));
        for (size_t query = 0; query < args.queries; query++) expect_row(&buffers, query, 65504);
    }
}

TEST(a_key_that_outweighs_the_others_gives_its_value_exactly) {
    for (size_t i = 0; i < 16 * COUNT_OF(query_counts); i++) {
        halfk_attention_args args = counting_problem(&buffers, query_counts[i % 2], KEYS);
        size_t key = 17 * (i / 2) + 3;
        fill_row(buffers.k[key], 4.1 + 0.1 * (double)i);
        fill_row(buffers.v[key], 2047);
        expect_ok(halfk_attention(&args, NULL));
        for (size_t query = 0; query < args.queries; query++) expect_row(&buffers, query, 2047);
    }
}

TEST(a_softcap_may_have_any_magnitude) {
    for (size_t i = 0; i < 2 * COUNT_OF(query_counts); i++) {
        halfk_attention_args args = counting_problem(&buffers, query_counts[i / 2], KEYS);
        args.softcap = i % 2 ? FLT_MAX : 1e-44f;
        args.scale = &(float){i % 2 ? 1e-8f : 1};
        for (size_t query = 0; query < args.queries; query++) fill_row(buffers.q[query], 60000);
        fill_row(buffers.k[5], 0);
        fill_row(buffers.k[9], 60000);
        expect_ok(halfk_attention(&args, NULL));
        for (size_t query = 0; query < args.queries; query++)
            expect_row(&buffers, query, i % 2 ? 10 : (KEYS + 1) / 2.0);
    }
}

/* A kernel may put off raising a query's maximum, so these slopes pass any headroom within a block, or never.
 */
TEST(scores_may_rise_or_fall_steeply_from_key_to_key) {
    static const float slopes[] = {0.1f, 0.6f, 1.5f, 40, -0.6f, -40};
    for (size_t i = 0; i < COUNT_OF(slopes) * COUNT_OF(query_counts); i++) {
        halfk_attention_args args = counting_problem(&buffers, query_counts[i % 2], KEYS);
        float mask[KEYS];
        for (size_t key = 0; key < KEYS; key++) {
            mask[key] = slopes[i / 2] * (float)key;
            fill_row(buffers.v[key], (double)(key % 7) + 1);
        }
        args.mask = (halfk_view){mask, HALFK_F32, (ptrdiff_t[]){0, 0, 0, 1}};
        args.causal = true;
        expect_ok(halfk_attention(&args, NULL));
        for (size_t query = 0; query < args.queries; query++) {
            size_t last = KEYS - args.queries + query;
            double total = 0, sum = 0, result = half_value(buffers.output[query][0]);
            for (size_t key = 0; key <= last; key++) {
                double weight = exp((double)mask[key] - fmaxf(mask[0], mask[last]));
                total += weight;
                sum += weight * half_value(buffers.v[key][0]);
            }
            expect(fabs(result * total - sum) <= 0x1.4p-10 * sum,
                   "at a slope of %g, query %zu gives %g, not %g", slopes[i / 2], query, result, sum / total);
        }
    }
}

TEST(attention_has_its_typical_error_on_normal_data) {
    static const double limits[] = {
        [HALFK_ACCURATE] = 4e-4, [HALFK_STRICT] = 4e-4, [HALFK_FAST] = 2e-3, [HALFK_NORMWISE] = 6e-4};
    for (size_t i = 0; i < 2 * COUNT_OF(limits); i++) {
        struct attention_case spec = {
            1, 2, 1, i % 2 ? 1 : 40, full_or_light(1100, 300), 64, .precision = (halfk_precision)(i / 2)};
        spec.setting = (struct setting){.data = GAUSSIAN, .weights = GAUSSIAN};
        double error = attention_error(attention_problem(spec));
        expect(error <= limits[i / 2], "precision %zu errs by %g with %zu queries", i / 2, error,
               spec.queries);
    }
}

TEST(heads_of_any_size_are_right) {
    check(attention_problem((struct attention_case){1, 1, 0, 33, 40, 640, 640, .causal = true}));
    check(attention_problem((struct attention_case){1, 1, 0, 33, 40, 300, 600, .precision = HALFK_NORMWISE}));
    check(attention_problem((struct attention_case){1, 1, 0, 35, 9, 641, 1500, .causal = true}));
}

TEST(any_number_of_heads_may_share_a_cache) {
    for (size_t heads = 1; heads <= 19; heads++)
        check(attention_problem((struct attention_case){1, heads, 1, 1, 128 + heads, 29 + 3 * heads, 8,
                                                        .k_type = heads % 3 ? HALFK_F16 : HALFK_F32}));
}

TEST(one_query_of_one_head_is_shared_among_threads) {
    struct problem *problem =
        attention_problem((struct attention_case){1, 1, 0, 1, 8192, 128, .causal = true});
    uint64_t alone = digest_on(problem, ALONE);
    expect(digest_on(problem, POOL(REVERSE_POOL, 4)) == alone, "the bits depend on the threads");
    expect(problem->pool.most_tasks == 4, "only %zu tasks ran", problem->pool.most_tasks);
    check(problem);
}

TEST(a_few_queries_of_one_head_share_their_keys_among_threads) {
    for (size_t i = 0; i < 2; i++) {
        struct problem *problem = attention_problem((struct attention_case){
            1, 1, 0, 33 + 7 * i, 4200, 32, .causal = true, .key_counts = i, .precision = HALFK_NORMWISE});
        uint64_t alone = digest_on(problem, ALONE);
        expect(digest_on(problem, POOL(REVERSE_POOL, 4)) == alone, "the bits depend on the threads");
        expect(problem->pool.most_tasks == 4, "only %zu tasks ran", problem->pool.most_tasks);
        check(problem);
    }
}

/* Which rows of V are packed with a query's own depends on the queries that share its thread. */
TEST(a_hidden_nan_does_not_make_the_bits_depend_on_the_threads) {
    enum { QUERIES = 256, MORE_KEYS = QUERIES + 5, PARTS = 4 };
    static halfk_f16 values[MORE_KEYS][SIZE], keys[MORE_KEYS][SIZE], outputs[2][QUERIES][SIZE];
    struct source random = seeded(1);
    for (size_t i = 0; i < MORE_KEYS * SIZE; i++) {
        keys[i / SIZE][i % SIZE] = nearest_half((double)draw_below(&random, 2048) / 2048);
        values[i / SIZE][i % SIZE] = nearest_half((double)draw_below(&random, 2048) / 2048);
    }
    fill_row(values[140], NAN);
    halfk_attention_args args = {1,
                                 1,
                                 0,
                                 QUERIES,
                                 MORE_KEYS,
                                 SIZE,
                                 .q.data = keys,
                                 .k.data = keys,
                                 .v.data = values,
                                 .causal = true,
                                 .output = outputs[0][0]};
    expect_ok(halfk_attention(&args, NULL));
    args.output = outputs[1][0];
    for (size_t part = 0; part < PARTS; part++)
        expect_ok(halfk_attention(&args, &(halfk_threadpool){.threads = PARTS, .part = part}));
    expect(memcmp(outputs[0], outputs[1], 135 * sizeof outputs[0][0]) == 0,
           "the queries before the NaN differ");
}

TEST(null_attention_arguments_are_refused) {
    expect_refusal(halfk_attention(NULL, NULL), HALFK_INVALID_ARGUMENT, "halfk_attention", "args", "NULL");
}
