/* Average pooling, with fp32 sums. */
#include "taps.h"

/* Each addition to a long fp32 sum of like values rounds the same way, until even a constant drifts. So a
 * large window is summed in runs, and the runs in double. */
enum { LONGEST_RUN = 256 };

typedef double vdouble __attribute__((vector_size(2 * sizeof(vfloat))));

INLINE void add_taps(vfloat *sums, const struct pass pass, const struct taps *taps, struct range rows,
                     struct range columns, const struct slice slice) {
    UNROLLED (v, slice.vectors) sums[v] = splat(0);
    ROLLED for (size_t r = rows.first; r < rows.first + rows.count; r++) {
        ROLLED for (size_t c = columns.first; c < columns.first + columns.count; c++) {
            const void *tap = tap_at(pass, taps, r, c);
            if (pass.listed && !tap) continue;
            UNROLLED (v, slice.vectors) {
                vfloat x = load_as(pass.input_type, tap, slice.input + v * slice.input_step,
                                   pass.reads_whole ? LANES : slice.count);
                /* AMD's adders also do the conversions, while its FMA units are idle. */
                sums[v] = pass.input_type == HALFK_F16 ? accumulate(sums[v], x, splat(1)) : sums[v] + x;
            }
        }
    }
}

INLINE void add_runs(vfloat *sums, const struct pass pass, const struct taps *taps,
                     const struct slice slice) {
    vdouble totals[WIDE_SLICE];
    UNROLLED (v, slice.vectors) totals[v] = (vdouble){0};
    size_t rows = larger(LONGEST_RUN / taps->columns, 1);
    ROLLED for (size_t r = 0; r < taps->rows; r += rows) {
        ROLLED for (size_t c = 0; c < taps->columns; c += LONGEST_RUN) {
            add_taps(sums, pass, taps, (struct range){r, smaller(rows, taps->rows - r)},
                     (struct range){c, smaller(LONGEST_RUN, taps->columns - c)}, slice);
            UNROLLED (v, slice.vectors) totals[v] += __builtin_convertvector(sums[v], vdouble);
        }
    }
    UNROLLED (v, slice.vectors) sums[v] = __builtin_convertvector(totals[v], vfloat);
}

INLINE void average_slice(const struct pass pass, const struct taps *taps, const struct slice slice) {
    vfloat sums[WIDE_SLICE];
    if (__builtin_expect(taps->rows * taps->columns <= LONGEST_RUN, 1))
        add_taps(sums, pass, taps, (struct range){0, taps->rows}, (struct range){0, taps->columns}, slice);
    else
        add_runs(sums, pass, taps, slice);
    UNROLLED (v, slice.vectors)
        store_as(pass.output_type, slice.output, v * slice.output_step,
                 pass.output_type == HALFK_F16 ? sums[v] * slice.scale : sums[v], slice.count);
}

static void average_block(const struct pool_block *block) {
    pool_block(average_slice, LANES, (struct pass){HALFK_F16, HALFK_F16, .reads_whole = false}, block);
}

static void sum_to_partials(const struct pool_block *block) {
    pool_block(average_slice, LANES, (struct pass){HALFK_F16, HALFK_F32, .reads_whole = false}, block);
}

static void average_partials(const struct pool_block *block) {
    pool_block(average_slice, LANES, (struct pass){HALFK_F32, HALFK_F16, .reads_whole = true}, block);
}

static void average_table(const struct window_table *table, halfk_f16 *output, size_t channels) {
    for (size_t pixel = 0; pixel < table->pixels; pixel++) {
        size_t present = 0;
        ROLLED for (size_t t = 0; t < table->taps; t++) present +=
            table->pointers[pixel * table->taps + t] != NULL;
        pool_listed_pixel(average_slice, LANES, table, pixel, output, channels, average_scale(present));
    }
}

const struct pool_kernels KERNEL(avg_pool) = {.lanes = LANES,
                                              .whole = average_block,
                                              .first = sum_to_partials,
                                              .second = average_partials,
                                              .partial_type = HALFK_F32,
                                              .table = average_table};
