#include "mlas_processors.h"

#include "base/checks.h"
#include "elementwise/elementwise.h"
#include "runtime/target.h"

/* The kinds that both have are numbered alike. */
_Static_assert((halfk_activation_kind)MlasHardSwishActivation == HALFK_HARD_SWISH &&
                   (halfk_activation_kind)MlasLogisticActivation == HALFK_SIGMOID,
               "MLAS's activations are halfk's first ones");

/* Of either built-in processor. */
#define ACTIVATION_IN(processor) ((processor)->Reference ? (processor)->Reference : &(processor)->Activation)

static halfk_activation activation_of(const MLAS_ACTIVATION *activation) {
    const float *values = activation->Parameters.Values;
    halfk_activation_kind kind = (halfk_activation_kind)activation->ActivationKind;
    /* MLAS's callers leave the parameters that a kind does not use uninitialised. */
    bool has_two = kind == HALFK_CLIP || kind == HALFK_HARD_SIGMOID;
    return (halfk_activation){kind, has_two || kind == HALFK_LEAKY_RELU ? values[0] : 0,
                              has_two ? values[1] : 0};
}

static struct plane tile_of(const void *matrix, halfk_type type, size_t ld, halfk_tile tile) {
    if (!matrix) return (struct plane){0};
    return (struct plane){(void *)element_at(matrix, type, tile.row * ld + tile.column), type, (ptrdiff_t)ld,
                          1};
}

/* Contiguous rows need no scratch, so this cannot fail. */
static void activate_tile(struct target target, const MLAS_ACTIVATION *activation,
                          const struct plane planes[TENSORS], halfk_tile tile) {
    struct formula formula = {planes[TENSOR_B].data ? HALFK_ADD : HALFK_COPY, activation_of(activation)};
    if (tile.rows > 0 && tile.columns > 0)
        halfk_run_on_planes("Process", target, formula, planes, tile.rows, tile.columns, NULL);
}

static void activate_in_place(const MLAS_HALF_GEMM_POSTPROCESSOR *Self, MLAS_FP16 *C, size_t StartM,
                              size_t StartN, size_t CountM, size_t CountN, size_t ldc) {
    const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *self = (const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *)Self;
    halfk_tile tile = {StartM, StartN, CountM, CountN};
    struct plane c = tile_of(C, HALFK_F16, ldc, tile);
    activate_tile(halfk_target(), ACTIVATION_IN(self),
                  (struct plane[TENSORS]){c, tile_of(self->SumBuf, HALFK_F16, ldc, tile), c}, tile);
}

static void finish_to_float(struct target target, const MLAS_HALF_GEMM_POSTPROCESSOR *Self,
                            const MLAS_FP16 *c, size_t ldc, halfk_tile tile) {
    const MLAS_HALF_GEMM_2FLOAT_PROCESSOR *self = (const MLAS_HALF_GEMM_2FLOAT_PROCESSOR *)Self;
    const struct plane planes[TENSORS] = {[TENSOR_A] = tile_of(c, HALFK_F16, ldc, tile),
                                          [TENSOR_OUTPUT] =
                                              tile_of(self->Output, HALFK_F32, self->RowStride, tile)};
    activate_tile(target, ACTIVATION_IN(self), planes, tile);
}

static void activate_to_float(const MLAS_HALF_GEMM_POSTPROCESSOR *Self, MLAS_FP16 *C, size_t StartM,
                              size_t StartN, size_t CountM, size_t CountN, size_t ldc) {
    finish_to_float(halfk_target(), Self, C, ldc, (halfk_tile){StartM, StartN, CountM, CountN});
}

void halfk_process_tile(struct target target, const MLAS_HALF_GEMM_POSTPROCESSOR *processor, MLAS_FP16 *c,
                        size_t ldc, halfk_tile tile) {
    if (processor->Process == activate_to_float)
        finish_to_float(target, processor, c, ldc, tile);
    else
        processor->Process(processor, c, tile.row, tile.column, tile.rows, tile.columns, ldc);
}

MLAS_HALF_GEMM_ACTIVATION_PROCESSOR MlasHalfGemmActivationProcessor(MLAS_ACTIVATION Activation,
                                                                    const MLAS_FP16 *SumBuf) {
    return (MLAS_HALF_GEMM_ACTIVATION_PROCESSOR){{activate_in_place}, Activation, SumBuf, NULL};
}

MLAS_HALF_GEMM_2FLOAT_PROCESSOR MlasHalfGemm2FloatProcessor(MLAS_ACTIVATION Activation, float *Output,
                                                            size_t RowStride) {
    return (MLAS_HALF_GEMM_2FLOAT_PROCESSOR){{activate_to_float}, Activation, Output, RowStride, NULL};
}

static halfk_status check_activation(const char *call, const MLAS_ACTIVATION *activation) {
    TRY(check_enum(call, "ActivationKind", (int)activation->ActivationKind, MlasHardSwishActivation));
    return halfk_check_activation(call, activation_of(activation));
}

halfk_status halfk_check_processor(const char *call, const MLAS_HALF_GEMM_POSTPROCESSOR *processor,
                                   size_t rows, size_t columns) {
    if (!processor) return HALFK_OK;
    if (!processor->Process) return INVALID(call, "the processor's Process is NULL");
    if (processor->Process == activate_in_place)
        return check_activation(call, ACTIVATION_IN((const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *)processor));
    if (processor->Process != activate_to_float) return HALFK_OK;

    const MLAS_HALF_GEMM_2FLOAT_PROCESSOR *to_float = (const MLAS_HALF_GEMM_2FLOAT_PROCESSOR *)processor;
    TRY(check_activation(call, ACTIVATION_IN(to_float)));
    TRY(check_pointer(call, "the processor's Output", to_float->Output));
    return check_rows(call, (struct named_size){"the rows", rows},
                      (struct named_size){"the columns", columns},
                      (struct named_size){"RowStride", to_float->RowStride}, sizeof(float));
}

struct fused_processor halfk_fuse_processor(const MLAS_HALF_GEMM_POSTPROCESSOR *processor) {
    if (!processor || processor->Process != activate_in_place)
        return (struct fused_processor){.remaining = processor};
    const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *self = (const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *)processor;
    return (struct fused_processor){activation_of(ACTIVATION_IN(self)), self->SumBuf, NULL};
}

halfk_status MlasFp16Activation(const MLAS_ACTIVATION *Activation, MLAS_FP16 *Buffer, size_t M, size_t N,
                                size_t ldc) {
    if (M == 0 || N == 0) return HALFK_OK;
    TRY(check_pointer(__func__, "Activation", Activation));
    TRY(check_activation(__func__, Activation));
    TRY(check_pointer(__func__, "Buffer", Buffer));
    TRY(check_rows(__func__, (struct named_size){"M", M}, (struct named_size){"N", N},
                   (struct named_size){"ldc", or_default(ldc, N)}, sizeof *Buffer));
    halfk_tile all = {0, 0, M, N};
    struct plane buffer = tile_of(Buffer, HALFK_F16, or_default(ldc, N), all);
    activate_tile(halfk_target(), Activation, (struct plane[TENSORS]){buffer, {0}, buffer}, all);
    return HALFK_OK;
}
