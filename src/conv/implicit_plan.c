#include "implicit_plan.h"

/* Values of k in a segment. With fewer, FMA spends more on its loop than on its products, and the scaled
 * methods more on scaling their sums than they save. */
enum { LEAST_FOR_FMA = 8, LEAST_FOR_INT16 = 32, LEAST_FOR_DIGITS = 128 };

enum {
    MOST_OVERLAPPING = 32, /* channels: rows of more, with no gap between them, would share cache sets */
    MANY_OUTPUTS = 4 * PANEL,
    SLICE_STEP = 64
};

/* ---- Folding: several taps in one packed row ---- */

enum folding { FOLD_NOTHING, FOLD_LINE, FOLD_WINDOW };

/* Folds as much of what is asked as fits a row. */
static struct implicit_plan folded(const halfk_conv *conv, const struct gemm_method *method,
                                   enum folding folding) {
    const halfk_window *w = &conv->window;
    size_t columns = folding >= FOLD_LINE && conv->inputs * w->width <= MOST_FOLDED_DEPTH ? w->width : 1;
    size_t lines =
        folding == FOLD_WINDOW && conv->inputs * conv_taps(conv) <= MOST_FOLDED_DEPTH ? w->height : 1;
    return (struct implicit_plan){.method = method,
                                  .folded_lines = lines,
                                  .folded_columns = columns,
                                  .tap_lines = w->height / lines,
                                  .tap_columns = w->width / columns,
                                  .depth = conv->inputs * lines * columns};
}

/* The values of k that are multiplied, where each segment is padded to whole steps. */
static size_t padded_depth(const struct implicit_plan *p) {
    return segment_count(p) * round_up(p->depth, p->method->depth_step);
}

/* Folding packs each pixel several times, so it must save a good part of the padded depth. */
static struct implicit_plan folded_to_fill(const halfk_conv *conv, const struct gemm_method *method) {
    struct implicit_plan apart = folded(conv, method, FOLD_NOTHING),
                         by_line = folded(conv, method, FOLD_LINE);
    return padded_depth(&by_line) < padded_depth(&apart) - padded_depth(&apart) / 10 ? by_line : apart;
}

/* In fp32 a packed row is a plain array of floats, so the rows of a line's windows can overlap. */
static struct implicit_plan plan_for_fma(const halfk_conv *conv, const struct gemm_method *method) {
    const halfk_window *w = &conv->window;
    bool can_overlap =
        !(method->traits & ROUNDS_A) && w->dilation_w == 1 && w->stride_w <= w->width && conv_is_planar(conv);
    bool folds = can_overlap ? conv->inputs <= MOST_OVERLAPPING : conv->inputs < LEAST_FOR_FMA;
    struct implicit_plan plan = folded(conv, method, folds ? FOLD_LINE : FOLD_NOTHING);
    plan.rows_overlap = can_overlap && folds && plan.folded_columns == w->width;
    return plan;
}

/* The sums are scaled after each segment, so short ones are folded. */
static struct implicit_plan plan_for_int16(const halfk_conv *conv, const struct gemm_method *method) {
    if (conv->inputs * conv->window.width < LEAST_FOR_INT16) return folded(conv, method, FOLD_WINDOW);
    return folded(conv, method, conv->inputs <= LEAST_FOR_INT16 ? FOLD_LINE : FOLD_NOTHING);
}

static struct implicit_plan plan_for_matrix_unit(const halfk_conv *conv, const struct gemm_method *method) {
    struct implicit_plan plan = folded_to_fill(conv, method), whole = folded(conv, method, FOLD_WINDOW);
    return 4 * padded_depth(&whole) <= 3 * padded_depth(&plan) ? whole : plan;
}

static struct implicit_plan plan_for(const halfk_conv *conv, const struct gemm_method *method) {
    if (method->traits & MATRIX_UNIT) return plan_for_matrix_unit(conv, method);
    return method->traits & INTEGERS ? plan_for_int16(conv, method) : plan_for_fma(conv, method);
}

/* ---- The method ---- */

/* Scaling a pixel takes more than one panel's products to pay for, and folding scales it several times. */
static bool int16_pays(const halfk_conv *conv, const struct implicit_plan *plan) {
    if (conv_taps(conv) == 1) return conv->outputs > PANEL || conv->inputs >= 4 * LEAST_FOR_INT16;
    if (conv->inputs >= LEAST_FOR_INT16) return true;
    return plan->depth >= LEAST_FOR_INT16 && conv->outputs > PANEL;
}

/* AMX's digits take the place of its split where the segments are deep and the outputs many. */
static struct implicit_plan with_digits_if_they_pay(const halfk_conv *conv, struct implicit_plan split) {
    if (!(split.method->traits & MATRIX_UNIT) || split.depth < LEAST_FOR_DIGITS ||
        conv->outputs < MANY_OUTPUTS)
        return split;
    const struct gemm_method *method = method_for_depth(conv, split.depth, 0);
    if (method->traits & MATRIX_UNIT) split.method = method;
    return split;
}

