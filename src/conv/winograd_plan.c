#include "winograd_plan.h"

enum {
    MOST_GROWTH = 4,   /* of the weights, over the fp16 filter */
    MOST_INPUTS = 4096 /* a few tiles of them must fit the scratch */
};

static bool has_winograds_window(const halfk_conv *conv) {
    const halfk_window *w = &conv->window;
    return w->width == 3 && (w->height == 3 || w->height == 1) && w->stride_h == 1 && w->stride_w == 1 &&
           w->dilation_w <= PROMISED_REACH && (w->height == 1 || w->dilation_h <= PROMISED_REACH);
}

/* An axis of four outputs magnifies the weights' rounding too much for fp16, but not for scaled integers.
 * Layers with the most channels have the smallest images, which would not pay for reading more weights. */
static bool suits_four_outputs(const halfk_conv *conv, const struct gemm_method *method) {
    if (!(method->traits & INTEGERS)) return false;
    if (conv->window.height == 1) return conv->window.dilation_w == 1;
    return conv->window.dilation_h == 1 && conv->window.dilation_w == 1 &&
           conv->channels * conv->outputs <= 256 * 512;
}

/* Returns false if the weights would take too much room, as they may with a ragged last panel. */
static bool plan_tile(halfk_conv *conv, const struct gemm_method *method,
                      const struct winograd_transforms *tile) {
    size_t positions = patch_size(tile->height) * patch_size(tile->width);
    /* The fewer channels share a scale in int16, the less they err. */
    size_t longest = tile->height == 4 && method->b_form == B_INT16 ? 128 : 256;
    size_t segments = divide_up(conv->inputs, longest), depth = divide_up(conv->inputs, segments);
    size_t panel_stride = segments * gemm_panel_bytes(method, depth);
    bool has_scaler =
        positions >= LEAST_SCALED_POSITIONS && method->b_form == B_INT16 && !(method->traits & MATRIX_UNIT);
    conv->winograd = (struct winograd_plan){
        method,
        tile,
        has_scaler ? select_kernel(conv->target, halfk_position_scaling_choices) : NULL,
        positions,
        segments,
        depth,
        panel_stride};
    uint64_t packed_bytes = (uint64_t)positions * panel_stride * divide_up(conv->outputs, PANEL);
    return packed_bytes / MOST_GROWTH <= conv_taps(conv) * conv->inputs * conv->outputs * sizeof(halfk_f16);
}

/* The transforms cost in proportion to the sum of the channels, and the products that they save to their
 * product. One axis saves less than two, and the direct sum is harder to beat on AMX. */
static bool transforms_pay(const halfk_conv *conv) {
    if (needs_matrix_unit(conv)) return false;
    size_t least_ratio = conv->window.height == 1 ? 32 : 12;
    if (method_for_filter(conv, 0)->traits & MATRIX_UNIT) least_ratio *= 2;
    return conv->inputs * conv->outputs / (conv->inputs + conv->outputs) >= least_ratio;
}

/* The transforms would magnify the rounding of AMX's split. Its int8 pads each position's channels, and loses
 * to VNNI where that adds an eighth. */
static const struct gemm_method *method_for_positions(const halfk_conv *conv) {
    const struct gemm_method *method = method_for_depth(conv, conv->inputs, 0);
    bool is_padded = 8 * round_up(conv->inputs, 64) > 9 * conv->inputs;
    return method->traits & INTEGERS && !is_padded ? method
                                                   : method_for_depth(conv, conv->inputs, MATRIX_UNIT);
}

/* For each output pixel. Tiles overhang the image, and more so the small ones of grouped layers, or the
 * phases of dilated ones. */
static double cycles_of_plan(const halfk_conv *conv) {
    const struct winograd_plan *p = &conv->winograd;
    const double inputs = (double)conv->inputs, outputs = (double)round_up(conv->outputs, PANEL);
    const double for_position =
        0.6 * inputs + inputs * outputs / (double)p->method->products_in_cycle + 0.25 * outputs + 8;
    return for_position * (double)p->positions / (double)(p->transforms->height * p->transforms->width) *
           (conv->groups > 1 || conv->window.dilation_w > 1 ? 1.35 : 1.05);
}

/* With few outputs, scaling each input for four positions takes longer than the products that a 2x2 tile
 * saves. */
static bool beats_plain_sums(const halfk_conv *conv) {
    const double products = (double)(conv_taps(conv) * round_up(conv->outputs, PANEL));
    return cycles_of_plan(conv) <
           (double)conv->inputs * (0.6 + products / (double)conv->winograd.method->products_in_cycle);
}

bool halfk_plan_winograd(halfk_conv *conv) {
    const struct winograd_kernels *kernels = select_kernel(conv->target, halfk_winograd_choices);
    if (conv->precision != HALFK_NORMWISE || !kernels || !has_winograds_window(conv)) return false;
    if (conv->evenness != EVEN) return false;
    if (conv->channels < LEAST_WINOGRAD_CHANNELS || conv->inputs > MOST_INPUTS) return false;
    const bool must = is_forced(conv->target, kernels) || is_forced_in(conv, halfk_position_scaling_choices);
    if (!must && !transforms_pay(conv)) return false;
    const struct gemm_method *method = method_for_positions(conv);

    bool is_line = conv->window.height == 1;
    if (suits_four_outputs(conv, method) &&
        plan_tile(conv, method, &kernels->tiles[is_line ? TILE_1X4 : TILE_4X3]))
        return true;
    return plan_tile(conv, method, &kernels->tiles[is_line ? TILE_1X2 : TILE_2X2]) &&
           (is_line || must || beats_plain_sums(conv));
}

double halfk_cycles_of_winograd(halfk_conv conv) {
    return halfk_plan_winograd(&conv) ? cycles_of_plan(&conv) : __builtin_inf();
}
