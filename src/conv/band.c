#include "band.h"

#include <string.h>

struct slot_run halfk_clear_padding(const struct geometry *geometry, struct slot_run run, size_t slot_bytes) {
    struct range inside = pixels_inside(geometry, run);
    size_t end = inside.first + inside.count;
    if (inside.first > 0) memset(run.slots, 0, inside.first * slot_bytes);
    if (end < run.count) memset(run.slots + end * slot_bytes, 0, (run.count - end) * slot_bytes);
    run.x += (ptrdiff_t)inside.first * run.step;
    run.slots += inside.first * slot_bytes;
    run.count = inside.count;
    return run;
}

void halfk_fill_band(const struct geometry *geometry, const struct band *band, char *slots, size_t slot_bytes,
                     void (*fill)(const void *context, struct slot_run run), const void *context) {
    const struct band_axis down = band->down, across = band->across;
    const struct range images = band->outputs.images;
    struct slot_run run = {.step = geometry->across.stride, .count = across.length, .slots = slots};
    for (size_t plane = 0; plane < down.runs * across.runs; plane++) {
        ptrdiff_t top = down.start + (ptrdiff_t)(plane / across.runs) * geometry->down.dilation;
        run.x = across.start + (ptrdiff_t)(plane % across.runs) * geometry->across.dilation;
        for (run.image = images.first; run.image < end_of(images); run.image++) {
            for (size_t line = 0; line < down.length; line++, run.slots += run.count * slot_bytes) {
                run.y = top + (ptrdiff_t)line * geometry->down.stride;
                fill(context, run);
            }
        }
    }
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

/* In slots, where the axis's runs are `run_slots` apart, and a run's slots `step` apart. */
static size_t tap_slot(struct band_axis axis, size_t tap, size_t run_slots, size_t step) {
    if (axis.runs == 1) return tap * axis.shift * step; /* spares a small layer the division */
    return tap % axis.runs * run_slots + tap / axis.runs * axis.shift * step;
}

void halfk_locate_taps(const struct band *band, size_t slot_bytes, size_t *offsets) {
    size_t plane = plane_slots(*band);
    for (size_t line = 0; line < band->taps.lines.count; line++) {
        size_t first = tap_slot(band->down, line, band->across.runs * plane, band->across.length);
        for (size_t column = 0; column < band->taps.columns.count; column++)
            *offsets++ = (first + tap_slot(band->across, column, plane, 1)) * slot_bytes;
    }
}
