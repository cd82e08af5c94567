#include "problems/gemm.h"
#include "suite.h"
#include "support/kernel_sets.h"

#include <stdlib.h>
#include <string.h>

static const char *const kernel_sets[] = {KERNEL_SETS};

enum { N = 70, K = 9, UNTOUCHED = 0x1234 };

/* A packed K x N matrix of ones, for free(). */
static char *packed_ones(void) {
    halfk_f16 ones[K * N];
    for (size_t i = 0; i < COUNT_OF(ones); i++) ones[i] = HALF_ONE;
    char *packed = allocate(halfk_packed_b_size(N, K), 1);
    expect_ok(halfk_pack_b(N, K, (halfk_matrix){.data = ones}, packed));
    return packed;
}

/* Multiplies a row of ones by `packed`. Either every output is k, or none is written. */
static halfk_status sum_columns(const void *packed, size_t n, size_t k) {
    halfk_f16 a[K + 1], c[N + 1];
    for (size_t i = 0; i < k; i++) a[i] = HALF_ONE;
    for (size_t i = 0; i < n; i++) c[i] = UNTOUCHED;
    halfk_gemm_args args = {
        .m = 1, .n = n, .k = k, .a.data = a, .b = {packed, .layout = HALFK_PACKED}, .c = c};
    halfk_status status = halfk_gemm(&args, NULL);
    halfk_f16 expected = status == HALFK_OK ? nearest_half((double)k) : UNTOUCHED;
    for (size_t i = 0; i < n; i++) expect(c[i] == expected, "C[%zu] is %#x, with status %d", i, c[i], status);
    return status;
}

TEST(packing_writes_every_byte) {
    struct source random = seeded(1);
    for (size_t n = 0; n <= 130; n += full_or_light(1, 13)) {
        struct gemm_case spec = draw_gemm_options(&random, 0, n, draw_below(&random, 70));
        check(pack_problem(spec, false));
        check(pack_problem(spec, true));
    }
}

TEST(a_packed_b_can_be_copied_to_any_address) {
    size_t bytes = halfk_packed_b_size(N, K);
    char *packed = packed_ones(), *copy = allocate(bytes + 64, 1);
    memcpy(copy, packed, bytes);
    free(packed);
    for (size_t offset = 1; offset <= 64; offset++) {
        memmove(copy + offset, copy + offset - 1, bytes);
        expect_ok(sum_columns(copy + offset, N, K));
    }
    free(copy);
}

TEST(a_packed_b_serves_under_every_cap) {
    size_t bytes = halfk_packed_b_size(N, K);
    char *packed = packed_ones();
    for (size_t i = 0; i < COUNT_OF(kernel_sets); i++) {
        describe_case("packed under %s, used under %s", tested_isa, kernel_sets[i]);
        expect_ok(halfk_set_max_isa(kernel_sets[i]));
        expect(halfk_packed_b_size(N, K) == bytes, "the packed size changed");
        expect_ok(sum_columns(packed, N, K));
    }
    free(packed);
}

TEST(a_packed_b_is_refused_for_another_shape) {
    char *packed = packed_ones();
    expect_refusal(sum_columns(packed, N - 1, K), HALFK_INVALID_ARGUMENT, "halfk_gemm", "n", "69");
    expect_refusal(sum_columns(packed, N + 1, K), HALFK_INVALID_ARGUMENT, "halfk_gemm", "n", "71");
    expect_refusal(sum_columns(packed, N, K - 1), HALFK_INVALID_ARGUMENT, "halfk_gemm", "k", "8");
    expect_refusal(sum_columns(packed, N, K + 1), HALFK_INVALID_ARGUMENT, "halfk_gemm", "k", "10");
    free(packed);
}

TEST(a_packed_b_with_a_corrupt_header_is_refused) {
    char *packed = packed_ones();
    for (size_t i = 0; i < 16; i++) {
        describe_case("byte %zu of the header is changed", i);
        packed[i] ^= 0x10;
        expect_refusal(sum_columns(packed, N, K), HALFK_INVALID_ARGUMENT, "halfk_gemm", "b", NULL);
        packed[i] ^= 0x10;
    }
    free(packed);
}

TEST(a_packed_size_that_overflows_is_zero_and_packing_is_refused) {
    size_t huge = (size_t)1 << (sizeof(size_t) == 8 ? 40 : 20);
    halfk_f16 b[1] = {0}, packed[1] = {UNTOUCHED};
    expect(halfk_packed_b_size(huge, huge) == 0, "halfk gives a size");
    expect(MlasHalfGemmPackBSize(huge, huge, false) == 0, "MLAS gives a size");
    expect_refusal(halfk_pack_b(huge, huge, (halfk_matrix){.data = b}, packed), HALFK_INVALID_ARGUMENT,
                   "halfk_pack_b", NULL, NULL);
    expect_refusal(MlasHalfGemmPackB(huge, huge, b, huge, packed), HALFK_INVALID_ARGUMENT,
                   "MlasHalfGemmPackB", NULL, NULL);
    expect(packed[0] == UNTOUCHED, "a refused call wrote");
}
