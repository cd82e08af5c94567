#include "direct_plan.h"

#include "implicit_plan.h"
#include "winograd_plan.h"

enum {
    MOST_RUN = 448,     /* values: the more share a scale, the more they err */
    MOST_SPANNED = 8192 /* values under one window, with those that a dilation skips */
};

/* The band has every pixel along an axis with several taps, so most of them must be used. */
static bool has_compact_window(const halfk_conv *conv) {
    const halfk_window *w = &conv->window;
    if ((w->height > 1 && w->stride_h > w->height) || (w->width > 1 && w->stride_w > w->width)) return false;
    /* Few outputs gain enough to pay for a wider rim, and many lose too much to the columns in the padding.
     */
    const size_t most_rim = conv->outputs <= PANEL ? 48 : conv->inputs * conv->outputs <= 48 * 48 ? 16 : 6;
    if (w->dilation_h > 1 && (w->height - 1) * w->dilation_h > most_rim) return false;
    if (w->dilation_w > 1 && w->height > 1 && (w->width - 1) * w->dilation_w > most_rim) return false;
    size_t lines = (w->height - 1) * w->dilation_h + 1, columns = (w->width - 1) * w->dilation_w + 1;
    return columns <= MOST_SPANNED / lines / conv->inputs;
}

/* In the time of two multiplications. A strip of one vector waits for its loads, or for its few sums. */
static double cycles_of(const halfk_conv *conv, const struct direct_layout *l) {
    const struct direct_plan *p = &conv->direct;
    const bool crosses = l->kernels->loads_in_step > 1;
    const size_t vectors = divide_up(conv->outputs, outputs_in_vector(l)), wide = vectors / 2,
                 narrow = vectors % 2;
    const double loads = (double)(p->segments * l->segment_steps * l->kernels->loads_in_step);
    const double products = loads * ((double)wide * (crosses ? 0.71 : 1) +
                                     (double)narrow * (l->kernels->pixels < 8 ? 0.8 : 0.62));
    const double to_finish = l->lanes_per_output == 1 ? 1.5 * (double)vectors + (double)(wide + narrow)
                                                      : 2.6 * (double)(wide + narrow);
    const size_t covering = p->segments * divide_up(l->segment_steps * words_in_step(l), l->kernels->lanes);
    return products + to_finish * (double)l->runs +
           (crosses ? 0.7 * (double)covering + 2 * (double)l->runs : 0);
}

/* Keeps the layout, unless the kernels have a faster one. */
static void improve_layout(const halfk_conv *conv, const struct direct_kernels *kernels, size_t runs,
                           struct direct_layout *best) {
    const size_t values = conv->direct.segment_values;
    for (size_t lanes = 1; lanes <= 2; lanes++) {
        struct direct_layout layout = {kernels, lanes, .runs = runs};
        layout.segment_steps = divide_up(values, values_in_step(&layout));
        if (!kernels->scale_band && !kernels->has_masks && values % lanes != 0) return;
        layout.cycles = cycles_of(conv, &layout);
        if (!best->kernels || layout.cycles < best->cycles) *best = layout;
    }
}

static const struct direct_kernels *float_kernels(struct target target) {
    return select_kernel(target, halfk_direct_float_choices);
}

static bool plan_floats(halfk_conv *conv, const struct direct_kernels *kernels) {
    if (!kernels || !has_compact_window(conv)) return false;
    const size_t values = conv->channels * (conv->window.dilation_w > 1 ? 1 : conv->window.width);
    ASSUME(values > 0);
    conv->direct =
        (struct direct_plan){.segments = conv->inputs * conv_taps(conv) / values, .segment_values = values};
    improve_layout(conv, kernels, 1, &conv->direct.floats);
    return true;
}

/* The guard takes a window's chunks for the window, so they must lie within the promised reach. */
static bool plan_chunks(halfk_conv *conv) {
    const halfk_window *w = &conv->window;
    struct direct_plan *p = &conv->direct;
    const size_t chunk = larger(greatest_common_divisor(32, conv->channels), CHUNK);
    /* A window may start within a chunk, and so may a dilated tap within the window. */
    const size_t most_skew =
        2 * chunk - greatest_common_divisor(chunk, (w->width > 1 ? w->stride_w : 1) * conv->channels) -
        (w->dilation_w > 1 ? greatest_common_divisor(chunk, w->dilation_w * conv->channels) : chunk);
    p->chunk = chunk;
    p->segment_chunks = divide_up(most_skew + p->segment_values, chunk);
    return p->segment_chunks * chunk - p->segment_values <=
           PROMISED_REACH / (w->width > 1 ? 1 : w->stride_w) * conv->channels;
}

static bool plan_integers(halfk_conv *conv) {
    const struct direct_kernels *plain = select_kernel(conv->target, halfk_direct_int16_choices),
                                *crossed = select_kernel(conv->target, halfk_crossed_direct_int16_choices);
    if (!plain) return false;
    /* Both kinds of band share the tables of a register tile. */
    const struct direct_kernels *floats = float_kernels(conv->target);
    if (floats->lanes != plain->lanes) floats = float_kernels(with_narrow_vectors(conv->target));
    if (!plan_floats(conv, floats) || !plan_chunks(conv)) return false;
    const size_t terms = conv->inputs * conv_taps(conv),
                 runs = terms <= MOST_RUN ? 1 : conv->frames.taps * conv->window.height;
    if (runs > MOST_DIRECT_RUNS || terms / runs > MOST_RUN) return false;
    if (!is_forced(conv->target, crossed)) improve_layout(conv, plain, runs, &conv->direct.integers);
    if (crossed && !is_forced(conv->target, plain) &&
        (crossed->pays(conv->target.tuning) || is_forced(conv->target, crossed)))
        improve_layout(conv, crossed, runs, &conv->direct.integers);
    return true;
}

