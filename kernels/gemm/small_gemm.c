/* GEMM in which a row of A and a row of C are both shorter than a vector, so that one vector holds several.
 */
#include "contract.h"
#include "simd/vector.h"

/* Each lane is one output of the rows that share a vector. */
struct lanes {
    size_t rows;
    vint start; /* of the lane's row, among those rows' values of A */
    vfloat factors[LANES];
};

INLINE vfloat sum_rows(const struct lanes *lanes, vfloat rows, size_t k) {
    vfloat sum = splat(0);
    vint index = lanes->start;
    ROLLED for (size_t i = 0; i < k; i++, index += 1) sum =
        multiply_add(permute(rows, index), lanes->factors[i], sum);
    return sum;
}

INLINE void multiply_as(const halfk_type a_type, const halfk_type b_type,
                        const struct small_product *product) {
    static const int32_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    /* 256 / i, rounded up: up to 16, a product and a shift then divide exactly. */
    static const int32_t inverses[] = {0, 256, 128, 86, 64, 52, 43, 37, 32, 29, 26, 24, 22, 20, 19, 18, 16};
    const size_t m = product->m, n = product->n, k = product->k, lda = product->lda;
    const bool rounds = product->rounds;
    struct lanes lanes;
    lanes.rows = lda == k ? (size_t)(LANES * inverses[larger(n, k)]) >> 8 : 1;
    vint lane = (vint)load_f32(counting), row = lane * inverses[n] >> 8, is_used = row < (int32_t)lanes.rows;
    vint column = lane - row * (int32_t)n;
    lanes.start = row * (int32_t)k & is_used;
    ROLLED for (size_t i = 0; i < k; i++) lanes.factors[i] =
        (vfloat)((vint)permute(load_rounded(b_type, rounds, product->b, i * product->ldb, n), column) &
                 is_used);

    /* Whole vectors are the fastest to move, even if they reach into later rows, as long as those exist. */
    const void *a = product->a;
    void *c = product->c;
    const halfk_type type = product->c_type;
    size_t r = 0;
    for (; (m - r) * smaller(n, k) >= LANES; r += lanes.rows)
        store_as(type, c, r * n,
                 sum_rows(&lanes, load_rounded(a_type, rounds, a, r * lda, lda == k ? LANES : k), k), LANES);
    for (; r < m; r += lanes.rows) {
        size_t rows = smaller(lanes.rows, m - r);
        store_as(type, c, r * n, sum_rows(&lanes, load_rounded(a_type, rounds, a, r * lda, rows * k), k),
                 rows * n);
    }
}

static void multiply(const struct small_product *product) {
    NOTE_RUN(small_gemm);
    if (product->a_type == HALFK_F16 && product->b_type == HALFK_F16)
        multiply_as(HALFK_F16, HALFK_F16, product);
    else
        multiply_as(product->a_type, product->b_type, product);
}

const struct small_gemm_kernel KERNEL(small_gemm) = {LANES, multiply};
