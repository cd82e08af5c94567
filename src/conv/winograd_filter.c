/* Chooses Winograd's tile for a convolution, and transforms and packs its filter. */
#include "gemm/operands.h"
#include "platform/memory.h"
#include "vector/contract.h"
#include "winograd.h"

#include <string.h>

enum {
    MOST_GROWTH = 4,    /* of the weights, over the fp16 filter */
    MOST_INPUTS = 4096, /* a few tiles of them must fit the scratch */
    /* An output may feel the input this far from its window, and no farther, in normwise precision. */
    PROMISED_REACH = 4
};

static bool has_winograds_window(const halfk_conv *conv) {
    const halfk_window *w = &conv->window;
    return w->width == 3 && (w->height == 3 || w->height == 1) && w->stride_h == 1 && w->stride_w == 1 &&
           w->dilation_w <= PROMISED_REACH && (w->height == 1 || w->dilation_h <= PROMISED_REACH);
}

/* An axis of four outputs magnifies the weights' rounding too much for fp16, but not for int16. Layers with
 * the most channels have the smallest images, which would not pay for reading more weights. */
static bool suits_four_outputs(const halfk_conv *conv, const struct gemm_method *method) {
    if (method->b_form == B_HALVES) return false;
    if (conv->window.height == 1) return conv->window.dilation_w == 1;
    return conv->window.dilation_h == 1 && conv->window.dilation_w == 1 &&
           conv->inputs * conv->outputs <= 256 * 512;
}

/* Returns false if the weights would take too much room, as they may with a ragged last panel. */
static bool plan_tile(halfk_conv *conv, const struct gemm_method *method,
                      const struct winograd_transforms *tile) {
    size_t positions = patch_size(tile->height) * patch_size(tile->width);
    /* The fewer channels share a scale in int16, the less they err. */
    size_t longest = tile->height == 4 && method->b_form == B_INT16 ? 128 : 256;
    size_t segments = divide_up(conv->inputs, longest), depth = divide_up(conv->inputs, segments);
    size_t panel_stride = segments * gemm_panel_bytes(method, depth);
    conv->winograd = (struct winograd_plan){method, tile, positions, segments, depth, panel_stride};
    uint64_t packed_bytes = (uint64_t)positions * panel_stride * divide_up(conv->outputs, PANEL);
    return packed_bytes / MOST_GROWTH <= conv_taps(conv) * conv->inputs * conv->outputs * sizeof(halfk_f16);
}

/* The transforms cost in proportion to the sum of the channels, and the products that they save to their
 * product. One axis saves less than two, and the direct sum is harder to beat on AMX. */
static bool transforms_pay(const halfk_conv *conv) {
    if (conv->target.features & FEATURE_AMX_FP16) return false;
    size_t least_ratio = conv->window.height == 1 ? 32 : 12;
    if (conv->target.features & FEATURE_AMX) least_ratio *= 2;
    return conv->inputs * conv->outputs / (conv->inputs + conv->outputs) >= least_ratio;
}

/* It must take floats, which FMLAL and AMX's floating-point methods do not. AMX's int8 pads each position's
 * channels, and loses to VNNI where that adds an eighth. */
static const struct gemm_method *method_for_positions(const halfk_conv *conv) {
    struct target target = conv->target;
    target.features &= ~(feature_set)FEATURE_FMLAL;
    const struct gemm_method *method = method_for_filter(target, HALFK_NORMWISE, conv->outputs, conv->inputs);
    bool is_padded = uses_amx(method) && 8 * round_up(conv->inputs, 64) > 9 * conv->inputs;
    if (method->takes_floats && !is_padded) return method;
    target.features &= ~(feature_set)FEATURE_AMX;
    return method_for_filter(target, HALFK_NORMWISE, conv->outputs, conv->inputs);
}

bool halfk_plan_winograd(halfk_conv *conv) {
    const struct kernel_choice *choice = choose_kernel(conv->target, halfk_winograd_choices);
    if (conv->precision != HALFK_NORMWISE || !choice || !has_winograds_window(conv)) return false;
    if (conv->inputs < LEAST_WINOGRAD_CHANNELS || conv->inputs > MOST_INPUTS) return false;
    if (!transforms_pay(conv) && choice != conv->target.forced) return false;
    const struct winograd_kernels *kernels = choice->kernel;
    const struct gemm_method *method = method_for_positions(conv);
    if (!method->takes_floats) return false;

    bool is_line = conv->window.height == 1;
    if (suits_four_outputs(conv, method) &&
        plan_tile(conv, method, &kernels->tiles[is_line ? TILE_1X4 : TILE_4X3]))
        return true;
    return plan_tile(conv, method, &kernels->tiles[is_line ? TILE_1X2 : TILE_2X2]);
}

