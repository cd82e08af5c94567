/* A window's travel over an image. A tap is one position of the window. */
#ifndef HALFK_WINDOW_AXES_H
#define HALFK_WINDOW_AXES_H

#include "common.h"

/* Along the image's height or width. HALFK_MAX_WINDOW_EXTENT keeps every position in range. */
struct axis {
    ptrdiff_t size, taps, stride, dilation, pad_before, pad_after;
};

/* The position of an output's first tap, which is negative in the padding. */
INLINE ptrdiff_t window_start(const struct axis *axis, size_t output) {
    return (ptrdiff_t)output * axis->stride - axis->pad_before;
}

/* The positions from the first tap of `outputs` neighbouring windows to the last, padding included. */
INLINE size_t span_of(const struct axis *axis, size_t outputs) {
    return (outputs - 1) * (size_t)axis->stride + (size_t)((axis->taps - 1) * axis->dilation) + 1;
}

/* The most outputs whose span is at most `span`, which holds one at least. */
INLINE size_t outputs_within(const struct axis *axis, size_t span) {
    return (span - span_of(axis, 1)) / (size_t)axis->stride + 1;
}

/* Of the positions under these outputs, those that are not padding. */
INLINE struct range positions_under(const struct axis *axis, struct range outputs) {
    ptrdiff_t start = window_start(axis, outputs.first),
              end = start + (ptrdiff_t)span_of(axis, outputs.count);
    if (start < 0) start = 0;
    if (end > axis->size) end = axis->size;
    return start < end ? (struct range){(size_t)start, (size_t)(end - start)} : (struct range){0, 0};
}

/* Of the `count` positions that lie `step` apart from `start` on, the numbers of those that are not padding.
 */
INLINE struct range unpadded(const struct axis *axis, ptrdiff_t start, size_t count, size_t step) {
    size_t first = start < 0 ? (size_t)-start : 0,
           end = start < axis->size ? (size_t)(axis->size - start) : 0;
    if (step > 1) {
        first = divide_up(first, step);
        end = end > (uint64_t)(count - 1) * step ? count : divide_up(end, step);
    }
    end = smaller(end, count);
    return first < end ? (struct range){first, end - first} : (struct range){0, 0};
}

INLINE size_t greatest_common_divisor(size_t a, size_t b) {
    while (b > 0) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* With a dilation of d, a window reads every d-th input, and so does every `period`-th window after it. Those
 * windows are a convolution without dilation, of an image d times smaller. */
INLINE size_t period_of(const struct axis *axis) {
    size_t dilation = (size_t)axis->dilation;
    return dilation == 1 || axis->stride == 1
               ? dilation
               : dilation / greatest_common_divisor((size_t)axis->stride, dilation);
}

INLINE size_t undilated_stride(const struct axis *axis) {
    size_t stride = (size_t)axis->stride;
    return axis->dilation == 1 || stride == 1
               ? stride
               : stride / greatest_common_divisor(stride, (size_t)axis->dilation);
}

INLINE size_t undilated_outputs(const struct axis *axis, size_t outputs) {
    return axis->dilation == 1 ? outputs : divide_up(outputs, period_of(axis));
}

struct geometry {
    halfk_shape input, output; /* the output has the input's channels */
    struct axis down, across;
};

/* Part of one image's output. It has all the channels, or at least REGION_CHANNELS. */
struct region {
    size_t image;
    struct range rows, columns, channels;
};

enum { REGION_CHANNELS = CACHE_LINE / sizeof(halfk_f16) };

INLINE size_t end_of(struct range range) { return range.first + range.count; }

/* The first `most` of what is left of `whole` from `first` on. */
INLINE struct range part_from(struct range whole, size_t first, size_t most) {
    return (struct range){first, smaller(most, end_of(whole) - first)};
}

/* The same, but the last two parts are about equal. */
INLINE struct range even_part_from(struct range whole, size_t first, size_t most) {
    const size_t left = end_of(whole) - first;
    return (struct range){first, left <= most ? left : left < 2 * most ? (left + 1) / 2 : most};
}

/* The outputs `first`, `first + period` and so on, as a count from 0. */
INLINE struct range every(size_t period, size_t first, struct range outputs) {
    return (struct range){0, period == 1 ? outputs.count : divide_up(end_of(outputs) - first, period)};
}

#endif
