/* The rows of A in an implicit GEMM: a band whose slots are packed pixels. */
#ifndef HALFK_CONV_IMPLICIT_ROWS_H
#define HALFK_CONV_IMPLICIT_ROWS_H

#include "band.h"

enum {
    MOST_FOLDED_DEPTH = 256,
    STAGED_ROWS = 64,
    STAGING_BYTES = STAGED_ROWS * MOST_FOLDED_DEPTH * sizeof(halfk_f16)
};

struct row_source {
    const struct conv_call *call;
    size_t first_channel, depth;
    size_t slot_bytes;
    halfk_f16 *staging; /* of STAGING_BYTES, where taps are folded */
};

void halfk_pack_band(const struct row_source *source, const struct band *band, char *slots);

#endif
