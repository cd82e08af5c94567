/* Packs the rows of A for an implicit GEMM. */
#ifndef HALFK_CONV_IMPLICIT_ROWS_H
#define HALFK_CONV_IMPLICIT_ROWS_H

#include "band.h"
#include "implicit_plan.h"

enum { STAGED_ROWS = 64, STAGING_BYTES = STAGED_ROWS * MOST_FOLDED_DEPTH * sizeof(float) };

/* Whether a row's taps or frames are copied together before they are packed. */
INLINE bool is_staged(const halfk_conv *conv) {
    return (conv->implicit.depth > conv->inputs && !conv->implicit.rows_overlap) || !conv_is_planar(conv);
}

/* Overlapping rows are longer than their slots, so each line needs slots for the rest of its last row. */
INLINE struct band implicit_band(const struct conv_call *call, struct box outputs, struct box taps) {
    const halfk_conv *conv = call->conv;
    struct band band = band_of(&call->geometry, outputs, taps);
    if (conv->implicit.rows_overlap) band.across.length += (conv->window.width - 1) / conv->window.stride_w;
    return band;
}

/* A slice of one group's packed rows. */
struct row_source {
    const struct conv_call *call;
    size_t group, first, depth;
    void *staging; /* of STAGING_BYTES, if is_staged */
};

/* The slots' stride is that of the band. */
void halfk_pack_band(const struct row_source *source, const struct band *band, struct packed_rows *slots);

#endif
