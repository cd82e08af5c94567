/* Cuts the output of depthwise convolution or pooling into regions, and shares them among the tasks. */
#ifndef HALFK_WINDOW_REGIONS_H
#define HALFK_WINDOW_REGIONS_H

#include "window/contract.h"

struct window_job {
    halfk_shape output;
    size_t column_step; /* a region starts at a multiple of it */
    bool whole_pixels;  /* a region has all the channels */
    bool takes_bands;   /* a region does best to have a multiple of four rows */
    double cycles;      /* an estimate for the whole job */
    size_t scratch_bytes;
    void (*run)(const void *context, const struct region *region, void *scratch);
    const void *context;
};

halfk_status halfk_run_regions(const char *call, const struct window_job *job,
                               const halfk_threadpool *threads);

#endif
