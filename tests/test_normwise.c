/* Normwise GEMM, by each of its kernels, on data chosen to hurt scaled integers. */
#include "problems/gemm.h"
#include "suite.h"
#include "support/integer_kernels.h"
#include "support/kernel_sets.h"

#include <halfk/testing.h>
#include <stdlib.h>
#include <string.h>

static const char *const kernel_sets[] = {KERNEL_SETS};

/* B is stored transposed, so that an edit sees rows of k in both operands. */
static struct gemm_case normwise_case(size_t m, size_t n, size_t k) {
    return (struct gemm_case){
        m, n, k, .c_type = HALFK_F32, .b_layout = HALFK_TRANSPOSED, .precision = HALFK_NORMWISE};
}

enum { HOSTILE_ROWS = 16 };

/* A row's `peak` is at another place in A than in B, where it meets only small values. */
static double hostile_value(size_t row, size_t i, size_t peak, double ordinary) {
    const double most = 65504, sign = i % 2 ? -1 : 1;
    bool is_peak = i % 256 == peak;
    switch (row % HOSTILE_ROWS) {
    /* Two of these are parallel, so they meet the Cauchy-Schwarz limit, and come nearest to overflow. */
    case 0: return most;
    case 1: return -most;
    case 2: return sign * most;
    case 3: return i % 256 < 8 ? most : 0; /* both limits on the scale at once */
    case 4: return 0;
    case 5: return ordinary * 0x1p-16;
    case 6: return 0x1p-24;
    case 7: return is_peak ? most : ordinary;
    /* Every small value loses nearly half a step, in the same direction. */
    case 8: return is_peak ? 16320 : 0.499;
    case 9: return is_peak ? 32640 : 0.499;
    case 10: return is_peak ? 16320 : 1.499;
    /* Every small value is a low digit alone, as large as one can be. */
    case 11: return is_peak ? 32640 : 127;
    case 12: return is_peak ? 16320 : -64;
    case 13: return ldexp(ordinary, i / 256 % 2 ? 14 : -14);
    case 14: return sign * (1000 + ordinary); /* cancels against a constant row */
    default: return ordinary;
    }
}

static void make_hostile(const struct tensor *a, const struct tensor *b) {
    for (size_t i = 0; i < a->columns; i++) {
        for (size_t r = 0; r < a->rows; r++) tensor_set(a, r, i, hostile_value(r, i, 1, tensor_get(a, r, i)));
        for (size_t r = 0; r < b->rows; r++) tensor_set(b, r, i, hostile_value(r, i, 2, tensor_get(b, r, i)));
    }
}

static void check_hostile_rows(void) {
    static const size_t depths[] = {256, 515, 33, 1024, 64};
    for (size_t i = 0; i < full_or_light(COUNT_OF(depths), 2); i++) {
        struct gemm_case spec = normwise_case(HOSTILE_ROWS + 1, 2 * HOSTILE_ROWS + 1, depths[i]);
        spec.edit_operands = make_hostile;
        spec.packed = i % 2 == 0;
        check(gemm_problem(spec));
    }
}

TEST(hostile_rows_keep_the_bound_and_never_overflow) { with_each_integer_kernel(check_hostile_rows); }

static void plant_non_finite_values(const struct tensor *a, const struct tensor *b) {
    tensor_set(a, 0, 0, INFINITY);
    tensor_set(a, a->rows - 1, a->columns - 1, NAN);
    tensor_set(b, 1, b->columns / 2, NAN);
    tensor_set(b, b->rows - 2, b->columns - 1, -INFINITY);
}

static void check_non_finite_values(void) {
    for (int packed = 0; packed < 2; packed++) {
        struct gemm_case spec = normwise_case(19, 35, packed ? 400 : 70);
        spec.edit_operands = plant_non_finite_values;
        spec.packed = packed;
        check(gemm_problem(spec));
    }
}

TEST(infinity_and_nan_stay_in_their_rows_and_columns) { with_each_integer_kernel(check_non_finite_values); }

static void check_typical_error(void) {
    struct gemm_case spec = normwise_case(48, 64, 0);
    spec.c_type = HALFK_F16;
    spec.packed = true;
    spec.setting = (struct setting){.data = GAUSSIAN, .weights = GAUSSIAN};
    for (spec.k = 64; spec.k <= full_or_light(4096, 512); spec.k *= 8) {
        double error = gemm_rms_error(spec);
        expect(error <= 2.7e-4, "the RMS error is %g at a k of %zu", error, spec.k);
    }
}

TEST(the_typical_error_is_as_documented) { with_each_integer_kernel(check_typical_error); }

TEST(hostile_rows_do_not_make_the_bits_depend_on_the_pool) {
    struct gemm_case spec = normwise_case(full_or_light(300, 70), 200, 520);
    spec.edit_operands = make_hostile;
    spec.packed = true;
    struct problem *problem = gemm_problem(spec);
    uint64_t alone = digest_on(problem, ALONE);
    for (size_t threads = 3; threads <= 8; threads += full_or_light(1, 5))
        expect(digest_on(problem, POOL(SHARES, threads)) == alone, "%zu shares change the bits", threads);
    problem_destroy(problem);
}

