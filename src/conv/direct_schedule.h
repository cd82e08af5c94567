/* Cuts a direct convolution into tiles, and lays out its scratch. A tile is a box of one image's outputs, in
 * one group, or a part of its pixels. */
#ifndef HALFK_CONV_DIRECT_SCHEDULE_H
#define HALFK_CONV_DIRECT_SCHEDULE_H

#include "direct_band.h"
#include "direct_filter.h"

enum { BLOCK_COLUMNS = 4 * PANEL }; /* whose sums are finished together */

/* Offsets in the scratch. */
struct window_tables {
    size_t starts, steps;
};

struct direct_schedule {
    struct direct_bands bands;
    struct direct_weights weights;
    size_t clamped; /* the first columns, which the kernels finish by themselves */
    finish_kernel *finish;
    struct epilogue unbiased; /* for the others */
    bool tries_integers;
    size_t tiles, tasks, scratch_bytes, block_pixels;
    size_t pixel_parts; /* of a box, each of which fills the whole band */
    size_t segment_vectors, sums_stride;
    /* In the scratch. */
    struct window_tables floats, integers;
    size_t places, vectors, segment_starts, band, chunks, sums;
};

struct direct_schedule halfk_schedule_direct(const struct conv_call *call, const halfk_threadpool *threads);

#endif
