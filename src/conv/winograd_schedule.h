/* Cuts a Winograd convolution into blocks of tiles and parts of the columns, and lays out its scratch. */
#ifndef HALFK_CONV_WINOGRAD_SCHEDULE_H
#define HALFK_CONV_WINOGRAD_SCHEDULE_H

#include "segments.h"

enum { FINISHED_TILES = 8 }; /* at a time, so that their pixels stay in the first cache */

struct tile_axis {
    size_t phases, tiles; /* in each phase */
};

struct winograd_schedule {
    const struct conv_call *call;
    struct tile_axis down, across;
    size_t tasks, tiles, blocks, tile_step, column_parts, strip_columns;
    bool shares_transform; /* in a job of its own; or else each task transforms all that it multiplies */
    size_t image_tiles;    /* if the products skip the frames in the padding; or else 0 */
    size_t a_stride, segment_bytes, position_bytes, spill; /* packed, a block is [position][segment][tile] */
    size_t sums_stride, position_floats, patch_stride;
    size_t segment_offsets, zeros, patch, pixels, workspace, sums; /* in a task's scratch */
    size_t task_bytes, block_bytes;
};

struct winograd_schedule halfk_schedule_winograd(const struct conv_call *call,
                                                 const halfk_threadpool *threads);

#endif
