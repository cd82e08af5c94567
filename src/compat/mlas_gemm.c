#include "gemm/gemm.h"
#include "mlas_processors.h"

static const struct gemm_names mlas_names = {"M",
                                             "N",
                                             "K",
                                             "C",
                                             "ldc",
                                             "Precision",
                                             "PackedB",
                                             .a = {"A", "lda", "AIsfp32", "A's layout", false},
                                             .b = {"B", "ldb", "BIsfp32", "B's layout", true},
                                             .packs_infinities = true};

struct mlas_batch {
    size_t m, n, k;
    const MLAS_HALF_GEMM_DATA_PARAMS *params;
};

static void process_tile(void *entry, halfk_tile tile) {
    const struct gemm_entry *self = entry;
    halfk_process_tile(self->target, self->extra, self->args.c, self->args.ldc, tile);
}

static const halfk_gemm_args *translate_entry(const void *mlas_batch, size_t i, struct gemm_entry *room) {
    const struct mlas_batch *batch = mlas_batch;
    const MLAS_HALF_GEMM_DATA_PARAMS *params = &batch->params[i];
    struct fused_processor processor = halfk_fuse_processor(params->OutputProcessor);
    size_t ldc = or_default(params->ldc, batch->n);
    room->extra = processor.remaining;
    room->args = (halfk_gemm_args){
        .m = batch->m,
        .n = batch->n,
        .k = batch->k,
        .a = {params->A, params->lda, params->AIsfp32 ? HALFK_F32 : HALFK_F16, HALFK_ROW_MAJOR},
        .b = {params->B, params->ldb, params->BIsfp32 ? HALFK_F32 : HALFK_F16,
              params->ldb ? HALFK_ROW_MAJOR : HALFK_PACKED},
        .c = params->C,
        .ldc = ldc,
        .bias = params->Bias,
        .residual = processor.residual,
        .ldr = ldc,
        .activation = processor.activation,
        .precision = params->Precision,
        .on_tile = processor.remaining ? process_tile : NULL,
        .on_tile_context = room};
    /* With no k there is no B, and an ldb of 0 need not mean that it is packed. */
    if (batch->k == 0) room->args.b.data = NULL;
    return &room->args;
}

halfk_status MlasHalfGemmBatch(size_t M, size_t N, size_t K, size_t BatchN,
                               const MLAS_HALF_GEMM_DATA_PARAMS *DataParams,
                               const MLAS_THREADPOOL *ThreadPool) {
    size_t count = M > 0 && N > 0 ? BatchN : 0;
    if (count > 0) TRY(check_pointer(__func__, "DataParams", DataParams));
    if (!fits_in_memory(count, sizeof *DataParams, 1))
        return INVALID(__func__, "BatchN (%zu) overflows", count);
    for (size_t i = 0; i < count; i++) {
        halfk_status status = halfk_check_processor(__func__, DataParams[i].OutputProcessor, M, N);
        if (status != HALFK_OK && count > 1) halfk_blame_entry(i);
        TRY(status);
    }
    struct mlas_batch batch = {M, N, K, DataParams};
    return halfk_run_gemm_batch(
        &(struct gemm_batch){__func__, &mlas_names, count, translate_entry, &batch, NULL}, ThreadPool);
}

size_t MlasHalfGemmPackBSize(size_t N, size_t K, bool float2half) {
    (void)float2half;
    return halfk_packed_b_size(N, K);
}

halfk_status MlasHalfGemmPackB(size_t N, size_t K, const MLAS_FP16 *B, size_t ldb, void *PackedB) {
    return halfk_run_pack_b(__func__, &mlas_names, HALFK_ACCURATE, N, K,
                            (halfk_matrix){B, ldb, HALFK_F16, HALFK_ROW_MAJOR}, PackedB);
}

halfk_status MlasHalfGemmConvertPackB(size_t N, size_t K, const float *B, size_t ldb, void *PackedB) {
    return halfk_run_pack_b(__func__, &mlas_names, HALFK_ACCURATE, N, K,
                            (halfk_matrix){B, ldb, HALFK_F32, HALFK_ROW_MAJOR}, PackedB);
}