static void count_joins(const halfk_threadpool *self, size_t count, void (*task)(void *, size_t),
                        void *argument) {
    ++*(size_t *)self->context;
    while (count-- > 0) task(argument, count);
}

TEST(many_tasks_pack_a_together_and_give_the_same_bits) {
    if (light_run) skip_test("a product that pays for so many tasks is large");
    for (int i = 0; i < 4; i++) {
        struct gemm_case spec = normwise_case(20, 1000, 4500);
        spec.edit_operands = i % 2 ? make_hostile : NULL;
        spec.packed = i < 2;
        spec.precision = i == 2 ? HALFK_ACCURATE : HALFK_NORMWISE;
        spec.a_layout = i == 2 ? HALFK_TRANSPOSED : HALFK_ROW_MAJOR;
        struct problem *problem = gemm_problem(spec);
        size_t joins = 0;
        expect_ok(problem->call(problem, &(halfk_threadpool){64, count_joins, &joins, 0}));
        expect(joins == 2 || i > 1 || !strstr(tested_isa, "avx"), "the tasks each packed their own A");
        expect(digest_on(problem, POOL(REVERSE_POOL, 64)) == digest_on(problem, ALONE), "the bits differ");
        problem_destroy(problem);
    }
}

enum { M = 20, N = 40, K = 400 };

/* A product of ones by ones, whose packed B is for free(). */
static halfk_gemm_args packed_ones(halfk_precision packed_for) {
    static halfk_f16 ones[K * N], c[M * N];
    for (size_t i = 0; i < COUNT_OF(ones); i++) ones[i] = HALF_ONE;
    void *packed = allocate(halfk_packed_b_size_for(packed_for, N, K), 1);
    expect_ok(halfk_pack_b_for(packed_for, N, K, (halfk_matrix){.data = ones}, packed));
    return (halfk_gemm_args){
        M, N, K, .a.data = ones, .b = {packed, .layout = HALFK_PACKED}, .c = c, .precision = HALFK_NORMWISE};
}

TEST(a_b_packed_either_way_serves_every_m_under_every_cap) {
    for (int is_normwise = 0; is_normwise < 2; is_normwise++) {
        expect_ok(halfk_set_max_isa(tested_isa));
        halfk_gemm_args args = packed_ones(is_normwise ? HALFK_NORMWISE : HALFK_ACCURATE);
        for (size_t i = 0; i < 2 * COUNT_OF(kernel_sets); i++) {
            args.m = i % 2 ? M : 1;
            describe_case("%zu rows under %s", args.m, kernel_sets[i / 2]);
            expect_ok(halfk_set_max_isa(kernel_sets[i / 2]));
            memset(args.c, 0, args.m * N * sizeof(halfk_f16));
            expect_ok(halfk_gemm(&args, NULL));
            for (size_t j = 0; j < args.m * N; j++)
                expect(fabs(half_value(((halfk_f16 *)args.c)[j]) - K) <= 0.5, "C[%zu] is wrong", j);
        }
        free((void *)args.b.data);
    }
}

TEST(a_b_packed_for_it_is_refused_in_any_other_precision) {
    halfk_gemm_args args = packed_ones(HALFK_NORMWISE);
    for (args.precision = 0; args.precision < HALFK_NORMWISE; args.precision++) {
        expect_refusal(halfk_gemm(&args, NULL), HALFK_INVALID_ARGUMENT, "halfk_gemm", "precision", NULL);
        expect(!halfk_gemm_kernel(&args), "a refused call has a kernel");
    }
    free((void *)args.b.data);
}

TEST(its_packed_b_is_at_most_3_percent_larger_beside_its_lifts) {
    for (size_t k = 256; k < 5000; k++) {
        size_t halves = halfk_packed_b_size(100, k), scaled = halfk_packed_b_size_for(HALFK_NORMWISE, 100, k);
        expect(scaled >= halves && (scaled - 4 * k) * 100 <= halves * 103, "%zu bytes at a k of %zu", scaled,
               k);
        expect(halfk_packed_b_size_for(HALFK_FAST, 100, k) == halves, "another precision's size differs");
    }
    expect(halfk_packed_b_size_for((halfk_precision)(HALFK_NORMWISE + 1), 1, 1) == 0, "it has a size");
}

TEST(halfk_gemm_kernel_names_what_would_run) {
    halfk_gemm_args args = packed_ones(HALFK_ACCURATE);
    const char *chosen = halfk_gemm_kernel(&args);
    expect(chosen, "a valid call has no kernel");
    expect_ok(halfk_force_kernel(chosen));
    expect_ok(halfk_force_kernel("int16_gemm.scalar"));
    expect(strcmp(halfk_gemm_kernel(&args), "int16_gemm.scalar") == 0, "the forced kernel is not named");
    args.precision = HALFK_ACCURATE;
    expect(!strstr(halfk_gemm_kernel(&args), "int16"), "a forced kernel breaks the precision's promise");
    free((void *)args.b.data);
}
