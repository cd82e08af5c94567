/* One output pixel's taps, whether they lie in an image or are listed in a table. */
#ifndef HALFK_TAPS_H
#define HALFK_TAPS_H

#include "contract.h"
#include "simd/vector.h"

struct taps {
    bool listed; /* a constant wherever it is read */
    const halfk_f16 *const *list;
    const halfk_f16 *first;
    size_t rows, columns, row_stride, column_stride;
    size_t skipped_columns; /* in the padding, on the left */
};

INLINE struct taps taps_in_image(const struct window_layer *layer, const struct window_row *row,
                                 size_t column) {
    const struct axis *across = &layer->across;
    ptrdiff_t start = window_start(across, column);
    struct range inside = taps_inside(across, start);
    if (inside.count == 0 || row->tap_rows == 0) return (struct taps){0};
    return (struct taps){.first = row->input + (size_t)(start + (ptrdiff_t)inside.first * across->dilation) *
                                                   layer->input_ld,
                         .rows = row->tap_rows,
                         .columns = inside.count,
                         .row_stride = layer->tap_row_stride,
                         .column_stride = (size_t)across->dilation * layer->input_ld,
                         .skipped_columns = inside.first};
}

INLINE struct taps taps_in_table(const struct window_table *table, size_t pixel) {
    return (struct taps){.listed = true,
                         .list = table->taps ? table->pointers + pixel * table->taps : NULL,
                         .rows = 1,
                         .columns = table->taps};
}

INLINE bool is_absent(const struct taps *taps, size_t column) { return taps->listed && !taps->list[column]; }

INLINE const halfk_f16 *tap_at(const struct taps *taps, size_t row, size_t column) {
    return taps->listed ? taps->list[column]
                        : taps->first + row * taps->row_stride + column * taps->column_stride;
}

/* The ranges may reach past the last taps. */
INLINE struct taps some_taps(const struct taps *taps, struct range rows, struct range columns) {
    struct taps some = *taps;
    if (taps->listed)
        some.list += columns.first;
    else
        some.first = tap_at(taps, rows.first, columns.first);
    some.rows = smaller(rows.count, taps->rows - rows.first);
    some.columns = smaller(columns.count, taps->columns - columns.first);
    return some;
}

/* Some channels of one pixel: `vectors` whole vectors, or one vector of `count` lanes. */
struct slice {
    size_t channel, vectors, count;
};

enum { WIDE_SLICE = 4, WIDEST_SLICE = 8 };

typedef void slice_function(const void *context, const struct taps *taps, size_t pixel, struct slice slice);

/* Covers a pixel's channels with the widest slices that fit, of up to 2, 4 or 8 vectors. A ragged end
 * overlaps the vector before it, so `run`, which is INLINE, must not read the output. */
INLINE void for_each_slice(slice_function *run, const size_t lanes, const size_t most, const void *context,
                           const struct taps *taps, size_t pixel, struct range channels) {
    size_t c = channels.first, end = c + channels.count;
    if (channels.count < lanes) {
        run(context, taps, pixel, (struct slice){c, 1, channels.count});
        return;
    }
    for (; c + most * lanes <= end; c += most * lanes)
        run(context, taps, pixel, (struct slice){c, most, lanes});
    UNROLLED_FROM (halvings, 1, 3) {
        const size_t vectors = most >> halvings;
        if (vectors < 2 || c + vectors * lanes > end) continue;
        run(context, taps, pixel, (struct slice){c, vectors, lanes});
        c += vectors * lanes;
    }
    ROLLED for (; c < end; c += lanes)
        run(context, taps, pixel, (struct slice){smaller(c, end - lanes), 1, lanes});
}

INLINE halfk_f16 *output_of(const struct epilogue *output, size_t pixel, size_t channel) {
    return (halfk_f16 *)output->c + pixel * output->ldc + channel;
}

#endif
