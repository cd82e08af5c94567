/* Transforms and packs the filter of Winograd's convolution. */
#include "gemm/operands.h"
#include "platform/memory.h"
#include "vector/contract.h"
#include "winograd.h"

#include <string.h>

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
