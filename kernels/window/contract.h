/* The contracts of the depthwise and pooling kernels. */
#ifndef HALFK_WINDOW_KERNELS_H
#define HALFK_WINDOW_KERNELS_H

#include "epilogue/contract.h"

/* A window's travel along the image's height or width. HALFK_MAX_WINDOW_EXTENT keeps every position in range.
 */
struct axis {
    ptrdiff_t size, taps, stride, dilation, pad_before, pad_after;
};

/* The position of an output's first tap, which is negative in the padding. */
INLINE ptrdiff_t window_start(const struct axis *axis, size_t output) {
    return (ptrdiff_t)output * axis->stride - axis->pad_before;
}

/* The taps that a window from `start` has before `position`. */
INLINE size_t taps_before(const struct axis *axis, ptrdiff_t start, ptrdiff_t position) {
    if (position <= start) return 0;
    if (position > start + (axis->taps - 1) * axis->dilation) return (size_t)axis->taps;
    return (uint32_t)(position - start - 1) / (uint32_t)axis->dilation + 1;
}

INLINE struct range taps_inside(const struct axis *axis, ptrdiff_t start) {
    size_t first = taps_before(axis, start, 0);
    return (struct range){first, taps_before(axis, start, axis->size) - first};
}

/* What an average divides by, along this axis. */
INLINE size_t taps_counted(const struct axis *axis, ptrdiff_t start, bool count_include_pad) {
    return count_include_pad ? taps_before(axis, start, axis->size + axis->pad_after)
                             : taps_inside(axis, start).count;
}

/* What all of a call's outputs share. The output is a matrix with a row for each pixel. */
struct window_layer {
    struct axis across;
    size_t input_channels, multiplier, input_ld;
    size_t tap_row_stride; /* input elements from one row of taps to the next */
    bool count_include_pad;
    struct epilogue output; /* pooling uses only c and ldc */
};

/* A piece of one row of the output. The driver has left out the rows of taps that lie in the padding. */
struct window_row {
    const halfk_f16 *input;  /* the start of the image row under the first row of taps */
    const halfk_f16 *filter; /* that row of taps */
    size_t tap_rows, counted_rows;
    size_t first_pixel;             /* the number of the row's column 0 in the whole output */
    struct range columns, channels; /* of the output */
};

/* Outputs whose taps are listed: `taps` pointers for each, of which any may be NULL. */
struct window_table {
    const halfk_f16 *const *pointers;
    const halfk_f16 *filter;
    size_t pixels, taps;
};

typedef void window_row_kernel(const struct window_layer *layer, const struct window_row *row);
typedef void window_table_kernel(const struct window_table *table, const struct epilogue *output);
/* May change `output`: a copy would be a tenth of a short call. */
typedef void depthwise_table_kernel(const struct window_table *table, struct epilogue *output);

struct window_kernels {
    window_row_kernel *row;
    window_table_kernel *table; /* NULL for depthwise */
};

struct depthwise_table_kernels {
    depthwise_table_kernel *table;
};

extern const struct window_kernels BASE_KERNELS(depthwise), halfk_avx512fp16_depthwise,
    halfk_neon_fp16_depthwise;
extern const struct window_kernels BASE_KERNELS(max_pool), halfk_neon_fp16_max_pool, BASE_KERNELS(avg_pool);
extern const struct depthwise_table_kernels BASE_KERNELS(depthwise_table);
extern const struct kernel_choice halfk_depthwise_choices[], halfk_depthwise_table_choices[],
    halfk_max_pool_choices[], halfk_avg_pool_choices[];

/* fp16 FMA, for a multiplier of 1 and up to HALF_RUN taps. Most CPUs have none. */
extern const struct kernel_choice halfk_half_depthwise_choices[];

#endif
