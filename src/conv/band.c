#include "band.h"

#include <string.h>

struct slot_line halfk_clear_padding(const struct geometry *geometry, struct slot_line line,
                                     size_t slot_bytes) {
    struct range inside = pixels_inside(geometry, line);
    size_t end = inside.first + inside.count;
    if (inside.first > 0) memset(line.slots, 0, inside.first * slot_bytes);
    if (end < line.count) memset(line.slots + end * slot_bytes, 0, (line.count - end) * slot_bytes);
    line.x += (ptrdiff_t)inside.first * line.step;
    line.slots += inside.first * slot_bytes;
    line.count = inside.count;
    return line;
}

void halfk_fill_band(const struct geometry *geometry, const struct band *band, char *slots, size_t slot_bytes,
                     void (*fill)(const void *context, struct slot_line line), const void *context) {
    const struct band_axis down = band->down, across = band->across;
    const struct range images = band->outputs.images;
    struct slot_line line = {.step = geometry->across.stride, .count = across.length, .slots = slots};
    for (size_t plane = 0; plane < down.phases * across.phases; plane++) {
        ptrdiff_t first_y = down.start + (ptrdiff_t)(plane / across.phases) * geometry->down.dilation;
        line.x = across.start + (ptrdiff_t)(plane % across.phases) * geometry->across.dilation;
        for (line.image = images.first; line.image < end_of(images); line.image++) {
            for (size_t i = 0; i < down.length; i++, line.slots += line.count * slot_bytes) {
                line.y = first_y + (ptrdiff_t)i * geometry->down.stride;
                fill(context, line);
            }
        }
    }
}

/* The first and the last `block` bytes of each pixel, which must cover it. */
INLINE void copy_ends(struct pixel_copy c, const size_t block) {
    for (size_t i = 0, last = c.bytes - block; i < c.pixels; i++) {
        memcpy(c.to + i * c.to_stride, c.from + i * c.from_stride, block);
        memcpy(c.to + i * c.to_stride + last, c.from + i * c.from_stride + last, block);
    }
}

/* A few channels would spend their time in calling memcpy. */
void halfk_copy_pixels(const struct pixel_copy *copy) {
    const struct pixel_copy c = *copy;
    if (c.to_stride == c.bytes && c.from_stride == c.bytes)
        memcpy(c.to, c.from, c.pixels * c.bytes);
    else if (c.bytes <= 4)
        copy_ends(c, 2);
    else if (c.bytes <= 8)
        copy_ends(c, 4);
    else if (c.bytes <= 16)
        copy_ends(c, 8);
    else if (c.bytes <= 32)
        copy_ends(c, 16);
    else if (c.bytes <= 64)
        copy_ends(c, 32);
    else
        for (size_t i = 0; i < c.pixels; i++)
            memcpy(c.to + i * c.to_stride, c.from + i * c.from_stride, c.bytes);
}

void halfk_locate_outputs(const struct band *band, size_t slot_bytes, size_t *offsets) {
    const struct box outputs = band->outputs;
    for (size_t image = 0; image < outputs.images.count; image++) {
        for (size_t line = 0; line < outputs.lines.count; line++) {
            size_t offset = (image * band->down.length + line) * band->across.length * slot_bytes;
            for (size_t i = 0; i < outputs.columns.count; i++, offset += slot_bytes) *offsets++ = offset;
        }
    }
}

/* In slots, where the axis's phases are `phase_slots` apart, and a phase's slots `step` apart. */
static size_t tap_slot(struct band_axis axis, size_t tap, size_t phase_slots, size_t step) {
    if (axis.phases == 1) return tap * axis.shift * step; /* spares a small layer the division */
    return tap % axis.phases * phase_slots + tap / axis.phases * axis.shift * step;
}

void halfk_locate_taps(const struct band *band, size_t slot_bytes, size_t *offsets) {
    size_t plane = plane_slots(*band);
    for (size_t line = 0; line < band->taps.lines.count; line++) {
        size_t first = tap_slot(band->down, line, band->across.phases * plane, band->across.length);
        for (size_t column = 0; column < band->taps.columns.count; column++)
            *offsets++ = (first + tap_slot(band->across, column, plane, 1)) * slot_bytes;
    }
}
