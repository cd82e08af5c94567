/* What max and average pooling share: the taps of a window, and the order in which outputs are covered. */
#ifndef HALFK_TAPS_H
#define HALFK_TAPS_H

#include "contract.h"
#include "simd/effort.h"

/* What a kernel reads and writes. Constants wherever they are read. */
struct pass {
    halfk_type input_type, output_type;
    bool listed;      /* the taps come from a pointer table */
    bool reads_whole; /* vectors, even of fewer channels */
};

struct taps {
    const halfk_f16 *const *list;
    const void *first;
    size_t rows, columns, row_step, column_step;
};

/* Null for a listed tap that is absent. */
INLINE const void *tap_at(const struct pass pass, const struct taps *taps, size_t row, size_t column) {
    return pass.listed
               ? taps->list[column]
               : element_at(taps->first, pass.input_type, row * taps->row_step + column * taps->column_step);
}

/* Vectors whose windows are taken together, so that one's additions need not wait for the last. They are
 * neighbouring channels of one pixel, or the same channels of neighbouring pixels. */
struct slice {
    size_t vectors, count;    /* `count` is the lanes of each */
    size_t input, input_step; /* from each tap */
    void *output;
    size_t output_step;
    float scale;
};

enum { WIDE_SLICE = PLAIN_LOOPS ? 1 : 4 };

/* INLINE, like all that it is passed to. It must not read the output, since slices may overlap. */
typedef void slice_function(struct pass pass, const struct taps *taps, struct slice slice);

/* A row of pixels, each with the same taps as the first, but `across.input_step` further on. */
struct pool_row {
    struct taps taps;
    struct pool_axis across;
    void *output;
    size_t channels;
    float scale;
};

/* Covers `count` channels from `channel` on, for `pixels`. */
INLINE void pool_channels(slice_function *run, const struct pass pass, const struct pool_row *row,
                          struct range pixels, size_t channel, size_t count) {
    const struct pool_axis *across = &row->across;
    void *output = output_at(row->output, pass.output_type, pixels.first * across->output_step + channel);
    struct slice slice = {WIDE_SLICE,         count,  pixels.first * across->input_step + channel,
                          across->input_step, output, across->output_step,
                          row->scale};
    if (!pass.listed && WIDE_SLICE > 1 && pixels.count == WIDE_SLICE) {
        run(pass, &row->taps, slice);
        return;
    }
    slice.vectors = 1;
    ROLLED for (size_t i = 0; i < pixels.count; i++) {
        slice.input = (pixels.first + i) * across->input_step + channel;
        slice.output = output_at(output, pass.output_type, i * across->output_step);
        run(pass, &row->taps, slice);
    }
}

INLINE void pool_row(slice_function *run, const size_t lanes, const struct pass pass,
                     const struct pool_row *row) {
    const size_t wide = WIDE_SLICE * lanes, in_wide_slices = WIDE_SLICE > 1 ? row->channels / wide * wide : 0;
    ROLLED for (size_t first = 0; first < row->across.outputs; first += WIDE_SLICE) {
        struct range pixels = {first, smaller(row->across.outputs - first, WIDE_SLICE)};
        ROLLED for (size_t pixel = first; pixel < first + pixels.count; pixel++) {
            ROLLED for (size_t c = 0; c < in_wide_slices; c += wide) {
                void *output = output_at(row->output, pass.output_type, pixel * row->across.output_step + c);
                run(pass, &row->taps,
                    (struct slice){WIDE_SLICE, lanes, pixel * row->across.input_step + c, lanes, output,
                                   lanes, row->scale});
            }
        }
        if (row->channels < lanes) {
            pool_channels(run, pass, row, pixels, 0, row->channels);
            continue;
        }
        ROLLED for (size_t c = in_wide_slices; c < row->channels; c += lanes)
            pool_channels(run, pass, row, pixels, smaller(c, row->channels - lanes), lanes);
    }
}

INLINE void pool_block(slice_function *run, const size_t lanes, const struct pass pass,
                       const struct pool_block *shared) {
    const struct pool_block block = *shared; /* a copy, which the stores cannot alias */
    ROLLED for (size_t y = 0; y < block.down.outputs; y++) {
        struct taps taps = {.first = element_at(block.input, pass.input_type, y * block.down.input_step),
                            .rows = block.down.taps,
                            .columns = block.across.taps,
                            .row_step = block.down.tap_step,
                            .column_step = block.across.tap_step};
        void *output = output_at(block.output, pass.output_type, y * block.down.output_step);
        pool_row(run, lanes, pass,
                 &(struct pool_row){taps, block.across, output, block.channels, block.scale});
    }
}

INLINE void pool_listed_pixel(slice_function *run, const size_t lanes, const struct window_table *table,
                              size_t pixel, halfk_f16 *output, size_t channels, float scale) {
    struct taps taps = {.list = table->taps ? table->pointers + pixel * table->taps : NULL,
                        .rows = 1,
                        .columns = table->taps};
    pool_row(run, lanes, (struct pass){HALFK_F16, HALFK_F16, .listed = true},
             &(struct pool_row){taps, {.outputs = 1}, output + pixel * channels, channels, scale});
}

#endif
