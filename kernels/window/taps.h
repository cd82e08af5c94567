/* What max and average pooling share: the taps of a window, and the order in which outputs are covered. */
#ifndef HALFK_TAPS_H
#define HALFK_TAPS_H

#include "contract.h"
#include "simd/effort.h"

/* What a kernel reads and writes. Constants wherever they are read. */
struct pass {
    halfk_type input_type, output_type;
    bool listed;      /* the taps come from a pointer table */
    bool is_rare;     /* so it is worth less code */
    bool reads_whole; /* vectors, even of fewer channels */
};

INLINE bool is_tuned(const struct pass pass) { return !PLAIN_LOOPS && !pass.listed && !pass.is_rare; }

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

enum { WIDE_SLICE = PLAIN_LOOPS ? 1 : 4, WIDEST_SLICE = REGISTERS / 8 * WIDE_SLICE };

/* INLINE. It takes vector `v` of one tap into `results`. */
typedef void tap_function(void *results, size_t v, const void *vector, halfk_type type, size_t count);

/* An operation on floats. These are constants wherever they are read. */
struct operation {
    float identity;
    tap_function *take;
    bool averages;
};

INLINE void take_tap(tap_function *take, void *results, const struct pass pass, const void *tap,
                     const struct slice slice) {
    if (pass.listed && !tap) return;
    tap = element_at(tap, pass.input_type, slice.input);
    HIDE(tap); /* so that neighbouring vectors need no index register, which slows Intel's conversions */
    UNROLLED (v, slice.vectors)
        take(results, v, element_at(tap, pass.input_type, v * slice.input_step), pass.input_type,
             pass.reads_whole ? SIZE_MAX : slice.count);
}

INLINE void take_taps(tap_function *take, void *results, const struct pass pass, const struct taps *taps,
                      const struct slice slice) {
    if (__builtin_constant_p(taps->rows * taps->columns) && taps->rows == 2 && taps->columns == 2) {
        UNROLLED (t, 4) take_tap(take, results, pass, tap_at(pass, taps, t / 2, t % 2), slice);
        return;
    }
    /* Three is the usual width, where the loop would cost a sixth. */
    if (is_tuned(pass) && slice.vectors == WIDE_SLICE && taps->columns == 3) {
        ROLLED for (size_t r = 0; r < taps->rows; r++) {
            UNROLLED (c, 3) take_tap(take, results, pass, tap_at(pass, taps, r, c), slice);
        }
        return;
    }
    ROLLED for (size_t r = 0; r < taps->rows; r++) {
        ROLLED for (size_t c = 0; c < taps->columns; c++) {
            take_tap(take, results, pass, tap_at(pass, taps, r, c), slice);
        }
    }
}

/* INLINE, like all that it is passed to. It must not read the output, since slices may overlap. */
typedef void slice_function(struct pass pass, const struct taps *taps, struct slice slice);

/* A row of pixels, each with the same taps as the first, but `across.input_step` further on. */
struct pool_row {
    struct taps taps;
    struct pool_axis across;
    size_t whole_reads; /* the first pixels, from whose taps a whole vector may be read */
    void *output;
    size_t channels;
    float scale;
    size_t spilled_pixels; /* that a whole vector covers after its first */
};

/* The slices of `vectors` from `channel` to `end`. */
INLINE void pool_along_channels(slice_function *run, const struct pass pass, const struct pool_row *row,
                                struct range pixels, size_t channel, size_t end, const size_t vectors,
                                const size_t lanes) {
    if (channel == end) return;
    ROLLED for (size_t pixel = pixels.first; pixel < pixels.first + pixels.count; pixel++) {
        ROLLED for (size_t next = channel; next < end; next += vectors * lanes) {
            size_t c = smaller(next, end - vectors * lanes); /* the last overlaps the one before */
            void *output = output_at(row->output, pass.output_type, pixel * row->across.output_step + c);
            run(pass, &row->taps,
                (struct slice){vectors, lanes, pixel * row->across.input_step + c, lanes, output, lanes,
                               row->scale});
        }
    }
}

/* One vector of each pixel, with `count` channels from `channel` on. */
INLINE void pool_along_pixels(slice_function *run, const struct pass pass, const struct pool_row *row,
                              struct range pixels, size_t channel, size_t count, const size_t vectors) {
    const struct pool_axis *across = &row->across;
    ROLLED for (size_t pixel = pixels.first; pixel < pixels.first + pixels.count; pixel += vectors) {
        void *output = output_at(row->output, pass.output_type, pixel * across->output_step + channel);
        run(pass, &row->taps,
            (struct slice){vectors, count, pixel * across->input_step + channel, across->input_step, output,
                           across->output_step, row->scale});
    }
}

/* For fewer channels than a vector has lanes. */
INLINE void pool_narrow_pixels(slice_function *run, const struct pass pass, const struct pool_row *row,
                               struct range pixels) {
    const size_t end = pixels.first + pixels.count, channels = row->channels;
    if (!is_tuned(pass) || pixels.count < WIDE_SLICE || end > row->whole_reads) {
        pool_along_pixels(run, pass, row, pixels, 0, channels, 1);
        return;
    }
    const struct pass reading_whole = {pass.input_type, pass.output_type, .reads_whole = true};
    pool_along_pixels(run, reading_whole, row, pixels, 0, channels, WIDE_SLICE);
}

