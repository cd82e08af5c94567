/* Pooling of wide windows, after van Herk, Gil and Werman.
 *
 * A run of neighbouring windows all cover the column at which the last of them starts. One scan goes left
 * from there, and keeps what it has pooled as it reaches each window's start. Another goes right, and joins
 * one of those results at each window's end. So each input is taken twice, however wide the window is. */
#ifndef HALFK_POOL_SCAN_H
#define HALFK_POOL_SCAN_H

#include "pool_region.h"

enum { LONGEST_SCAN = 64 }; /* in outputs */

/* Up to WIDE_SLICE vectors of one row's channels. The last may overlap the one before. */
struct scan {
    const struct pool_problem *problem;
    struct pooled_row row;
    size_t channels[WIDE_SLICE], count;
};

INLINE void take_column(const struct operation op, const struct pass pass, const struct scan *scan,
                        const size_t vectors, vfloat *results, ptrdiff_t x) {
    const char *input =
        element_at(scan->row.input, pass.input_type, (size_t)x * scan->problem->geometry.input.channels);
    ROLLED for (size_t left = scan->row.window.taps; left > 0; left--) {
        UNROLLED (v, vectors)
            op.take(results, v, element_at(input, pass.input_type, scan->channels[v]), pass.input_type,
                    pass.reads_whole ? SIZE_MAX : scan->count);
        if (left > 1) input = element_at(input, pass.input_type, scan->row.step);
    }
}

INLINE ptrdiff_t clamp_to(const struct axis *axis, ptrdiff_t position) {
    return position < 0 ? 0 : position > axis->size ? axis->size : position;
}

/* The runs start at multiples of their length, so that no output's bits depend on the region. */
INLINE void scan_row(const struct operation op, const struct pass pass, const struct scan *shared,
                     const size_t vectors, struct range columns) {
    const struct scan scan = *shared; /* a copy, which the stores cannot alias */
    const struct axis axis = scan.problem->geometry.across;
    const size_t pixel = scan.problem->geometry.input.channels,
                 length = smaller((size_t)((axis.taps - 1) / axis.stride + 1), LONGEST_SCAN);
    const float usual_scale = average_scale(scan.row.window.counted * (size_t)axis.taps);
    ROLLED for (size_t first = columns.first, end = first - first % length; first < end_of(columns);
                first = end) {
        end += length;
        const size_t count = smaller(end, end_of(columns)) - first;
        const ptrdiff_t shared_column = clamp_to(&axis, window_start(&axis, end - 1));
        vfloat kept[LONGEST_SCAN][WIDE_SLICE], results[WIDE_SLICE];
        UNROLLED (v, vectors) results[v] = splat(op.identity);
        ptrdiff_t x = shared_column;
        ROLLED for (size_t left = count; left > 0; left--) {
            const size_t i = left - 1;
            const ptrdiff_t start = clamp_to(&axis, window_start(&axis, first + i));
            ROLLED for (; x > start; x--) take_column(op, pass, &scan, vectors, results, x - 1);
            UNROLLED (v, vectors) kept[i][v] = results[v];
        }
        UNROLLED (v, vectors) results[v] = splat(op.identity);
        x = shared_column;
        ROLLED for (size_t i = 0; i < count; i++) {
            const ptrdiff_t start = window_start(&axis, first + i), stop = clamp_to(&axis, start + axis.taps);
            ROLLED for (; x < stop; x++) take_column(op, pass, &scan, vectors, results, x);
            float scale = usual_scale;
            if (op.averages && (start < 0 || stop < start + axis.taps))
                scale = average_scale(scan.row.window.counted *
                                      clip_window(&axis, first + i, scan.problem->count_include_pad).counted);
            vfloat joined[WIDE_SLICE];
            UNROLLED (v, vectors) {
                joined[v] = results[v];
                op.take(joined, v, &kept[i][v], HALFK_F32, LANES);
                store_as(pass.output_type, scan.row.output, (first + i) * pixel + scan.channels[v],
                         op.averages ? joined[v] * scale : joined[v], vectors > 1 ? LANES : scan.count);
            }
        }
    }
}

INLINE void pool_by_scans(const struct operation op, const halfk_type type, const struct pool_problem *p,
                          const struct region *region) {
    const struct pass whole = {type, type, .reads_whole = true}, partial = {type, type, .reads_whole = false};
    struct scan scan = {p, .count = smaller(region->channels.count, LANES)};
    const size_t end = end_of(region->channels);
    ROLLED for (size_t y = region->rows.first; y < end_of(region->rows); y++) {
        scan.row = row_of(p, whole, region->image, y);
        ROLLED for (size_t c = region->channels.first; c < end; c += WIDE_SLICE * LANES) {
            UNROLLED (v, WIDE_SLICE) scan.channels[v] = smaller(c + v * LANES, end - scan.count);
            if (end - c > LANES)
                scan_row(op, whole, &scan, WIDE_SLICE, region->columns);
            else if (scan.count == LANES || has_room_after(p, &scan.row, region->image, LANES))
                scan_row(op, whole, &scan, 1, region->columns);
            else
                scan_row(op, partial, &scan, 1, region->columns);
        }
    }
}

#endif
