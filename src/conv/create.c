/* halfk_conv_create: checks a source, picks the algorithm, and hands it the filter in one layout. */
#include "base/checks.h"
#include "filter.h"
#include "gemm/operands.h"
#include "platform/memory.h"
#include "runtime/target.h"

#include <string.h>

/* The first that suits a convolution takes it. The last suits them all. */
static const struct conv_algorithm *const algorithms[] = {
    &halfk_conv_without_terms, &halfk_conv_depthwise,        &halfk_conv_direct_in_integers,
    &halfk_conv_pointwise,     &halfk_conv_direct_in_floats, &halfk_conv_small_groups,
    &halfk_conv_winograd,      &halfk_conv_implicit_gemm};

void *halfk_conv_allocate(const char *call, size_t count, size_t bytes_each) {
    size_t bytes = saturating_product(count, bytes_each);
    void *memory = bytes <= PTRDIFF_MAX ? halfk_allocate_aligned(larger(bytes, 1)) : NULL;
    if (memory) return memset(memory, 0, bytes);
    (void)OUT_OF_MEMORY(call, bytes);
    return NULL;
}

/* Every valid window fits the largest image. */
static halfk_status check_window(const char *call, const halfk_conv_source *s) {
    const halfk_shape largest = {.height = HALFK_MAX_WINDOW_EXTENT, .width = HALFK_MAX_WINDOW_EXTENT};
    struct geometry unused;
    TRY(halfk_check_geometry(call, largest, &s->window, &unused));
    return halfk_check_frames(call, largest.height, &s->depth_window, false, &unused.down, &(size_t){0});
}

static halfk_status check_source(const char *call, const halfk_conv_source *s) {
    size_t groups = or_default(s->groups, 1);
    TRY(check_window(call, s));
    size_t taps = saturating_product(s->window.height * s->window.width, or_default(s->depth_window.taps, 1));
    if (!fits_in_memory(s->in_channels, sizeof(float), 1) ||
        !fits_in_memory(s->out_channels, sizeof(float), 1) ||
        !fits_in_memory(s->out_channels, s->in_channels / groups, saturating_product(taps, sizeof(float))))
        return INVALID(call, "the size of the filter overflows: in_channels %zu, out_channels %zu, %zu taps",
                       s->in_channels, s->out_channels, taps);
    if (s->in_channels % groups != 0 || s->out_channels % groups != 0)
        return INVALID(call, "groups (%zu) does not divide both in_channels (%zu) and out_channels (%zu)",
                       groups, s->in_channels, s->out_channels);
    if (s->in_channels > 0 && s->out_channels > 0) TRY(check_pointer(call, "filter", s->filter));
    TRY(check_weight_type(call, "filter_type", s->filter_type));
    TRY(check_enum(call, "filter_layout", (int)s->filter_layout, HALFK_HWIO));
    if (s->bias) TRY(check_weight_type(call, "bias_type", s->bias_type));
    return check_enum(call, "precision", (int)s->precision, HALFK_NORMWISE);
}

static void choose_algorithm(halfk_conv *conv) {
    const struct conv_algorithm *const *algorithm = algorithms;
    while (!(*algorithm)->plan(conv)) algorithm++;
    conv->algorithm = *algorithm;
}

static halfk_conv planned(const halfk_conv_source *source) {
    size_t groups = or_default(source->groups, 1);
    halfk_conv conv = {.target = halfk_target(),
                       .precision = source->precision,
                       .groups = groups,
                       .channels = source->in_channels / groups,
                       .outputs = source->out_channels / groups,
                       .window = source->window,
                       .frames = source->depth_window};
    conv.frames.taps = or_default(conv.frames.taps, 1);
    conv.frames.stride = or_default(conv.frames.stride, 1);
    conv.inputs = conv.channels * conv.frames.taps;
    halfk_window *w = &conv.window;
    w->stride_h = or_default(w->stride_h, 1);
    w->stride_w = or_default(w->stride_w, 1);
    w->dilation_h = or_default(w->dilation_h, 1);
    w->dilation_w = or_default(w->dilation_w, 1);
    choose_algorithm(&conv);
    return conv;
}

static halfk_status copy_bias(const char *call, const halfk_conv_source *source, halfk_conv *conv) {
    if (!source->bias) return HALFK_OK;
    conv->bias = halfk_conv_allocate(call, source->out_channels + PANEL, sizeof(float));
    if (!conv->bias) return HALFK_OUT_OF_MEMORY;
    halfk_copy_as_rows(conv->target, (halfk_matrix){source->bias, 0, source->bias_type, HALFK_ROW_MAJOR},
                       (halfk_tile){0, 0, 1, source->out_channels}, HALFK_F32, conv->bias, 0);
    return HALFK_OK;
}

/* The plan took the filter to be even. One that is not gets another plan. */
static halfk_status balance_filter(const char *call, halfk_type source_type, halfk_conv *conv, float *hwio) {
    struct product_plan product = conv->algorithm->product(conv);
    const bool needs_even_weights = product.in_integers || product.transforms;
    if (!needs_even_weights && source_type == HALFK_F16) return HALFK_OK;
    const struct weights weights = {{hwio, conv->groups * conv->outputs, HALFK_F32, HALFK_ROW_MAJOR},
                                    conv_taps(conv),
                                    conv->inputs,
                                    conv->groups,
                                    conv->outputs};
    void *room = halfk_conv_allocate(call, 1, halfk_balance_bytes(weights));
    if (!room) return HALFK_OUT_OF_MEMORY;
    struct balance balance = halfk_start_balance(conv->target, weights, room);
    if (needs_even_weights) conv->evenness = halfk_balance_for_integers(&balance);
    if (conv->evenness != EVEN) choose_algorithm(conv);

    halfk_status status = HALFK_OK;
    if (conv->algorithm->product) {
        if (!conv->algorithm->product(conv).in_integers) halfk_balance_for_halves(&balance);
        status = halfk_apply_balance(call, &balance, conv, hwio);
    }
    halfk_free_aligned(room);
    return status;
}

static halfk_status pack_filter(const char *call, const halfk_conv_source *source, halfk_conv *conv) {
    size_t count = source->out_channels * conv->inputs * conv_taps(conv);
    if (count == 0) return HALFK_OK;
    float *hwio = halfk_allocate_aligned(count * sizeof(float));
    if (!hwio) return OUT_OF_MEMORY(call, count * sizeof(float));
    halfk_status status = halfk_read_filter(call, source, conv, hwio);
    if (status == HALFK_OK && !conv_rounds(conv) && conv->algorithm->product)
        status = balance_filter(call, source->filter_type, conv, hwio);
    if (status == HALFK_OK)
        status = conv->algorithm->pack(call, conv, (struct filter){hwio, source->filter_type});
    halfk_free_aligned(hwio);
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
    halfk_free_aligned(conv->scales);
    halfk_free_aligned(conv->lifts);
    halfk_free_aligned(conv->lane_tables);
    halfk_free_aligned(conv);
}
