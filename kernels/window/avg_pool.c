/* Average pooling, with fp32 sums. */
#include "taps.h"

struct average {
    const struct epilogue *output;
    float scale;
};

INLINE float scale_for(size_t count) { return count ? 1.0f / (float)(ptrdiff_t)count : 0; }

/* AMD's adders also do the conversions, while its FMA units are idle. */
INLINE vfloat add_converted(vfloat sum, vfloat x) { return accumulate(sum, x, splat(1)); }

INLINE void add_taps(vfloat *sums, const struct taps *taps, const struct slice slice) {
    for (size_t r = 0; r < taps->rows; r++) {
        for (size_t c = 0; c < taps->columns; c++) {
            if (is_absent(taps, c)) continue;
            const halfk_f16 *tap = tap_at(taps, r, c) + slice.channel;
            UNROLLED (v, slice.vectors)
                sums[v] = add_converted(sums[v], load_as(HALFK_F16, tap, v * LANES, slice.count));
        }
    }
}

/* Each addition to a long fp32 sum of like values rounds the same way, until even a constant drifts. So a
 * large window is summed in runs, and the runs in double. */
enum { LONGEST_RUN = 256 };

INLINE void add_runs(vfloat *sums, const struct taps *taps, const struct slice slice) {
    typedef double vdouble __attribute__((vector_size(2 * sizeof(vfloat))));
    vdouble totals[WIDEST_SLICE];
    UNROLLED (v, slice.vectors) totals[v] = (vdouble){0};
    size_t rows = larger(LONGEST_RUN / taps->columns, 1);
    for (size_t r = 0; r < taps->rows; r += rows) {
        for (size_t c = 0; c < taps->columns; c += LONGEST_RUN) {
            struct taps run = some_taps(taps, (struct range){r, rows}, (struct range){c, LONGEST_RUN});
            UNROLLED (v, slice.vectors) sums[v] = splat(0);
            add_taps(sums, &run, slice);
            UNROLLED (v, slice.vectors) totals[v] += __builtin_convertvector(sums[v], vdouble);
        }
    }
    UNROLLED (v, slice.vectors) sums[v] = __builtin_convertvector(totals[v], vfloat);
}

INLINE void store_average(struct average average, size_t pixel, const vfloat *sums,
                          const struct slice slice) {
    halfk_f16 *result = output_of(average.output, pixel, slice.channel);
    UNROLLED (v, slice.vectors) store_as(HALFK_F16, result, v * LANES, sums[v] * average.scale, slice.count);
}

INLINE void average_slice(const void *average, const struct taps *taps, size_t pixel,
                          const struct slice slice) {
    vfloat sums[WIDEST_SLICE];
    UNROLLED (v, slice.vectors) sums[v] = splat(0);
    if (taps->rows * taps->columns <= LONGEST_RUN)
        add_taps(sums, taps, slice);
    else
        add_runs(sums, taps, slice);
    store_average(*(const struct average *)average, pixel, sums, slice);
}

INLINE float scale_at(const struct window_layer *layer, const struct window_row *row, size_t column) {
    const struct axis *across = &layer->across;
    return scale_for(row->counted_rows *
                     taps_counted(across, window_start(across, column), layer->count_include_pad));
}

/* ---- A window three wide at stride 1, whose neighbours share two of their three column sums ---- */

struct sliding {
    const struct window_layer *layer;
    const struct window_row *row;
};

INLINE void sum_column(vfloat *sums, const struct sliding *at, ptrdiff_t x, const struct slice slice) {
    UNROLLED (v, slice.vectors) sums[v] = splat(0);
    if (x < 0 || x >= at->layer->across.size) return;
    struct taps column = {.first = at->row->input + (size_t)x * at->layer->input_channels,
                          .rows = at->row->tap_rows,
                          .columns = 1,
                          .row_stride = at->layer->tap_row_stride};
    add_taps(sums, &column, slice);
}

INLINE void slide_slice(const void *sliding, const struct taps *unused, size_t first_pixel,
                        const struct slice slice) {
    const struct sliding *at = sliding;
    const struct range columns = at->row->columns;
    ptrdiff_t x = window_start(&at->layer->across, columns.first);
    float inner_scale = scale_for(at->row->counted_rows * 3);
    vfloat left[WIDE_SLICE], middle[WIDE_SLICE], right[WIDE_SLICE];
    (void)unused;
    sum_column(left, at, x, slice);
    sum_column(middle, at, x + 1, slice);
    for (size_t column = columns.first; column < columns.first + columns.count; column++, x++) {
        sum_column(right, at, x + 2, slice);
        UNROLLED (v, slice.vectors) left[v] += middle[v] + right[v];
        bool is_inner = x >= 0 && x + 2 < at->layer->across.size;
        struct average average = {&at->layer->output,
                                  is_inner ? inner_scale : scale_at(at->layer, at->row, column)};
        store_average(average, first_pixel + column, left, slice);
        UNROLLED (v, slice.vectors) left[v] = middle[v], middle[v] = right[v];
    }
}

static void average_row(const struct window_layer *shared_layer, const struct window_row *shared_row) {
    const struct window_layer layer = *shared_layer; /* copies, which the stores cannot alias */
    const struct window_row row = *shared_row;
    if (layer.across.taps == 3 && layer.across.stride == 1 && layer.across.dilation == 1 &&
        row.tap_rows > 0 && row.tap_rows <= LONGEST_RUN) {
        for_each_slice(slide_slice, LANES, WIDE_SLICE, &(struct sliding){&layer, &row}, NULL, row.first_pixel,
                       row.channels);
        return;
    }
    for (size_t column = row.columns.first; column < row.columns.first + row.columns.count; column++) {
        struct taps taps = taps_in_image(&layer, &row, column);
        struct average average = {&layer.output, scale_at(&layer, &row, column)};
        for_each_slice(average_slice, LANES, WIDEST_SLICE, &average, &taps, row.first_pixel + column,
                       row.channels);
    }
}

static void average_table(const struct window_table *table, const struct epilogue *output) {
    for (size_t pixel = 0; pixel < table->pixels; pixel++) {
        struct taps taps = taps_in_table(table, pixel);
        size_t present = 0;
        for (size_t tap = 0; tap < taps.columns; tap++) present += !is_absent(&taps, tap);
        struct average average = {output, scale_for(present)};
        for_each_slice(average_slice, LANES, WIDEST_SLICE, &average, &taps, pixel,
                       (struct range){0, output->ldc});
    }
}

const struct window_kernels KERNEL(avg_pool) = {average_row, average_table};
