/* Cuts the output of depthwise convolution or pooling into regions, and shares them among the tasks. */
#ifndef HALFK_WINDOW_REGIONS_H
#define HALFK_WINDOW_REGIONS_H

#include "geometry.h"

/* The scratch memory of a task that copies its input or keeps partial results. */
enum { WINDOW_SCRATCH = 256 << 10 };

/* A region has all the channels, or at least this many. */
enum { REGION_CHANNELS = CACHE_LINE / sizeof(halfk_f16) };

struct region {
    size_t image;
    struct range rows, columns, channels;
};

struct window_job {
    halfk_shape output;
    size_t column_step; /* a region starts at a multiple of it */
    double cycles;      /* an estimate for the whole job */
    size_t scratch_bytes;
    void (*run)(const void *context, const struct region *region, void *scratch);
    const void *context;
};

halfk_status halfk_run_regions(const char *call, const struct window_job *job,
                               const halfk_threadpool *threads);

/* The first `most` of what is left of `whole` from `first` on. */
INLINE struct range part_from(struct range whole, size_t first, size_t most) {
    return (struct range){first, smaller(most, whole.first + whole.count - first)};
}

INLINE size_t end_of(struct range range) { return range.first + range.count; }

#endif
