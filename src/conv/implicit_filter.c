#include "implicit_filter.h"

#include "gemm/operands.h"
#include "platform/memory.h"

#include <string.h>

static halfk_status pack_panels(const char *call, halfk_conv *conv, const float *filter) {
    const struct implicit_plan *p = &conv->implicit;
    conv->weights =
        halfk_conv_allocate(call, conv->groups * divide_up(conv->outputs, PANEL), p->panel_stride);
    if (!conv->weights) return HALFK_OUT_OF_MEMORY;
    const struct b_source b = {.matrix = {filter, conv->groups * conv->outputs, HALFK_F32, HALFK_ROW_MAJOR}};
    for (size_t group = 0; group < conv->groups; group++) {
        char *piece = column_weights(conv, group, 0);
        for (size_t first = 0, depth; first < p->depth; first += depth) {
            depth = depth_of_slice(p, first);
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
halfk_status halfk_pack_implicit_gemm(const char *call, halfk_conv *conv, struct filter filter) {
    size_t lines = conv->implicit.folded_lines, columns = conv->implicit.folded_columns;
    if (lines == 1 || columns == 1) return pack_panels(call, conv, filter.weights);
    size_t each = conv->inputs * conv->groups * conv->outputs;
    float *whio = halfk_conv_allocate(call, lines * columns, each * sizeof *whio);
    if (!whio) return HALFK_OUT_OF_MEMORY;
    for (size_t tap = 0; tap < lines * columns; tap++)
        memcpy(whio + (tap % columns * lines + tap / columns) * each, filter.weights + tap * each,
               each * sizeof *whio);
    halfk_status status = pack_panels(call, conv, whio);
    halfk_free_aligned(whio);
    return status;
}
