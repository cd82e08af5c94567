/* Chooses an implicit GEMM's method and the shape of its segments, and packs its filter. */
#include "gemm/operands.h"
#include "implicit_gemm.h"
#include "platform/memory.h"

#include <string.h>

enum {
    SHALLOW = 8, /* values of k: a segment with fewer costs FMA more in its loop than in its products */
    DEEP = 32,   /* and one that int16 scales needs this many */
    SLICE_STEP = 64
};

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

static const struct gemm_method *method_in(halfk_precision precision, const halfk_conv *conv, size_t depth) {
    return method_for_filter(conv->target, precision, conv->outputs, depth);
}

/* In fp32 a packed row is a plain array of floats, so the rows of a line's windows can overlap. */
static struct implicit_plan plan_for_fma(const halfk_conv *conv, const struct gemm_method *method) {
    const halfk_window *w = &conv->window;
    bool can_overlap = method->takes_floats && w->dilation_w == 1 && w->stride_w <= w->width;
    bool folds = conv->inputs < (can_overlap ? DEEP : SHALLOW);
    struct implicit_plan plan = folded(conv, method, folds ? FOLD_LINE : FOLD_NOTHING);
    plan.rows_overlap = can_overlap && plan.folded_columns > 1;
    return plan;
}

/* The sums are scaled after each segment, so short ones are folded. */
static struct implicit_plan plan_for_int16(const halfk_conv *conv, const struct gemm_method *method) {
    if (conv->inputs * conv->window.width < DEEP) return folded(conv, method, FOLD_WINDOW);
    return folded(conv, method, conv->inputs <= DEEP ? FOLD_LINE : FOLD_NOTHING);
}

static struct implicit_plan plan_for_amx(const halfk_conv *conv, const struct gemm_method *method) {
    struct implicit_plan plan = folded_to_fill(conv, method), whole = folded(conv, method, FOLD_WINDOW);
    return 4 * padded_depth(&whole) <= 3 * padded_depth(&plan) ? whole : plan;
}

/* For a precision whose methods take the operands as they are. */
static struct implicit_plan plan_unscaled(const halfk_conv *conv, halfk_precision precision) {
    const struct gemm_method *method = method_in(precision, conv, conv->inputs * conv_taps(conv));
    return uses_amx(method) ? plan_for_amx(conv, method) : plan_for_fma(conv, method);
}

/* Scaling each pixel, and each segment's sums, takes many outputs and deep segments to pay for. It takes more
 * of both on AMX, whose products are cheaper. */
static struct implicit_plan plan_normwise(const halfk_conv *conv) {
    const struct gemm_method *method = method_for_filter(
        conv->target, HALFK_NORMWISE, round_up(conv->outputs, PANEL), conv->inputs * conv_taps(conv));
    struct implicit_plan plan = plan_unscaled(conv, HALFK_ACCURATE);
    if (is_forced(conv->target, method) || !uses_amx(plan.method)) {
        if (method->b_form == B_HALVES) return plan_for_fma(conv, method);
        struct implicit_plan scaled = plan_for_int16(conv, method);
        bool pays =
            conv_taps(conv) == 1 || conv->inputs >= DEEP || (scaled.depth >= DEEP && conv->outputs > PANEL);
        return pays ? scaled : plan;
    }
    method = method_in(HALFK_NORMWISE, conv, plan.depth);
    if (uses_amx(method) && plan.depth >= 4 * DEEP && conv->outputs >= 4 * PANEL) plan.method = method;
    return plan;
}