/* A shallow, wide product is mostly epilogue, which VNNI does from its registers and AMX through memory. */
static struct implicit_plan plan_normwise(const halfk_conv *conv) {
    bool is_mostly_epilogue = conv_taps(conv) == 1 && conv->inputs < LEAST_FOR_DIGITS &&
                              conv->outputs >= MANY_OUTPUTS && !needs_matrix_unit(conv);
    const struct gemm_method *method = method_for_filter(conv, is_mostly_epilogue ? MATRIX_UNIT : 0);
    struct implicit_plan plan = plan_for(conv, method);
    if (is_forced(conv->target, method) || !(method->traits & INTEGERS)) return plan;
    struct implicit_plan in_floats = plan_for(conv, method_for_filter(conv, INTEGERS));
    if (method->traits & MATRIX_UNIT) return with_digits_if_they_pay(conv, in_floats);
    return int16_pays(conv, &plan) ? plan : in_floats;
}

/* For one pixel of one group. */
static double cycles_of_few_outputs(const halfk_conv *conv, const struct implicit_plan *few) {
    const double steps_to_add_lanes = 3.5;
    const double depth = (double)padded_depth(few) + steps_to_add_lanes * (double)few->method->depth_step;
    return depth * (double)round_up(conv->outputs, FEW_OUTPUTS_STEP) / (double)few->method->products_in_cycle;
}

double halfk_cycles_of_few_outputs(const halfk_conv *conv) {
    const struct implicit_plan few =
        folded_to_fill(conv, choose_kernel(conv->target, halfk_few_outputs_choices)->kernel);
    const double to_stage = few.folded_columns > 1 ? 4 + (double)few.depth / 10 : 0;
    return cycles_of_few_outputs(conv, &few) + to_stage * (double)conv->window.stride_h;
}

/* Compares the time for a pixel. A product in a ragged panel is slower than the peaks explain. */
static bool beats_panels(const halfk_conv *conv, const struct implicit_plan *few,
                         const struct gemm_method *by_panels) {
    if (conv->outputs % PANEL == 0 || conv->outputs > MANY_OUTPUTS) return false;
    double panel_products = (double)(conv->inputs * conv_taps(conv)) * (double)round_up(conv->outputs, PANEL);
    return cycles_of_few_outputs(conv, few) < (by_panels->b_form == B_HALVES ? 1.1 : 1.3) * panel_products /
                                                  (double)by_panels->products_in_cycle;
}

/* ---- Slices: a deep row is packed and multiplied a part at a time ---- */

/* A frame that fills a segment is packed from where it lies, and can be skipped. */
static bool keeps_frames_apart(const struct implicit_plan *p, const halfk_conv *conv) {
    return p->depth == conv->inputs &&
           conv->channels >= (p->method->b_form == B_HALVES ? 32 : LEAST_FOR_DIGITS);
}

static void slice_channels(struct implicit_plan *p, const halfk_conv *conv) {
    size_t taps = segment_count(p);
    size_t longest = taps > 1 || !conv_is_planar(conv)
                         ? MOST_FOLDED_DEPTH
                         : larger(gemm_best_depth(p->method, conv->target.tuning), MOST_FOLDED_DEPTH);
    p->part_depth = keeps_frames_apart(p, conv) ? conv->channels : p->depth;
    size_t even_depth = divide_up(p->part_depth, divide_up(p->part_depth, longest));
    p->slice_depth = smaller(round_up(even_depth, SLICE_STEP), p->part_depth);
    size_t whole = divide_up(p->part_depth, p->slice_depth) - 1;
    size_t whole_bytes = saturating_product(whole, gemm_panel_bytes(p->method, p->slice_depth));
    size_t part_bytes = whole_bytes + gemm_panel_bytes(p->method, p->part_depth - whole * p->slice_depth);
    p->panel_stride = part_bytes < whole_bytes
                          ? SIZE_MAX
                          : saturating_product(taps * (p->depth / p->part_depth), part_bytes);
}

bool halfk_plan_implicit_gemm(halfk_conv *conv) {
    const struct gemm_method *few_outputs = choose_kernel(conv->target, halfk_few_outputs_choices)->kernel;
    struct implicit_plan few = folded_to_fill(conv, few_outputs);
    struct implicit_plan panels =
        conv->precision == HALFK_NORMWISE ? plan_normwise(conv) : plan_for(conv, method_for_filter(conv, 0));
    conv->implicit =
        is_forced(conv->target, few_outputs) || beats_panels(conv, &few, panels.method) ? few : panels;
    slice_channels(&conv->implicit, conv);
    return true;
}
