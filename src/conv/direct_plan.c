#include "direct_plan.h"

#include "segments.h"
#include "winograd_plan.h"

enum {
    MOST_CHANNELS = 48,
    MOST_DILATED_RIM = 12, /* pixels, of a window with several lines */
    MOST_SPANNED = 8192    /* values under one window, with those that a dilation skips */
};

/* The band has every pixel, so most of them must be used. */
static bool has_compact_window(const halfk_conv *conv) {
    const halfk_window *w = &conv->window;
    if (conv_taps(conv) == 1 || conv->inputs > MOST_DIRECT_TERMS / conv_taps(conv)) return false;
    if (w->stride_h > larger(w->height, 2) || w->stride_w > larger(w->width, 2)) return false;
    if (w->dilation_h > 1 && (w->height - 1) * w->dilation_h > MOST_DILATED_RIM) return false;
    if (w->dilation_w > 1 && w->height > 1 && (w->width - 1) * w->dilation_w > MOST_DILATED_RIM) return false;
    size_t lines = (w->height - 1) * w->dilation_h + 1, columns = (w->width - 1) * w->dilation_w + 1;
    return columns <= MOST_SPANNED / lines / conv->inputs;
}

/* Fewer outputs would leave half of a vector idle. A matrix unit, or fp16's FMA, wins on all but the least.
 */
static bool pays(const halfk_conv *conv) {
    if (conv->channels > MOST_CHANNELS || conv->outputs > MOST_DIRECT_OUTPUTS) return false;
    if (conv->outputs < PANEL / 2 + (conv->groups > 1)) return false;
    static const struct kernel_choice *const rivals[] = {halfk_gemm_choices, halfk_few_outputs_choices,
                                                         halfk_narrow_gemm_choices,
                                                         halfk_small_groups_choices, halfk_winograd_choices};
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        if (is_forced(conv->target, select_kernel(conv->target, rivals[i]))) return false;
    const struct gemm_method *usual = method_for_filter(conv, 0);
    return !(usual->traits & (MATRIX_UNIT | ROUNDS_A)) ||
           conv->inputs * conv_taps(conv) * conv->outputs <= 144 * 24;
}

static bool plan(halfk_conv *conv, const struct direct_kernels *integers) {
    const struct direct_kernels *floats = select_kernel(conv->target, halfk_direct_float_choices);
    if (!floats || !has_compact_window(conv)) return false;
    if (!pays(conv) && !is_forced(conv->target, integers ? integers : floats)) return false;
    const size_t values = conv->channels * (conv->window.dilation_w > 1 ? 1 : conv->window.width);
    const size_t chunk = larger(greatest_common_divisor(32, conv->channels), CHUNK);
    /* A window may start within a chunk, and so may a dilated tap within the window. */
    const size_t most_skew = 2 * chunk -
                             greatest_common_divisor(chunk, conv->window.stride_w * conv->channels) -
                             (conv->window.dilation_w > 1
                                  ? greatest_common_divisor(chunk, conv->window.dilation_w * conv->channels)
                                  : chunk);
    ASSUME(values > 0);
    conv->direct = (struct direct_plan){floats,
                                        integers,
                                        .segments = conv->inputs * conv_taps(conv) / values,
                                        .segment_values = values,
                                        .chunk = chunk,
                                        .segment_chunks = divide_up(most_skew + values, chunk)};
    return true;
}

/* With more channels than this, the GEMM's wider tiles and halved weights do as well. */
bool halfk_plan_direct_in_floats(halfk_conv *conv) {
    return conv->channels <= 32 && !halfk_plan_winograd(conv) && plan(conv, NULL);
}

bool halfk_plan_direct_in_integers(halfk_conv *conv) {
    const struct direct_kernels *integers = select_kernel(conv->target, halfk_direct_int16_choices);
    if (conv->precision != HALFK_NORMWISE || conv->evenness == PEAKED || !integers) return false;
    if (is_forced(conv->target, select_kernel(conv->target, halfk_direct_float_choices))) return false;
    const struct gemm_shape large = {256, 256, 256, HALFK_NORMWISE, B_PRIVATE, MATRIX_UNIT};
    if (!(chosen_method(conv->target, &large)->traits & INTEGERS) && !is_forced(conv->target, integers))
        return false;
    const size_t least_for_winograd = conv->window.dilation_w > 1 || conv->groups > 1 ? 48 * 48 : 32 * 32;
    if (conv->inputs * conv->outputs >= least_for_winograd && halfk_plan_winograd(conv)) return false;
    if (!plan(conv, integers)) return false;
    /* The guard takes a window's chunks for the window. */
    return conv->direct.segment_chunks * conv->direct.chunk - conv->direct.segment_values <=
           PROMISED_REACH * conv->channels;
}