/* Compares the time for a pixel. A ragged panel loses some more in its epilogue. */
static bool beats_panels(const halfk_conv *conv, const struct implicit_plan *few,
                         const struct gemm_method *by_panels) {
    if (conv->outputs % PANEL == 0 || conv->outputs > 4 * PANEL) return false;
    const double steps_to_add_lanes = 3.5, ragged_loss = by_panels->b_form == B_HALVES ? 1.15 : 1.3;
    double few_products = ((double)padded_depth(few) + steps_to_add_lanes * (double)few->method->depth_step) *
                          (double)round_up(conv->outputs, FEW_OUTPUTS_STEP);
    double panel_products = (double)(conv->inputs * conv_taps(conv)) * (double)round_up(conv->outputs, PANEL);
    return few_products * (double)by_panels->products_in_cycle <
           ragged_loss * panel_products * (double)few->method->products_in_cycle;
}

static void slice_channels(struct implicit_plan *p, const struct tuning *tuning) {
    size_t taps = segment_count(p);
    size_t longest =
        taps > 1 ? MOST_FOLDED_DEPTH : larger(gemm_best_depth(p->method, tuning), MOST_FOLDED_DEPTH);
    size_t even_depth = divide_up(p->depth, divide_up(p->depth, longest));
    p->slice_depth = smaller(round_up(even_depth, SLICE_STEP), p->depth);
    size_t whole = divide_up(p->depth, p->slice_depth) - 1;
    size_t whole_bytes = saturating_product(whole, gemm_panel_bytes(p->method, p->slice_depth));
    size_t tap_bytes = whole_bytes + gemm_panel_bytes(p->method, p->depth - whole * p->slice_depth);
    p->panel_stride = tap_bytes < whole_bytes ? SIZE_MAX : saturating_product(taps, tap_bytes);
}

bool halfk_plan_implicit_gemm(halfk_conv *conv) {
    const struct kernel_choice *choice = choose_kernel(conv->target, halfk_few_outputs_choices);
    struct implicit_plan few = folded_to_fill(conv, choice->kernel);
    struct implicit_plan panels =
        conv->precision == HALFK_NORMWISE ? plan_normwise(conv) : plan_unscaled(conv, conv->precision);
    conv->implicit = choice == conv->target.forced || beats_panels(conv, &few, panels.method) ? few : panels;
    slice_channels(&conv->implicit, conv->target.tuning);
    return true;
}

static halfk_status pack_panels(const char *call, halfk_conv *conv, const halfk_f16 *filter) {
    const struct implicit_plan *p = &conv->implicit;
    conv->weights =
        halfk_conv_allocate(call, conv->groups * divide_up(conv->outputs, PANEL), p->panel_stride);
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    const halfk_matrix b = {filter, conv->groups * conv->outputs, HALFK_F16, HALFK_ROW_MAJOR};
    for (size_t group = 0; group < conv->groups; group++) {
        char *piece = column_weights(conv, group, 0);
        for (size_t first = 0; first < p->depth; first += p->slice_depth) {
            size_t depth = smaller(p->slice_depth, p->depth - first);
            for (size_t tap = 0; tap < segment_count(p); tap++) {
                halfk_tile part = {tap * p->depth + first, group * conv->outputs, depth, conv->outputs};
                halfk_pack_b_part(conv->target, p->method, b, part, piece, p->panel_stride);
                piece += gemm_panel_bytes(p->method, depth);
            }
        }
    }
    return HALFK_OK;
}

/* A row that holds a whole window goes column by column, so its filter must be WHIO. */
halfk_status halfk_pack_implicit_gemm(const char *call, halfk_conv *conv, const halfk_f16 *filter) {
    size_t lines = conv->implicit.folded_lines, columns = conv->implicit.folded_columns;
    if (lines == 1 || columns == 1) return pack_panels(call, conv, filter);
    size_t each = conv->inputs * conv->groups * conv->outputs;
    halfk_f16 *whio = halfk_conv_allocate(call, lines * columns, each * sizeof *whio);
    if (!whio) return HALFK_OUT_OF_MEMORY;
    for (size_t tap = 0; tap < lines * columns; tap++)
        memcpy(whio + (tap % columns * lines + tap / columns) * each, filter + tap * each,
               each * sizeof *whio);
    halfk_status status = pack_panels(call, conv, whio);
    halfk_free_aligned(whio);
    return status;
}
