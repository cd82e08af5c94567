/* Cuts an implicit GEMM into tiles, and lays out its scratch. */
#ifndef HALFK_CONV_IMPLICIT_SCHEDULE_H
#define HALFK_CONV_IMPLICIT_SCHEDULE_H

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
    bool skips_frames; /* and so a box has one image */
    bool shares_bands; /* the tasks pack them together, in a job of its own */
    size_t tasks, column_parts, sums_stride, slot_bytes, spill;
    size_t band_bytes, scratch_bytes;                                    /* the first includes the spill */
    size_t row_offsets, segment_offsets, staging, workspace, sums, band; /* in the scratch */
};

INLINE size_t slice_count(const struct implicit_plan *p) {
    return p->depth / p->part_depth * divide_up(p->part_depth, p->slice_depth);
}

void halfk_schedule_implicit_gemm(const struct conv_call *call, const halfk_threadpool *threads,
                                  struct implicit_schedule *schedule);

#endif
