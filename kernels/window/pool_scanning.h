/* Pools wide windows, after van Herk, Gil and Werman.
 *
 * A few neighbouring windows all cover the column at which the last of them starts. One scan goes left from
 * there, and keeps what it has pooled as it reaches each window's start. Another goes right, and joins one of
 * those results at each window's end. So each input is taken twice, however wide the window is. */
#ifndef HALFK_POOL_SCANNING_H
#define HALFK_POOL_SCANNING_H

#include "pool_block.h"

/* Columns count from the first that is not padding, and so wrap round before it. */
INLINE void take_columns(const struct operation op, struct pooled *results, const struct pool_block *b,
                         const char *row, size_t *column, size_t end, size_t step, const struct slice slice) {
    for (; *column != end; *column += step)
        if (__builtin_expect(*column < b->unpadded.count, 1))
            take_tap(op, results, NULL, row + *column, slice);
}

INLINE void scan_row(const struct operation op, const struct pool_block *b, const char *row, char *output,
                     const struct slice slice) {
    const size_t step = b->own[0].column_step, window = b->own[0].columns * step,
                 stride = b->pixels.input_step;
    const size_t length = scan_length(b->own[0].columns, stride / step), count = b->pixels.count,
                 before = b->unpadded.first;
    struct pooled results[SLICE];
    vfloat kept[LONGEST_SCAN][SLICE];
    for (size_t first = 0, end = length - b->scanned; first < count; first = end, end += length) {
        const size_t outputs = smaller(end, count) - first, shared_column = (end - 1) * stride - before;
        size_t column = shared_column - step;
        UNROLLED (v, slice.vectors) results[v] = no_taps(op);
        ROLLED for (size_t i = outputs; i > 0; i--) {
            take_columns(op, results, b, row, &column, (first + i - 1) * stride - before - step, -step,
                         slice);
            UNROLLED (v, slice.vectors) kept[i - 1][v] = results[v].floats;
        }
        column = shared_column;
        UNROLLED (v, slice.vectors) results[v] = no_taps(op);
        ROLLED for (size_t i = 0; i < outputs; i++) {
            const float scale = b->scales ? b->scales[first + i] : b->scale;
            vfloat x[SLICE];
            take_columns(op, results, b, row, &column, (first + i) * stride - before + window, step, slice);
            UNROLLED (v, slice.vectors) x[v] = with_floats(op, kept[i][v], results[v].floats);
            if (averages(op))
                UNROLLED (v, slice.vectors) x[v] *= scale;
            store_results(op, b->output_type, output + (first + i) * b->pixels.output_step, x, slice);
        }
    }
}

INLINE void scan_block(const struct operation op, const struct pool_block *block) {
    const struct pool_block copy = *block, *b = &copy; /* which the stores cannot alias */
    const size_t channels = b->channels, size = size_of(op.type);
    ROLLED for (size_t y = 0; y < b->rows.count; y++) {
        for (size_t next = 0; next < channels;) {
            const bool is_wide = !PLAIN_LOOPS && channels >= SLICE * LANES && channels - next > LANES;
            const size_t count = is_wide ? SLICE * LANES : smaller(channels, LANES),
                         c = smaller(next, channels - count);
            const char *row = (const char *)b->input + y * b->rows.input_step + c * size;
            char *output = output_at((char *)b->output + y * b->rows.output_step, b->output_type, c);
            if (is_wide)
                scan_row(op, b, row, output, neighbours(op, SLICE));
            else
                scan_row(op, b, row, output, (struct slice){1, 0, 0, LANES, count});
            next += count;
        }
    }
}

#define SCANNING_KERNEL(name, ...)                                                                           \
    static void name(const struct pool_block *b) { scan_block((struct operation){__VA_ARGS__}, b); }

#endif
