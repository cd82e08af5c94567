/* Any convolution, as a matrix product with a row for each output pixel. Each slot of a band is packed once,
 * as a row of A, and each tap is a segment of k that reads the band at its own offset. */
#ifndef HALFK_CONV_IMPLICIT_GEMM_H
#define HALFK_CONV_IMPLICIT_GEMM_H

#include "band.h"
#include "segments.h"

enum {
    MOST_FOLDED_DEPTH = 256,
    STAGED_ROWS = 64,
    STAGING_BYTES = STAGED_ROWS * MOST_FOLDED_DEPTH * sizeof(halfk_f16)
};

INLINE size_t segment_count(const struct implicit_plan *p) { return p->tap_lines * p->tap_columns; }

/* The weights are [group][panel][slice][tap]. */
INLINE char *column_weights(const halfk_conv *conv, size_t group, size_t column) {
    size_t panel = group * divide_up(conv->outputs, PANEL) + column / PANEL;
    return (char *)conv->weights + panel * conv->implicit.panel_stride;
}

bool halfk_plan_implicit_gemm(halfk_conv *conv);
halfk_status halfk_pack_implicit_gemm(const char *call, halfk_conv *conv, const halfk_f16 *filter);

/* Whether a row's taps are copied together before they are packed. */
INLINE bool is_staged(const halfk_conv *conv) {
    return conv->implicit.depth > conv->inputs && !conv->implicit.rows_overlap;
}

struct row_source {
    const struct conv_call *call;
    size_t first_channel, depth;
    size_t slot_bytes;
    halfk_f16 *staging; /* of STAGING_BYTES, if is_staged */
};

void halfk_pack_band(const struct row_source *source, const struct band *band, char *slots);

/* Which of the taps that lie in the padding are left out. It follows from the shapes alone, so that the bits
 * do not depend on the threads. */
enum skipping { SKIP_NOTHING, SKIP_LINES, SKIP_LINES_AND_COLUMNS };

/* The first of these columns of outputs that can be computed together, and their columns of taps. */
INLINE struct stretch next_stretch(const struct conv_call *call, enum skipping skipping,
                                   struct range columns) {
    if (skipping == SKIP_LINES_AND_COLUMNS) return halfk_first_stretch(&call->geometry.across, columns);
    return (struct stretch){columns, {0, call->conv->implicit.tap_columns}};
}

/* A tile is a box of output pixels, by some columns of one group. */
struct implicit_schedule {
    struct conv_call call;
    struct cut pixels, taps;
    enum skipping skipping;
    size_t column_parts, sums_stride, slot_bytes;
    size_t row_offsets, segment_offsets, staging, workspace, sums, band; /* in the scratch */
};

/* Overlapping rows are longer than their slots, so each line needs slots for the rest of its last row. */
INLINE struct band implicit_band(const struct conv_call *call, struct box outputs, struct box taps) {
    const halfk_conv *conv = call->conv;
    struct band band = band_of(&call->geometry, outputs, taps);
    if (conv->implicit.rows_overlap) band.across.length += (conv->window.width - 1) / conv->window.stride_w;
    return band;
}

struct implicit_tile {
    struct box outputs;
    size_t group;
    struct range columns;
};

void halfk_run_implicit_tile(const struct implicit_schedule *s, struct implicit_tile tile, char *scratch);

#endif
