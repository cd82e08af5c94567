/* Softmax in three stages: a row's maximum, the sum of its exponentials, and the outputs. */
#include "contract.h"
#include "simd/functions.h"
#include "simd/spans.h"

#include <math.h>
#include <string.h>

/* It may miss a NaN, which shows in the sum all the same. */
INLINE float row_maximum(const halfk_f16 *row, size_t columns) {
    if (columns < LANES) return largest_lane(padded(load_f16_part(row, columns), columns, -INFINITY));
    vfloat largest[SPAN_VECTORS];
    UNROLLED (v, SPAN_VECTORS) largest[v] = load_f16(row + columns - LANES);
    size_t i = 0;
    for (; i + SPAN_ELEMENTS <= columns; i += SPAN_ELEMENTS)
        UNROLLED (v, SPAN_VECTORS) largest[v] = at_least(load_f16(row + i + v * LANES), largest[v]);
    for (; i + LANES <= columns; i += LANES) largest[0] = at_least(load_f16(row + i), largest[0]);
    UNROLLED_FROM (v, 1, SPAN_VECTORS) largest[0] = at_least(largest[v], largest[0]);
    return largest_lane(largest[0]);
}

/* e^(x - top), and 0 in the spare lanes. */
INLINE void load_exponentials(vfloat *x, const halfk_f16 *row, float top, const struct span span) {
    load_span(x, HALFK_F16, row, span);
    UNROLLED (v, span.vectors) x[v] = exponential(padded(x[v], span.lanes, -INFINITY) - top);
}

/* One row's buffers. The arithmetic of the second stage hides the time to fetch the last two. */
struct softmax_row {
    const halfk_f16 *input;
    float *kept; /* or NULL */
    halfk_f16 *output;
    size_t bytes_to_next_input;
};

INLINE vfloat sum_span(const struct softmax_row *row, float top, const struct span span) {
    vfloat x[SPAN_VECTORS];
    UNROLLED_BY (byte, span.vectors * LANES * sizeof(halfk_f16), CACHE_LINE) {
        prefetch_to_l2(row->input + span.first, row->bytes_to_next_input + byte);
        prefetch_to_l2(row->output + span.first, byte);
    }
    load_exponentials(x, row->input, top, span);
    if (row->kept)
        UNROLLED (v, span.vectors) store_f32(row->kept + span.first + v * LANES, x[v]);
    UNROLLED_FROM (v, 1, span.vectors) x[0] += x[v];
    return x[0];
}

INLINE float row_sum(const struct softmax_row *row, size_t columns, float top) {
    double total = 0;
    for (size_t first = 0; first < columns; first += SUMMED_RUN) {
        vfloat sums = splat(0);
        FOR_SPANS(span, first, smaller(first + SUMMED_RUN, columns), sums += sum_span(row, top, span));
        total += sum_lanes(sums);
    }
    return (float)total;
}

/* For x of at least 1, or NaN. With x = 2^n * m, it sums the series of atanh((m - 1) / (m + 1)). */
static float logarithm(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint32_t exponent = (bits >> 23 & 0xFF) - 127;
    bits -= exponent << 23;
    float m;
    memcpy(&m, &bits, sizeof m);
    float z = (m - 1) / (m + 1), series = 0;
    UNROLLED (k, 6) series = series * (z * z) + 2.0f / (float)(11 - 2 * k);
    return isnan(x) ? x : (float)exponent * 0.693147181f + z * series;
}

INLINE void write_shares(const struct softmax_row *row, float top, float scale, const struct span span) {
    vfloat x[SPAN_VECTORS];
    if (row->kept)
        UNROLLED (v, span.vectors) x[v] = load_f32(row->kept + span.first + v * LANES);
    else
        load_exponentials(x, row->input, top, span);
    UNROLLED (v, span.vectors) x[v] *= scale;
    store_span(x, HALFK_F16, row->output, span);
}

INLINE void write_logarithms(const struct softmax_row *row, float top, float log_sum,
                             const struct span span) {
    vfloat x[SPAN_VECTORS];
    load_span(x, HALFK_F16, row->input, span);
    UNROLLED (v, span.vectors) x[v] = padded(x[v], span.lanes, top) - top - log_sum;
    store_span(x, HALFK_F16, row->output, span);
}

INLINE struct softmax_row row_of(const halfk_softmax_args *args, struct range group, size_t i,
                                 float *scratch) {
    size_t row = group.first + i, kept = kept_columns(args);
    return (struct softmax_row){args->input + row * args->input_ld, kept ? scratch + i * kept : NULL,
                                args->output + row * args->output_ld,
                                group.count * args->input_ld * sizeof(halfk_f16)};
}

INLINE void run_group(const halfk_softmax_args *args, float sink, struct range group, float *scratch) {
    size_t columns = args->columns;
    float tops[GROUP_ROWS], sums[GROUP_ROWS];
    for (size_t i = 0; i < group.count; i++) {
        float top = row_maximum(row_of(args, group, i, scratch).input, columns);
        if (top < sink) top = sink;
        tops[i] = top == -INFINITY ? 0 : top;
    }
    for (size_t i = 0; i < group.count; i++) {
        struct softmax_row row = row_of(args, group, i, scratch);
        float sum = row_sum(&row, columns, tops[i]);
        if (sink != -INFINITY) sum += exponential(splat(sink - tops[i]))[0];
        sums[i] = sum == 0 ? 1 : sum; /* only a row that is all -infinity sums to less than 1 */
    }
    for (size_t i = 0; i < group.count; i++) {
        struct softmax_row row = row_of(args, group, i, scratch);
        if (args->log) {
            float log_sum = logarithm(sums[i]);
            FOR_SPANS(span, 0, columns, write_logarithms(&row, tops[i], log_sum, span));
        } else {
            float top = tops[i], scale = 1 / sums[i];
            FOR_SPANS(span, 0, columns, write_shares(&row, top, scale, span));
        }
    }
}

static void softmax(const void *softmax_problem, struct range rows, float *scratch) {
    const struct softmax_problem p = *(const struct softmax_problem *)softmax_problem;
    size_t step = rows_in_group(p.args.columns);
    for (size_t done = 0; done < rows.count; done += step)
        run_group(&p.args, p.sink, (struct range){rows.first + done, smaller(step, rows.count - done)},
                  scratch);
}

const struct row_kernel KERNEL(softmax) = {softmax};
