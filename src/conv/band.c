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

static void locate(struct box box, size_t image_bytes, size_t line_bytes, size_t column_bytes,
                   size_t *offsets) {
    for (size_t image = 0; image < box.images.count; image++)
        for (size_t line = 0; line < box.lines.count; line++)
            for (size_t column = 0; column < box.columns.count; column++)
                *offsets++ = image * image_bytes + line * line_bytes + column * column_bytes;
}

void halfk_locate_outputs(const struct band *band, size_t slot_bytes, size_t *offsets) {
    size_t line_bytes = axis_slots(band->across) * slot_bytes;
    locate(band->outputs, axis_slots(band->down) * line_bytes, band->down.output_slots * line_bytes,
           band->across.output_slots * slot_bytes, offsets);
}

void halfk_locate_taps(const struct band *band, size_t slot_bytes, size_t *offsets) {
    size_t line_bytes = axis_slots(band->across) * slot_bytes;
    locate(band->taps, 0, band->down.tap_slots * line_bytes, band->across.tap_slots * slot_bytes, offsets);
}