/* A tap's share of a position along one axis: the filter as a polynomial, at that position's point, over the
 * product of that point's distances to the others. */
static double tap_share(size_t outputs, size_t position, size_t tap) {
    if (outputs == 1) return 1;
    if (position == outputs + 1) return tap == 2; /* at infinity */
    const double inner = outputs == 2 ? 1 : inner_point(outputs), outer = outer_point(outputs);
    const double from_zero[] = {0, inner, -inner, outer, -outer}, *points = from_zero + (outputs == 3);
    double share = 1;
    for (size_t i = 0; i < tap; i++) share *= points[position];
    for (size_t i = 0; i <= outputs; i++)
        if (i != position) share /= points[position] - points[i];
    return share;
}

/* Powers of two that bring each output's largest weight near 2^12, so that its transforms neither overflow
 * fp16 nor vanish in it. */
static void find_factors(const halfk_conv *conv, const halfk_f16 *filter, float *factors) {
    size_t ld = conv->groups * conv->outputs;
    for (size_t row = 0; row < conv_taps(conv) * conv->inputs; row++) {
        for (size_t i = 0; i < conv->outputs; i++) {
            float factor = (float)(1u << (filter[row * ld + i] >> 10 & 31)) * 0x1p-27f;
            factors[i] = factor > factors[i] ? factor : factors[i];
        }
    }
}

/* `matrix` gets a row for each input, and `widened` is room for one more. */
static void transform(const halfk_conv *conv, const halfk_f16 *filter, const float *factors, size_t position,
                      float *matrix, float *widened) {
    const struct winograd_transforms *tile = conv->winograd.transforms;
    const struct vector_kernels *vectors = select_vectors(conv->target);
    size_t ld = conv->groups * conv->outputs, columns = patch_size(tile->width);
    float shares[9];
    for (size_t tap = 0; tap < conv_taps(conv); tap++)
        shares[tap] = (float)(tap_share(tile->height, position / columns, tap / 3) *
                              tap_share(tile->width, position % columns, tap % 3));
    for (size_t input = 0; input < conv->inputs; input++) {
        float *row = memset(matrix + input * padded_outputs(conv), 0, conv->outputs * sizeof *row);
        for (size_t tap = 0; tap < conv_taps(conv); tap++) {
            if (shares[tap] == 0) continue;
            vectors->widen(filter + (tap * conv->inputs + input) * ld, widened, conv->outputs);
            for (size_t i = 0; i < conv->outputs; i++) row[i] += shares[tap] * widened[i];
        }
        for (size_t i = 0; i < conv->outputs; i++) row[i] /= factors[i];
    }
}

static void pack_matrix(const halfk_conv *conv, const float *matrix, char *panels) {
    const struct winograd_plan *p = &conv->winograd;
    size_t ld = padded_outputs(conv);
    for (size_t segment = 0; segment < p->segments; segment++) {
        const float *rows = matrix + segment * p->depth * ld;
        char *pieces = panels + segment * gemm_panel_bytes(p->method, p->depth);
        if (p->method->pack_b) {
            struct b_block unrounded = {(const char *)rows, ld * sizeof *rows, PANEL * sizeof *rows};
            p->method->pack_b(unrounded, HALFK_F32, p->depth, ld / PANEL, pieces, p->panel_stride);
        } else {
            halfk_pack_b_part(conv->target, p->method, (halfk_matrix){rows, ld, HALFK_F32, HALFK_ROW_MAJOR},
                              (halfk_tile){0, 0, p->depth, ld}, pieces, p->panel_stride);
        }
    }
}

halfk_status halfk_pack_winograd(const char *call, halfk_conv *conv, const halfk_f16 *filter) {
    const struct winograd_plan *p = &conv->winograd;
    size_t ld = padded_outputs(conv), rows = p->segments * p->depth;
    conv->tables = halfk_conv_allocate(call, conv->groups, ld * sizeof(float));
    if (!conv->tables) return HALFK_OUT_OF_MEMORY;
    conv->weights = halfk_conv_allocate(call, conv->groups * p->positions * ld / PANEL, p->panel_stride);
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    float *matrix = halfk_conv_allocate(call, rows + 1, ld * sizeof(float));
    if (!matrix) return HALFK_OUT_OF_MEMORY;

    for (size_t group = 0; group < conv->groups; group++, filter += conv->outputs) {
        find_factors(conv, filter, output_factors(conv, group));
        for (size_t position = 0; position < p->positions; position++) {
            transform(conv, filter, output_factors(conv, group), position, matrix, matrix + rows * ld);
            pack_matrix(conv, matrix, position_weights(conv, group, position, 0));
        }
    }
    halfk_free_aligned(matrix);
    return HALFK_OK;
}
