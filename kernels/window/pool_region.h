/* Pooling that meets the padding itself, for any operation. */
#ifndef HALFK_POOL_REGION_H
#define HALFK_POOL_REGION_H

#include "taps.h"

/* The rows of input under one row of outputs. */
struct pooled_row {
    const void *input; /* column 0 of the first that is not padding */
    void *output;
    struct clipped_window window;
    size_t step;
};

INLINE struct pooled_row row_of(const struct pool_problem *p, const struct pass pass, size_t image,
                                size_t y) {
    const struct geometry *g = &p->geometry;
    const size_t row = g->input.width * g->input.channels;
    const struct clipped_window window = clip_window(&g->down, y, p->count_include_pad);
    return (struct pooled_row){
        element_at(p->input, pass.input_type, (image * g->input.height + window.position) * row),
        output_at(p->output, pass.output_type,
                  (image * g->output.height + y) * g->output.width * g->input.channels),
        window, (size_t)g->down.dilation * row};
}

/* Whether a whole vector may be loaded from any pixel of the row. */
INLINE bool has_room_after(const struct pool_problem *p, const struct pooled_row *row, size_t image,
                           size_t lanes) {
    const struct geometry *g = &p->geometry;
    const size_t end = row->window.position + (row->window.taps - 1) * (size_t)g->down.dilation + 1;
    return ((g->input.batch - image) * g->input.height - end) * g->input.width * g->input.channels >= lanes;
}

INLINE void pool_plainly(slice_function *run, const size_t lanes, const struct pass pass,
                         const struct pool_problem *p, const struct region *region) {
    const struct geometry *g = &p->geometry;
    const size_t pixel = g->input.channels, count = smaller(region->channels.count, lanes),
                 last = end_of(region->channels) - count;
    ROLLED for (size_t y = region->rows.first; y < end_of(region->rows); y++) {
        const struct pooled_row row = row_of(p, pass, region->image, y);
        const bool reads_whole = count == lanes || has_room_after(p, &row, region->image, lanes);
        ROLLED for (size_t x = region->columns.first; x < end_of(region->columns); x++) {
            const struct clipped_window window = clip_window(&g->across, x, p->count_include_pad);
            const struct taps taps = {.first =
                                          element_at(row.input, pass.input_type, window.position * pixel),
                                      .rows = row.window.taps,
                                      .columns = window.taps,
                                      .row_step = row.step,
                                      .column_step = (size_t)g->across.dilation * pixel};
            const float scale = average_scale(row.window.counted * window.counted);
            ROLLED for (size_t next = region->channels.first; next < end_of(region->channels);
                        next += lanes) {
                const size_t c = smaller(next, last);
                const struct slice slice = {
                    1, count, c, 0, output_at(row.output, pass.output_type, x * pixel + c), 0, scale};
                if (reads_whole)
                    run((struct pass){pass.input_type, pass.output_type, .reads_whole = true}, &taps, slice);
                else
                    run(pass, &taps, slice);
            }
        }
    }
}

#endif
