/* A window of one pixel that visits every pixel is a plain matrix product. The GEMM driver chooses its method
 * once it knows how many pixels there are, which may be just one. */
#include "conv.h"
#include "gemm/gemm.h"

static bool is_plain_product(const halfk_conv *conv) {
    const halfk_window *w = &conv->window;
    bool is_padded = w->pad_top > 0 || w->pad_left > 0 || w->pad_bottom > 0 || w->pad_right > 0;
    return conv_taps(conv) == 1 && w->stride_h == 1 && w->stride_w == 1 && !is_padded && conv->groups == 1 &&
           conv_is_planar(conv);
}

/* A few outputs of many inputs are its dot products, and it reads a few inputs where they lie. Other small
 * filters do better in an implicit GEMM. */
static bool plan(halfk_conv *conv) {
    const size_t n = conv->outputs, k = conv->inputs;
    return is_plain_product(conv) &&
           (n * k >= 256 * 256 || is_shallow(n, k) ||
            (is_narrow(n, k) && n <= (conv_rounds(conv) ? PANEL : PANEL / 2) && k >= 128));
}

static halfk_status pack(const char *call, halfk_conv *conv, struct filter filter) {
    size_t bytes = halfk_packed_b_size_for(conv->precision, conv->outputs, conv->inputs);
    conv->weights = halfk_conv_allocate(call, 1, or_default(bytes, SIZE_MAX));
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    return halfk_run_pack_b(call, &halfk_native_names, conv->precision, conv->outputs, conv->inputs,
                            (halfk_matrix){.data = filter.weights, .type = HALFK_F32}, conv->weights);
}

static halfk_status run(const struct conv_call *call, const halfk_threadpool *threads) {
    const halfk_conv *conv = call->conv;
    const struct epilogue *e = &call->output;
    const halfk_gemm_args product = {
        .m = output_pixels(call),
        .n = conv->outputs,
        .k = conv->inputs,
        .a = {.data = call->input, .ld = call->input_ld, .type = call->input_type},
        .b = {.data = conv->weights, .layout = HALFK_PACKED},
        .c = e->c,
        .ldc = e->ldc,
        .c_type = e->c_type,
        .bias = e->bias,
        .bias_type = e->bias_type,
        .residual = e->residual,
        .ldr = e->ldr,
        .residual_type = e->residual_type,
        .activation = e->activation,
        .precision = conv->precision};
    const struct gemm_batch batch = {call->name, &halfk_native_names, 1, .source = &product,
                                     .target = &conv->target};
    return halfk_run_gemm_batch(&batch, threads);
}

const struct conv_algorithm halfk_conv_pointwise = {plan, NULL, pack, run};
