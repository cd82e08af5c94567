/* A band is the input under a box of outputs, copied with its padding into slots in scratch memory. A
 * window's taps then lie at the same offsets from every output's first slot, and no kernel sees an edge. */
#ifndef HALFK_CONV_BAND_H
#define HALFK_CONV_BAND_H

#include "conv.h"
#include "padding.h"

/* Part of a batch of images, or of a window. */
struct box {
    struct range images, lines, columns;
};

INLINE size_t box_size(struct box box) { return box.images.count * box.lines.count * box.columns.count; }

/* A cut into even boxes that are each contiguous: whole images, whole lines, or part of one line. */
struct cut {
    size_t images, lines, columns;
    size_t image_parts, line_parts, column_parts;
    size_t column_step;
};

/* No box has more than `most` pixels, rounded up to the step. */
INLINE struct cut cut_into_boxes(size_t images, size_t lines, size_t columns, size_t most,
                                 size_t column_step) {
    size_t most_lines = larger(most / columns, 1), most_images = larger(most_lines / lines, 1);
    return (struct cut){images,
                        lines,
                        columns,
                        divide_up(images, most_images),
                        divide_up(lines, most_lines),
                        divide_up(columns, round_up(most, column_step)),
                        column_step};
}

INLINE size_t box_count(const struct cut *cut) {
    return cut->image_parts * cut->line_parts * cut->column_parts;
}

/* The first box is the largest. */
INLINE struct box box_at(const struct cut *cut, size_t index) {
    ASSUME(cut->image_parts > 0 && cut->line_parts > 0 && cut->column_parts > 0);
    size_t line_part = index / cut->column_parts;
    return (struct box){
        even_part(cut->images, 1, cut->image_parts, line_part / cut->line_parts),
        even_part(cut->lines, 1, cut->line_parts, line_part % cut->line_parts),
        even_part(cut->columns, cut->column_step, cut->column_parts, index % cut->column_parts)};
}

/* The number of the box's first pixel. */
INLINE size_t box_start(const struct cut *cut, struct box box) {
    return (box.images.first * cut->lines + box.lines.first) * cut->columns + box.columns.first;
}

/* A band's slots along one axis: `phases` phases of `length`. Slot i of phase r holds the input's position
 * start + r * dilation + i * stride, so neighbouring outputs read neighbouring slots, whatever the stride.
 * Tap t reads phase t % phases, from slot t / phases * shift on. */
struct band_axis {
    ptrdiff_t start;
    size_t phases, length, shift;
};

/* Taps that are whole strides apart share a phase, unless they are too far apart to share a pixel. */
INLINE struct band_axis band_axis_of(const struct axis *axis, struct range outputs, struct range taps) {
    ptrdiff_t start = tap_position(axis, outputs.first, taps.first);
    size_t stride = (size_t)axis->stride, dilation = (size_t)axis->dilation, phases = 1;
    while (phases < taps.count && phases * dilation % stride != 0) phases++;
    size_t shift = phases * dilation / stride;
    if (shift >= outputs.count) return (struct band_axis){start, taps.count, outputs.count, 0};
    return (struct band_axis){start, phases, outputs.count + (taps.count - 1) / phases * shift, shift};
}

/* Its slots are [phase down][phase across][image][line][column]. */
struct band {
    struct box outputs, taps;
    struct band_axis down, across;
};

INLINE struct band band_of(const struct geometry *geometry, struct box outputs, struct box taps) {
    return (struct band){outputs, taps, band_axis_of(&geometry->down, outputs.lines, taps.lines),
                         band_axis_of(&geometry->across, outputs.columns, taps.columns)};
}

/* The slots of one pair of phases. */
INLINE size_t plane_slots(struct band band) {
    return band.outputs.images.count * band.down.length * band.across.length;
}

INLINE size_t band_slots(struct band band) {
    return band.down.phases * band.across.phases * plane_slots(band);
}

/* `count` slots that lie side by side, for the pixels from (y, x) on, `step` apart. */
struct slot_line {
    size_t image;
    ptrdiff_t y, x, step;
    size_t count;
    char *slots;
};

/* Calls `fill` for each line of the band's slots. Its pixels may lie in the padding. */
void halfk_fill_band(const struct geometry *geometry, const struct band *band, char *slots, size_t slot_bytes,
                     void (*fill)(const void *context, struct slot_line line), const void *context);

INLINE struct range pixels_inside(const struct geometry *geometry, struct slot_line line) {
    ptrdiff_t width =
        line.image != NO_FRAME && is_inside(&geometry->down, line.y) ? geometry->across.size : 0;
    return positions_within((struct positions){line.x, line.step, line.count}, width);
}

/* Zeroes the line's slots that lie in the padding, and returns the others. */
struct slot_line halfk_clear_padding(const struct geometry *geometry, struct slot_line line,
                                     size_t slot_bytes);

/* Its sizes count bytes. */
struct pixel_copy {
    char *to;
    const char *from;
    size_t to_stride, from_stride, pixels, bytes;
};

void halfk_copy_pixels(const struct pixel_copy *copy);

/* These give bytes: from the band to each output's first slot, and from there to each tap's. */
void halfk_locate_outputs(const struct band *band, size_t slot_bytes, size_t *offsets);
void halfk_locate_taps(const struct band *band, size_t slot_bytes, size_t *offsets);

#endif
