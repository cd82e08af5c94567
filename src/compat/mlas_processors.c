#include "mlas_processors.h"

#include "base/checks.h"
#include "epilogue/contract.h"
#include "runtime/target.h"
#include "vector/contract.h"

/* The kinds that both have are numbered alike. */
_Static_assert((halfk_activation_kind)MlasHardSwishActivation == HALFK_HARD_SWISH &&
                   (halfk_activation_kind)MlasLogisticActivation == HALFK_SIGMOID,
               "MLAS's activations are halfk's first ones");

static halfk_activation activation_of(const MLAS_ACTIVATION *activation) {
    const float *values = activation->Parameters.Values;
    halfk_activation_kind kind = (halfk_activation_kind)activation->ActivationKind;
    /* MLAS's callers leave the parameters that a kind does not use uninitialised. */
    bool has_two = kind == HALFK_CLIP || kind == HALFK_HARD_SIGMOID;
    return (halfk_activation){kind, has_two || kind == HALFK_LEAKY_RELU ? values[0] : 0,
                              has_two ? values[1] : 0};
}

/* Runs an epilogue with the values of C as its sums. */
static void finish_from(struct target target, const MLAS_FP16 *c, size_t ldc, halfk_tile tile,
                        const struct epilogue *epilogue) {
    enum { PIECE = 8 * SUMS_STEP };
    float sums[PIECE] = {0};
    for (size_t row = tile.row; row < tile.row + tile.rows; row++) {
        for (size_t done = 0; done < tile.columns; done += PIECE) {
            halfk_tile piece = {row, tile.column + done, 1, smaller(PIECE, tile.columns - done)};
            select_vectors(target)->widen(c + row * ldc + piece.column, sums, piece.columns);
            select_finish(target)(epilogue, sums, 0, piece);
        }
    }
}

static void activate_in_place(const MLAS_HALF_GEMM_POSTPROCESSOR *Self, MLAS_FP16 *C, size_t StartM,
                              size_t StartN, size_t CountM, size_t CountN, size_t ldc) {
    const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *self = (const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *)Self;
    struct epilogue epilogue = {.c = C,
                                .residual = self->SumBuf,
                                .ldc = ldc,
                                .ldr = ldc,
                                .alpha = 1,
                                .activation = activation_of(&self->Activation)};
    finish_from(halfk_target(), C, ldc, (halfk_tile){StartM, StartN, CountM, CountN}, &epilogue);
}

static void finish_to_float(struct target target, const MLAS_HALF_GEMM_POSTPROCESSOR *Self,
                            const MLAS_FP16 *c, size_t ldc, halfk_tile tile) {
    const MLAS_HALF_GEMM_2FLOAT_PROCESSOR *self = (const MLAS_HALF_GEMM_2FLOAT_PROCESSOR *)Self;
    struct epilogue epilogue = {.c = self->Output,
                                .ldc = self->RowStride,
                                .c_type = HALFK_F32,
                                .alpha = 1,
                                .activation = activation_of(&self->Activation)};
    finish_from(target, c, ldc, tile, &epilogue);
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
    return (MLAS_HALF_GEMM_ACTIVATION_PROCESSOR){{activate_in_place}, Activation, SumBuf};
}

MLAS_HALF_GEMM_2FLOAT_PROCESSOR MlasHalfGemm2FloatProcessor(MLAS_ACTIVATION Activation, float *Output,
                                                            size_t RowStride) {
    return (MLAS_HALF_GEMM_2FLOAT_PROCESSOR){{activate_to_float}, Activation, Output, RowStride};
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
        return check_activation(call, &((const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *)processor)->Activation);
    if (processor->Process != activate_to_float) return HALFK_OK;

    const MLAS_HALF_GEMM_2FLOAT_PROCESSOR *to_float = (const MLAS_HALF_GEMM_2FLOAT_PROCESSOR *)processor;
    TRY(check_activation(call, &to_float->Activation));
    TRY(check_pointer(call, "the processor's Output", to_float->Output));
    return check_rows(call, (struct named_size){"the rows", rows},
                      (struct named_size){"the columns", columns},
                      (struct named_size){"RowStride", to_float->RowStride}, sizeof(float));
}

struct fused_processor halfk_fuse_processor(const MLAS_HALF_GEMM_POSTPROCESSOR *processor) {
    if (!processor || processor->Process != activate_in_place)
        return (struct fused_processor){.remaining = processor};
    const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *self = (const MLAS_HALF_GEMM_ACTIVATION_PROCESSOR *)processor;
    return (struct fused_processor){activation_of(&self->Activation), self->SumBuf, NULL};
}
