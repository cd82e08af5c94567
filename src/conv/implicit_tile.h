/* Computes one tile of an implicit GEMM. To bound the band, it takes its sums in passes, each with a slice of
 * the channels and a box of the taps. */
#ifndef HALFK_CONV_IMPLICIT_TILE_H
#define HALFK_CONV_IMPLICIT_TILE_H

#include "implicit_filter.h"
#include "implicit_rows.h"

/* Which of the taps that lie in the padding are left out. It follows from the shapes alone, so that the bits
 * do not depend on the threads. */
enum skipping { SKIP_NOTHING, SKIP_LINES, SKIP_LINES_AND_COLUMNS };

/* The first of these columns of outputs that can be computed together, and their columns of taps. */
INLINE struct stretch next_stretch(const struct conv_call *call, enum skipping skipping,
                                   struct range columns) {
    if (skipping == SKIP_LINES_AND_COLUMNS) return halfk_first_stretch(&call->geometry.across, columns);
    return (struct stretch){columns, {0, call->conv->implicit.tap_columns}};
}

struct implicit_schedule {
    struct conv_call call;
    struct cut pixels, taps;
    enum skipping skipping;
    size_t column_parts, sums_stride, slot_bytes, spill;
    size_t row_offsets, segment_offsets, staging, workspace, sums, band; /* in the scratch */
};

/* A box of output pixels, by some columns of one group. */
struct implicit_tile {
    struct box outputs;
    size_t group;
    struct range columns;
};

void halfk_run_implicit_tile(const struct implicit_schedule *s, struct implicit_tile tile, char *scratch);

#endif
