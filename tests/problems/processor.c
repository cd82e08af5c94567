#include "processor.h"

#include "flaw.h"

static MLAS_ACTIVATION mlas_activation(halfk_activation activation) {
    static const MLAS_ACTIVATION_KIND kinds[] = {
        [HALFK_IDENTITY] = MlasIdentityActivation,        [HALFK_RELU] = MlasReluActivation,
        [HALFK_LEAKY_RELU] = MlasLeakyReluActivation,     [HALFK_TANH] = MlasTanhActivation,
        [HALFK_SIGMOID] = MlasLogisticActivation,         [HALFK_CLIP] = MlasClipActivation,
        [HALFK_HARD_SIGMOID] = MlasHardSigmoidActivation, [HALFK_HARD_SWISH] = MlasHardSwishActivation,
    };
    return (MLAS_ACTIVATION){kinds[activation.kind], {.Values = {activation.alpha, activation.beta}}};
}

static void log_processed_tile(const MLAS_HALF_GEMM_POSTPROCESSOR *self, MLAS_FP16 *c, size_t row,
                               size_t column, size_t rows, size_t columns, size_t ldc) {
    struct processor *processor = (struct processor *)self;
    expect(c == processor->c->data, "a processor was not given the whole of C");
    expect(ldc == processor->c->stride, "a processor was given ldc %zu, not %zu", ldc, processor->c->stride);
    log_tile(&processor->log, (halfk_tile){row, column, rows, columns});
}

static void offer_unknown_activation(struct problem *problem, MLAS_ACTIVATION *activation) {
    offer_unknown_enum(problem, "ActivationKind", &activation->ActivationKind, MlasHardSwishActivation);
}

static void set_up_activating(struct problem *problem, struct processor *processor) {
    const struct tensor *c = processor->c;
    struct tensor sums = matrix_of("SumBuf", HALFK_F16, c->rows, c->columns);
    sums.stride = c->stride;
    processor->sums = add_addend(problem, sums, processor->kind == ADDS_AND_ACTIVATES);
    processor->mlas.activating =
        MlasHalfGemmActivationProcessor(mlas_activation(processor->activation), processor->sums->data);
    if (c->data) offer_unknown_activation(problem, &processor->mlas.activating.Activation);
}

static void set_up_widening(struct problem *problem, struct processor *processor) {
    const struct tensor *c = processor->c;
    struct tensor floats = matrix_of("the processor's Output", HALFK_F32, c->rows, c->columns);
    floats.stride = c->stride + 3;
    processor->floats = add_output(problem, floats);
    MLAS_HALF_GEMM_2FLOAT_PROCESSOR *widening = &processor->mlas.widening;
    *widening = MlasHalfGemm2FloatProcessor(mlas_activation(processor->activation), processor->floats->data,
                                            floats.stride);
    if (c->data) offer_unknown_activation(problem, &widening->Activation);
    offer_null(problem, "Output", &widening->Output);
    offer_wrong_strides(problem, "RowStride", &widening->RowStride, processor->floats);
}

const MLAS_HALF_GEMM_POSTPROCESSOR *add_processor(struct problem *problem, struct processor *processor,
                                                  enum processor_kind kind, halfk_activation activation,
                                                  const struct tensor *c) {
    if (activation.kind > HALFK_HARD_SWISH) activation.kind = HALFK_HARD_SWISH;
    *processor = (struct processor){.kind = kind, .activation = activation, .c = c};
    switch (kind) {
    case ACTIVATES:
    case ADDS_AND_ACTIVATES: set_up_activating(problem, processor); break;
    case WIDENS: set_up_widening(problem, processor); break;
    case CALLERS_OWN:
        processor->log = add_tile_log(problem, c, NULL);
        processor->mlas.base.Process = log_processed_tile;
        if (c->data) offer_null(problem, "Process", &processor->mlas.base.Process);
        break;
    default: return NULL;
    }
    return &processor->mlas.base;
}

/* A built-in processor may see C before or after it is rounded. */
static struct interval rounded_or_not(struct interval c) {
    struct interval stored = rounded(c, HALFK_F16);
    return (struct interval){fmin(c.low, stored.low), fmax(c.high, stored.high)};
}

static double plus_in_fp32(double x, double addend, double direction) {
    struct sum sum = {0};
    add_term(&sum, x);
    add_term(&sum, addend);
    struct interval allowed = within_bound(sum, HALFK_STRICT);
    return direction < 0 ? allowed.low : allowed.high;
}

void expect_processed(const struct processor *processor, size_t row, size_t column, struct interval c) {
    if (processor->floats)
        expect_element(processor->floats, row, column, activated(rounded_or_not(c), processor->activation));
    if (processor->sums) {
        c = rounded_or_not(c);
        if (processor->sums->data) {
            double addend = tensor_get(processor->sums, row, column);
            c = (struct interval){plus_in_fp32(c.low, addend, -1), plus_in_fp32(c.high, addend, 1)};
        }
        c = activated(c, processor->activation);
    }
    expect_element(processor->c, row, column, c);
}

void expect_processor_saw_all(const struct processor *processor) {
    if (processor->kind == CALLERS_OWN) expect_finished_tiles(&processor->log);
}