/* A slice has at most `widest` vectors. */
INLINE void pool_row(slice_function *run, const size_t lanes, const size_t widest, const struct pass pass,
                     const struct pool_row *row) {
    const size_t channels = row->channels, wide = WIDE_SLICE * lanes;
    size_t first = 0;
    if (is_tuned(pass) && channels < lanes && row->across.output_step == channels &&
        row->across.outputs > row->spilled_pixels) {
        /* Far from the row's end, whole vectors are read, and stored where later pixels will overwrite what
         * they spill. */
        first =
            smaller(row->whole_reads, row->across.outputs - row->spilled_pixels) / WIDE_SLICE * WIDE_SLICE;
        const struct pass reading_whole = {pass.input_type, pass.output_type, .reads_whole = true};
        struct pool_row usual = *row;
        usual.taps.rows = usual.taps.columns = 2;
        if (row->taps.rows == 2 && row->taps.columns == 2)
            pool_along_pixels(run, reading_whole, &usual, (struct range){0, first}, 0, lanes, WIDE_SLICE);
        else
            pool_along_pixels(run, reading_whole, row, (struct range){0, first}, 0, lanes, WIDE_SLICE);
    }
    ROLLED for (; first < row->across.outputs; first += WIDE_SLICE) {
        struct range pixels = {first, smaller(row->across.outputs - first, WIDE_SLICE)};
        if (channels < lanes) {
            /* A lone pixel would need slow partial loads, so the last few overlap those before. */
            if (pixels.count < WIDE_SLICE && first > 0)
                pixels = (struct range){row->across.outputs - WIDE_SLICE, WIDE_SLICE};
            pool_narrow_pixels(run, pass, row, pixels);
            continue;
        }
        size_t c = 0;
        const bool together = is_tuned(pass) && pixels.count == WIDE_SLICE;
        if (!PLAIN_LOOPS) {
            /* The last few vectors are taken across the pixels; or if those are too few, by overlapping. */
            size_t end =
                together || channels < wide || channels % wide <= lanes ? channels / wide * wide : channels;
            if (widest > WIDE_SLICE) c = end / (widest * lanes) * (widest * lanes);
            pool_along_channels(run, pass, row, pixels, 0, c, widest, lanes);
            pool_along_channels(run, pass, row, pixels, c, end, WIDE_SLICE, lanes);
            c = end;
        }
        ROLLED for (; c < channels; c += lanes) {
            if (together)
                pool_along_pixels(run, pass, row, pixels, smaller(c, channels - lanes), lanes, WIDE_SLICE);
            else
                pool_along_pixels(run, pass, row, pixels, smaller(c, channels - lanes), lanes, 1);
        }
    }
}

/* How many of a row's pixels can read whole vectors without passing the input's end. */
INLINE size_t whole_reads(const struct pool_block *block, const struct pass pass, const void *row,
                          size_t lanes) {
    const struct pool_axis *down = &block->down, *across = &block->across;
    if (block->channels >= lanes || down->taps == 0 || across->taps == 0) return 0;
    size_t room = (size_t)((const char *)block->input_end - (const char *)row) / size_of(pass.input_type);
    size_t reach = (down->taps - 1) * down->tap_step + (across->taps - 1) * across->tap_step + lanes;
    if (room >= reach + across->outputs * across->input_step) return across->outputs;
    return room >= reach ? (room - reach) / across->input_step + 1 : 0;
}

INLINE void pool_block(slice_function *run, const size_t lanes, const size_t widest, const struct pass pass,
                       const struct pool_block *shared) {
    const struct pool_block block = *shared; /* a copy, which the stores cannot alias */
    const size_t spilled_pixels =
        block.channels < lanes ? (unsigned)(lanes - 1) / (unsigned)block.channels : 0;
    ROLLED for (size_t y = 0; y < block.down.outputs; y++) {
        struct taps taps = {.first = element_at(block.input, pass.input_type, y * block.down.input_step),
                            .rows = block.down.taps,
                            .columns = block.across.taps,
                            .row_step = block.down.tap_step,
                            .column_step = block.across.tap_step};
        void *output = output_at(block.output, pass.output_type, y * block.down.output_step);
        pool_row(run, lanes, widest, pass,
                 &(struct pool_row){taps, block.across, whole_reads(&block, pass, taps.first, lanes), output,
                                    block.channels, block.scale, spilled_pixels});
    }
}

INLINE void pool_listed_pixel(slice_function *run, const size_t lanes, const size_t widest,
                              const struct window_table *table, size_t pixel, halfk_f16 *output,
                              size_t channels, float scale) {
    struct taps taps = {.list = table->taps ? table->pointers + pixel * table->taps : NULL,
                        .rows = 1,
                        .columns = table->taps};
    pool_row(run, lanes, widest, (struct pass){HALFK_F16, HALFK_F16, .listed = true},
             &(struct pool_row){taps, {.outputs = 1}, 0, output + pixel * channels, channels, scale, 0});
}

/* Vectors of half the width are as good for pixels that they hold whole. */
INLINE bool is_too_wide(const struct pool_problem *p, size_t lanes) {
    return LANES == 16 && !(p->geometry.across.stride == 1 && p->geometry.output.width > 1) &&
           2 * p->geometry.input.channels <= lanes;
}

#endif
