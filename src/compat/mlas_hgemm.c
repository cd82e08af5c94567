/* MLAS's products with transposes, alpha and beta. */
#include "gemm/gemm.h"

#include <halfk/mlas.h>

static const struct gemm_names hgemm_names = {.m = "M",
                                              .n = "N",
                                              .k = "K",
                                              .c = "C",
                                              .ldc = "ldc",
                                              .a = {"A", "lda", "A's type", "TransA", false},
                                              .b = {"B", "ldb", "B's type", "TransB", true}};

struct hgemm_batch {
    int trans_a, trans_b;
    size_t m, n, k;
    const MLAS_HGEMM_DATA_PARAMS *params;
};

static bool is_transpose(int value) { return value >= MlasNoTrans && value <= MlasConjTrans; }

static halfk_status check_transpose(const char *call, const char *name, int value) {
    return is_transpose(value) ? HALFK_OK : INVALID(call, "%s (%d) is not a CBLAS_TRANSPOSE", name, value);
}

static halfk_matrix matrix_of(const MLAS_FP16 *data, size_t ld, int transpose) {
    return (halfk_matrix){data, ld, HALFK_F16, transpose == MlasNoTrans ? HALFK_ROW_MAJOR : HALFK_TRANSPOSED};
}

static const halfk_gemm_args *translate_hgemm(const void *hgemm_batch, size_t i, struct gemm_entry *room) {
    const struct hgemm_batch *batch = hgemm_batch;
    const MLAS_HGEMM_DATA_PARAMS *params = &batch->params[i];
    room->alpha = halfk_to_f32(params->alpha);
    room->args = (halfk_gemm_args){.m = batch->m,
                                   .n = batch->n,
                                   .k = batch->k,
                                   .a = matrix_of(params->A, params->lda, batch->trans_a),
                                   .b = matrix_of(params->B, params->ldb, batch->trans_b),
                                   .c = params->C,
                                   .ldc = params->ldc,
                                   .alpha = &room->alpha,
                                   .beta = halfk_to_f32(params->beta)};
    return &room->args;
}

static halfk_status run_hgemm(const char *call, const struct hgemm_batch *batch, size_t count,
                              const MLAS_THREADPOOL *pool) {
    TRY(check_transpose(call, "TransA", batch->trans_a));
    TRY(check_transpose(call, "TransB", batch->trans_b));
    if (batch->m == 0 || batch->n == 0) count = 0;
    if (count > 0) TRY(check_pointer(call, "Data", batch->params));
    if (!fits_in_memory(count, sizeof *batch->params, 1))
        return INVALID(call, "BatchSize (%zu) overflows", count);
    return halfk_run_gemm_batch(
        &(struct gemm_batch){call, &hgemm_names, count, translate_hgemm, .source = batch}, pool);
}

bool MlasHGemmSupported(int TransA, int TransB) { return is_transpose(TransA) && is_transpose(TransB); }

halfk_status MlasGemmBatch(int TransA, int TransB, size_t M, size_t N, size_t K,
                           const MLAS_HGEMM_DATA_PARAMS *Data, size_t BatchSize,
                           const MLAS_THREADPOOL *ThreadPool) {
    return run_hgemm(__func__, &(struct hgemm_batch){TransA, TransB, M, N, K, Data}, BatchSize, ThreadPool);
}

halfk_status MlasGemm(int TransA, int TransB, size_t M, size_t N, size_t K, const MLAS_FP16 *A, size_t lda,
                      const MLAS_FP16 *B, size_t ldb, MLAS_FP16 *C, size_t ldc, uint16_t alpha, uint16_t beta,
                      const MLAS_THREADPOOL *ThreadPool) {
    MLAS_HGEMM_DATA_PARAMS params = {A, lda, B, ldb, C, ldc, alpha, beta};
    return run_hgemm(__func__, &(struct hgemm_batch){TransA, TransB, M, N, K, &params}, 1, ThreadPool);
}
