/* GEMM in which a row of A and a row of C are both shorter than a vector, so that one vector holds several.
 */
#include "contract.h"
#include "simd/vector.h"

static void multiply(const void *a, size_t lda, const void *b, size_t ldb, size_t m, size_t n, size_t k,
                     float *sums) {
    static const int32_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    static const int32_t reciprocals[] = {0,  256, 128, 86, 64, 52, 43, 37, 32,
                                          29, 26,  24,  22, 20, 19, 18, 16};
    const size_t together = lda == k ? (size_t)(LANES * reciprocals[larger(n, k)]) >> 8 : 1;

    /* Each lane is one output of those rows. */
    vint lane = (vint)load_f32(counting), row = lane * reciprocals[n] >> 8;
    vint is_used = row < (int32_t)together, column = lane - row * (int32_t)n,
         start = row * (int32_t)k & is_used;
    vfloat factors[LANES];
    for (size_t i = 0; i < k; i++)
        factors[i] = (vfloat)((vint)permute(load_as(HALFK_F16, b, i * ldb, n), column) & is_used);

    for (size_t r = 0; r < m; r += together) {
        vfloat values = load_as(HALFK_F16, a, r * lda, lda == k ? (m - r) * k : k), sum = splat(0);
        ROLLED for (size_t i = 0; i < k; i++) sum =
            multiply_add(permute(values, start + (int32_t)i), factors[i], sum);
        store_f32(sums + r * n, sum);
    }
}

const struct small_gemm_kernel KERNEL(small_gemm) = {LANES, multiply};
