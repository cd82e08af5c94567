/* Which taps of which outputs lie inside the image, along one axis. */
#ifndef HALFK_CONV_PADDING_H
#define HALFK_CONV_PADDING_H

#include "window/geometry.h"

/* The range without its first `count`. */
INLINE struct range after(struct range range, size_t count) {
    return (struct range){range.first + count, range.count - count};
}

INLINE struct range overlap(struct range a, struct range b) {
    size_t first = larger(a.first, b.first), end = smaller(end_of(a), end_of(b));
    return (struct range){first, larger(end, first) - first};
}

INLINE bool is_inside(const struct axis *axis, ptrdiff_t position) {
    return position >= 0 && position < axis->size;
}

INLINE ptrdiff_t tap_position(const struct axis *axis, size_t output, size_t tap) {
    return window_start(axis, output) + (ptrdiff_t)tap * axis->dilation;
}

/* At least one, and evenly spaced. */
struct positions {
    ptrdiff_t first, step;
    size_t count;
};

/* How many are less than the limit. */
INLINE size_t positions_before(struct positions p, ptrdiff_t limit) {
    if (limit <= p.first) return 0;
    if (limit > p.first + (ptrdiff_t)(p.count - 1) * p.step) return p.count;
    return (uint32_t)(limit - p.first - 1) / (uint32_t)p.step + 1;
}

/* Which of them lie inside an axis of this size. */
INLINE struct range positions_within(struct positions p, ptrdiff_t size) {
    size_t first = positions_before(p, 0);
    return (struct range){first, positions_before(p, size) - first};
}

/* Where one tap lies, for each of the outputs. */
INLINE struct positions travel_of(const struct axis *axis, struct range outputs, size_t tap) {
    return (struct positions){tap_position(axis, outputs.first, tap), axis->stride, outputs.count};
}

/* The outputs for which the tap is inside the image, counted from the first of these. */
INLINE struct range outputs_reaching(const struct axis *axis, struct range outputs, size_t tap) {
    return positions_within(travel_of(axis, outputs, tap), axis->size);
}

/* Neighbouring outputs that have the same taps inside the image. */
struct stretch {
    struct range outputs, taps;
};

/* The longest one that these outputs start with. */
struct stretch halfk_first_stretch(const struct axis *axis, struct range outputs);

#endif
