/* halfk_conv_create: checks a source, picks the algorithm, and hands it the filter in one layout. */
#include "base/checks.h"
#include "conv.h"
#include "platform/memory.h"
#include "runtime/target.h"
#include "vector/contract.h"

#include <string.h>

/* The first that suits a convolution takes it. The last suits them all. */
static const struct conv_algorithm *const algorithms[] = {
    &halfk_conv_without_terms, &halfk_conv_depthwise, &halfk_conv_small_groups,
    &halfk_conv_pointwise,     &halfk_conv_winograd,  &halfk_conv_implicit_gemm};

void *halfk_conv_allocate(const char *call, size_t count, size_t bytes_each) {
    size_t bytes = saturating_product(count, bytes_each);
    void *memory = bytes <= PTRDIFF_MAX ? halfk_allocate_aligned(larger(bytes, 1)) : NULL;
    if (memory) return memset(memory, 0, bytes);
    (void)OUT_OF_MEMORY(call, bytes);
    return NULL;
}

/* Every valid window fits the largest image. */
static halfk_status check_window(const char *call, const halfk_window *window) {
    const halfk_shape largest = {.height = HALFK_MAX_WINDOW_EXTENT, .width = HALFK_MAX_WINDOW_EXTENT};
    struct geometry unused;
    return halfk_check_geometry(call, largest, window, &unused);
}

static halfk_status check_source(const char *call, const halfk_conv_source *s) {
    size_t groups = or_default(s->groups, 1);
    TRY(check_window(call, &s->window));
    size_t taps = s->window.height * s->window.width;
    if (!fits_in_memory(s->in_channels, sizeof(halfk_f16), 1) ||
        !fits_in_memory(s->out_channels, sizeof(float), 1) ||
        !fits_in_memory(s->out_channels, s->in_channels / groups, taps * sizeof(float)))
        return INVALID(call, "the size of the filter overflows: in_channels %zu, out_channels %zu, %zu taps",
                       s->in_channels, s->out_channels, taps);
    if (s->in_channels % groups != 0 || s->out_channels % groups != 0)
        return INVALID(call, "groups (%zu) does not divide both in_channels (%zu) and out_channels (%zu)",
                       groups, s->in_channels, s->out_channels);
    if (s->in_channels > 0 && s->out_channels > 0) TRY(check_pointer(call, "filter", s->filter));
    TRY(check_float_type(call, "filter_type", s->filter_type));
    TRY(check_enum(call, "filter_layout", (int)s->filter_layout, HALFK_HWIO));
    if (s->bias) TRY(check_float_type(call, "bias_type", s->bias_type));
    return check_enum(call, "precision", (int)s->precision, HALFK_NORMWISE);
}

static halfk_conv planned(const halfk_conv_source *source) {
    size_t groups = or_default(source->groups, 1);
    halfk_conv conv = {.target = halfk_target(),
                       .precision = source->precision,
                       .groups = groups,
                       .inputs = source->in_channels / groups,
                       .outputs = source->out_channels / groups,
                       .window = source->window};
    halfk_window *w = &conv.window;
    w->stride_h = or_default(w->stride_h, 1);
    w->stride_w = or_default(w->stride_w, 1);
    w->dilation_h = or_default(w->dilation_h, 1);
    w->dilation_w = or_default(w->dilation_w, 1);
    const struct conv_algorithm *const *algorithm = algorithms;
    while (!(*algorithm)->plan(&conv)) algorithm++;
    conv.algorithm = *algorithm;
    return conv;
}

static halfk_status copy_bias(const char *call, const halfk_conv_source *source, halfk_conv *conv) {
    if (!source->bias) return HALFK_OK;
    conv->bias = halfk_conv_allocate(call, source->out_channels, sizeof(float));
    if (!conv->bias) return HALFK_OUT_OF_MEMORY;
    if (source->bias_type == HALFK_F16)
        select_vectors(conv->target)->widen(source->bias, conv->bias, source->out_channels);
    else
        memcpy(conv->bias, source->bias, source->out_channels * sizeof(float));
    return HALFK_OK;
}

/* A cache line of outputs at a time, so that both sides stream. */
static void reorder_to_hwio(const halfk_conv *conv, const halfk_f16 *filter, halfk_filter_layout layout,
                            halfk_f16 *hwio) {
    enum { BLOCK = CACHE_LINE / sizeof(halfk_f16) };
    size_t taps = conv_taps(conv), inputs = conv->inputs, outputs = conv->groups * conv->outputs;
    size_t tap_stride = layout == HALFK_OIHW ? 1 : inputs, input_stride = layout == HALFK_OIHW ? taps : 1;
    for (size_t first = 0; first < outputs; first += BLOCK) {
        for (size_t tap = 0; tap < taps; tap++) {
            for (size_t input = 0; input < inputs; input++) {
                const halfk_f16 *from = filter + tap * tap_stride + input * input_stride;
                halfk_f16 *to = hwio + (tap * inputs + input) * outputs;
                for (size_t i = first; i < smaller(first + BLOCK, outputs); i++)
                    to[i] = from[i * taps * inputs];
            }
        }
    }
}

static halfk_status pack_filter(const char *call, const halfk_conv_source *source, halfk_conv *conv) {
    size_t count = source->out_channels * conv->inputs * conv_taps(conv);
    if (count == 0) return HALFK_OK;
    size_t rounds = source->filter_type == HALFK_F32, reorders = source->filter_layout != HALFK_HWIO;
    halfk_f16 *copies = halfk_conv_allocate(call, rounds + reorders, count * sizeof(halfk_f16));
    if (!copies) return HALFK_OUT_OF_MEMORY;

    const halfk_f16 *filter = source->filter;
    if (rounds) {
        select_vectors(conv->target)->narrow(source->filter, copies, count);
        filter = copies;
    }
    if (reorders) {
        reorder_to_hwio(conv, filter, source->filter_layout, copies + rounds * count);
        filter = copies + rounds * count;
    }
    halfk_status status = conv->algorithm->pack(call, conv, filter);
    halfk_free_aligned(copies);
    return status;
}

halfk_status halfk_conv_create(const halfk_conv_source *source, halfk_conv **conv) {
    const char *call = __func__;
    TRY(check_pointer(call, "source", source));
    TRY(check_pointer(call, "conv", conv));
    TRY(check_source(call, source));

    halfk_conv *created = halfk_conv_allocate(call, 1, sizeof *created);
    if (!created) return HALFK_OUT_OF_MEMORY;
    *created = planned(source);
    halfk_status status = copy_bias(call, source, created);
    if (status == HALFK_OK) status = pack_filter(call, source, created);
    if (status == HALFK_OK)
        *conv = created;
    else
        halfk_conv_destroy(created);
    return status;
}

void halfk_conv_destroy(halfk_conv *conv) {
    if (!conv) return;
    halfk_free_aligned(conv->bias);
    halfk_free_aligned(conv->weights);
    halfk_free_aligned(conv->tables);
    halfk_free_aligned(conv);
}
