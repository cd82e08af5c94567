#include "base/checks.h"
#include "mlas_processors.h"
#include "runtime/target.h"
#include "window/tables.h"

static halfk_status check_table(const char *call, const struct window_table *table, const MLAS_FP16 *output,
                                size_t channels) {
    if (!fits_in_memory(table->pixels, channels, sizeof *output) ||
        !fits_in_memory(table->taps, channels, sizeof *output) ||
        !fits_in_memory(table->pixels, table->taps, sizeof *table->pointers))
        return INVALID(call, "the size overflows: Channels is %zu, OutputCount is %zu, and KernelSize is %zu",
                       channels, table->pixels, table->taps);
    if (table->taps > 0) TRY(check_pointer(call, "Input", table->pointers));
    return check_pointer(call, "Output", output);
}

halfk_status MlasConvDepthwise(const MLAS_FP16 *const *Input, const MLAS_FP16 *Filter, const MLAS_FP16 *Bias,
                               MLAS_FP16 *Output, size_t Channels, size_t OutputCount, size_t KernelSize,
                               const MLAS_HALF_GEMM_POSTPROCESSOR *PostProc) {
    if (Channels == 0 || OutputCount == 0) return HALFK_OK;
    struct window_table table = {Input, Filter, OutputCount, KernelSize};
    TRY(check_table(__func__, &table, Output, Channels));
    if (KernelSize > 0) TRY(check_pointer(__func__, "Filter", Filter));
    TRY(halfk_check_processor(__func__, PostProc, OutputCount, Channels));

    struct fused_processor processor = halfk_fuse_processor(PostProc);
    struct epilogue output = {.c = Output,
                              .bias = Bias,
                              .residual = processor.residual,
                              .ldc = Channels,
                              .ldr = Channels,
                              .alpha = 1,
                              .activation = processor.activation};
    struct target target = halfk_target();
    run_depthwise_table(target, &table, &output);
    if (processor.remaining)
        halfk_process_tile(target, processor.remaining, Output, Channels,
                           (halfk_tile){0, 0, OutputCount, Channels});
    return HALFK_OK;
}

static halfk_status pool(const char *call, bool averages, struct window_table table, MLAS_FP16 *output,
                         size_t channels) {
    if (channels == 0 || table.pixels == 0) return HALFK_OK;
    TRY(check_table(call, &table, output, channels));
    run_pool_table(halfk_target(), averages, &table, output, channels);
    return HALFK_OK;
}

halfk_status MlasNhwcMaxPool(const MLAS_FP16 *const *Input, MLAS_FP16 *Output, size_t Channels,
                             size_t OutputCount, size_t KernelSize) {
    return pool(__func__, false, (struct window_table){Input, NULL, OutputCount, KernelSize}, Output,
                Channels);
}

halfk_status MlasNhwcAvgPool(const MLAS_FP16 *const *Input, MLAS_FP16 *Output, size_t Channels,
                             size_t OutputCount, size_t KernelSize) {
    return pool(__func__, true, (struct window_table){Input, NULL, OutputCount, KernelSize}, Output,
                Channels);
}
