#include "winograd_filter.h"

#include "gemm/operands.h"
#include "platform/memory.h"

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

/* `matrix` gets a row for each input. No weight grows past its column's norm, so scaled halves still fit. */
static void transform(const halfk_conv *conv, const float *filter, size_t position, float *matrix) {
    const struct winograd_transforms *tile = conv->winograd.transforms;
    size_t ld = conv->groups * conv->outputs, columns = patch_size(tile->width);
    float shares[9];
    for (size_t tap = 0; tap < conv_taps(conv); tap++)
        shares[tap] = (float)(tap_share(tile->height, position / columns, tap / 3) *
                              tap_share(tile->width, position % columns, tap % 3));
    for (size_t input = 0; input < conv->inputs; input++) {
        float *row = memset(matrix + input * conv->outputs, 0, conv->outputs * sizeof *row);
        for (size_t tap = 0; tap < conv_taps(conv); tap++) {
            const float *weights = filter + (tap * conv->inputs + input) * ld, share = shares[tap];
            for (size_t i = 0; share != 0 && i < conv->outputs; i++) row[i] += share * weights[i];
        }
    }
}

static void pack_matrix(const halfk_conv *conv, const float *matrix, char *panels) {
    const struct winograd_plan *p = &conv->winograd;
    const struct b_source b = {.matrix = {matrix, conv->outputs, HALFK_F32, HALFK_ROW_MAJOR}};
    for (size_t segment = 0; segment < p->segments; segment++)
        halfk_pack_b_part(conv->target, p->method, b,
                          (halfk_tile){segment * p->depth, 0, p->depth, conv->outputs},
                          panels + segment * gemm_panel_bytes(p->method, p->depth), p->panel_stride);
}

halfk_status halfk_pack_winograd(const char *call, halfk_conv *conv, struct filter filter) {
    const struct winograd_plan *p = &conv->winograd;
    conv->weights = halfk_conv_allocate(call, conv->groups * p->positions * padded_outputs(conv) / PANEL,
                                        p->panel_stride);
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    float *matrix = halfk_conv_allocate(call, p->segments * p->depth, conv->outputs * sizeof(float));
    if (!matrix) return HALFK_OUT_OF_MEMORY;

    for (size_t group = 0; group < conv->groups; group++) {
        for (size_t position = 0; position < p->positions; position++) {
            transform(conv, filter.weights + group * conv->outputs, position, matrix);
            pack_matrix(conv, matrix, position_weights(conv, group, position, 0));
        }
    }
    halfk_free_aligned(matrix);
    return HALFK_OK;
}
