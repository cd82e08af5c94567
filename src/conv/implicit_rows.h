/* Packs the rows of A for an implicit GEMM. */
#ifndef HALFK_CONV_IMPLICIT_ROWS_H
#define HALFK_CONV_IMPLICIT_ROWS_H

#include "band.h"
#include "implicit_plan.h"

enum { STAGED_ROWS = 64, STAGING_BYTES = STAGED_ROWS * MOST_FOLDED_DEPTH * sizeof(float) };

/* Whether a row's taps or frames are copied together before they are packed. */
INLINE bool is_staged(const halfk_conv *conv) {
    const struct implicit_plan *p = &conv->implicit;
    return p->part_depth > conv->channels && !p->rows_overlap;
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
    size_t frame_tap, channel; /* of that first value, unless is_staged */
    void *staging;             /* of STAGING_BYTES, if is_staged */
};

/* Packs some of the band's slots, or with overlapping rows all of them. The stride is that of the band. */
void halfk_pack_band(const struct row_source *source, const struct band *band, struct range part,
                     struct packed_rows *slots);

#endif