static bool is_rival_forced(const halfk_conv *conv) {
    static const struct kernel_choice *const rivals[] = {halfk_gemm_choices, halfk_few_outputs_choices,
                                                         halfk_small_groups_choices, halfk_winograd_choices,
                                                         halfk_position_scaling_choices};
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        if (is_forced_in(conv, rivals[i])) return true;
    return false;
}

/* Implicit GEMM has half the bytes of weights, or a third, and skips more of the padding, which tells on the
 * small images that wide layers have. It also scales a pixel of many channels more cheaply. */
static bool beats_panels(const halfk_conv *conv) {
    const size_t terms = conv->inputs * conv_taps(conv), outputs = conv->outputs;
    const bool in_integers = conv->direct.integers.kernels;
    /* A matrix unit, or fp16's FMA, wins on all but the least. */
    if (method_for_filter(conv, 0)->traits & (MATRIX_UNIT | ROUNDS_A))
        return conv->channels <= 48 && terms * outputs <= (conv_taps(conv) > 1 ? 144 * 24 : 16 * 48);
    /* One panel does not pay for scaling a pixel that only one tap reads. */
    if (conv_taps(conv) == 1 && in_integers && outputs <= PANEL && conv->groups == 1) return false;
    if (conv_taps(conv) == 1)
        return conv->inputs <= 32 ||
               (!in_integers && conv->inputs <= (outputs <= PANEL ? 1024 : 128) && outputs <= 24);
    if (in_integers) return conv->channels <= 64 && terms * outputs <= 128 * 1024;
    if (conv->channels <= 32 && (terms <= 100 || terms * outputs <= 64 * 1024)) return true;
    return outputs <= 56 && conv->channels <= 512 && terms * outputs <= 64 * 1024;
}

/* In the band, for each output. */
static double band_pixels(const halfk_conv *conv) {
    const halfk_window *w = &conv->window;
    return (double)(smaller(w->stride_h, w->height) * smaller(w->stride_w, w->width) * conv->frames.taps);
}

/* Beyond what filling the band with floats would take. The guard sums a window from every chunk. */
static double cycles_to_scale(const halfk_conv *conv) {
    const struct direct_plan *p = &conv->direct;
    const double values = band_pixels(conv) * (double)conv->channels,
                 starts = (double)(smaller(conv->window.stride_w, conv->window.width) * conv->channels) /
                          (double)p->chunk,
                 to_sum_windows = starts * (double)(2 * p->segments + 2) / PANEL;
    return has_short_window(conv) ? 0.16 * values + to_sum_windows : 0.24 * values + 2 * to_sum_windows;
}

static bool pays(const halfk_conv *conv) {
    const double cycles =
        usual_layout(&conv->direct)->cycles + (conv->direct.integers.kernels ? cycles_to_scale(conv) : 0);
    const struct direct_kernels *kernels = conv->direct.floats.kernels;
    const double to_gather = kernels->has_masks || conv->channels % kernels->lanes == 0 ? 2 : 8;
    if (cycles + to_gather * band_pixels(conv) + (conv->direct.integers.kernels ? 6 : 3) >
        halfk_cycles_of_small_groups(*conv))
        return false;
    return cycles < halfk_cycles_of_few_outputs(conv) + 2 * band_pixels(conv) && beats_panels(conv);
}

/* Whether the GEMM's own methods would multiply it in integers. */
static bool suits_integer_gemm(const halfk_conv *conv) {
    return conv->outputs > PANEL / 2 &&
           conv->inputs > (conv_taps(conv) == 1 && conv->outputs <= PANEL ? 127 : 32) &&
           method_for_filter(conv, 0)->traits & INTEGERS;
}

/* A single panel leaves the multipliers waiting. */
static double cycles_of_integer_gemm(const halfk_conv *conv) {
    const size_t columns = larger(round_up(conv->outputs, PANEL), 3 * PANEL / 2);
    return (double)(conv->inputs * conv_taps(conv) * columns) /
               (double)method_for_filter(conv, 0)->products_in_cycle +
           0.3 * band_pixels(conv) * (double)conv->channels;
}

bool halfk_plan_direct_in_floats(halfk_conv *conv) {
    if (is_forced_in(conv, halfk_direct_float_choices)) return plan_floats(conv, float_kernels(conv->target));
    if (is_rival_forced(conv) || suits_integer_gemm(conv) || halfk_plan_winograd(conv)) return false;
    return plan_floats(conv, float_kernels(conv->target)) && pays(conv);
}

bool halfk_plan_direct_in_integers(halfk_conv *conv) {
    if (conv->precision != HALFK_NORMWISE || conv->evenness == PEAKED) return false;
    if (is_forced_in(conv, halfk_direct_int16_choices) ||
        is_forced_in(conv, halfk_crossed_direct_int16_choices))
        return plan_integers(conv);
    if (is_rival_forced(conv) || is_forced_in(conv, halfk_direct_float_choices)) return false;
    const struct gemm_shape large = {256, 256, 256, HALFK_NORMWISE, B_PRIVATE, MATRIX_UNIT};
    if (!(chosen_method(conv->target, &large)->traits & INTEGERS)) return false;
    if (!plan_integers(conv)) return false;
    const struct direct_plan *p = &conv->direct;
    const double otherwise = suits_integer_gemm(conv) ? cycles_of_integer_gemm(conv) : p->floats.cycles;
    const double cycles = p->integers.cycles + cycles_to_scale(conv);
    return cycles < otherwise && cycles < halfk_cycles_of_winograd(*conv) && pays(conv);
}
