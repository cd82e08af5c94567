/* Softmax in three stages: a row's maximum, the sum of its exponentials, and the outputs.
 *
 * A band is the rows that are computed together: one long row, or a few short ones abreast. There each vector
 * of a span comes from a row of its own, so that the rows share their loops, and their reductions overlap. */
#include "contract.h"
#include "simd/functions.h"
#include "simd/spans.h"

#include <math.h>
#include <string.h>

struct band {
    size_t rows; /* a constant */
    size_t columns;
    const halfk_f16 *input;
    halfk_f16 *output;
    float *kept;                    /* the exponentials, or NULL */
    size_t input_step, output_step; /* from each vector of a span to the next */
    size_t bytes_to_next_input;
};

/* As FOR_SPANS, for either kind of band. */
#define FOR_BAND(band, name, begin, end, statement)                                                          \
    do {                                                                                                     \
        if ((band).rows == 1)                                                                                \
            FOR_SPANS(name, begin, end, statement);                                                          \
        else                                                                                                 \
            FOR_VECTORS(name, ROWS_ABREAST, begin, end, statement);                                          \
    } while (0)

INLINE void load_inputs(vfloat *x, const struct band b, const struct span span) {
    load_vectors(x, HALFK_F16, b.input, span.first, b.input_step, span.vectors, span.lanes);
}

INLINE void store_outputs(const vfloat *x, const struct band b, const struct span span) {
    store_vectors(x, HALFK_F16, b.output, span.first, b.output_step, span.vectors, span.lanes);
}

INLINE float *kept_at(const struct band b, const struct span span, const size_t v) {
    return b.kept + span.first * b.rows + v * LANES;
}

/* ---- The maxima. They may miss a NaN, which shows in the sum all the same. ---- */

INLINE void raise_maxima(vfloat *largest, const struct band b, const struct span span) {
    vfloat x[ROWS_ABREAST];
    load_inputs(x, b, span);
    UNROLLED (v, span.vectors) largest[v] = at_least(padded(x[v], span.lanes, -INFINITY), largest[v]);
}

INLINE void find_tops(float *tops, const struct band b, float sink) {
    vfloat largest[ROWS_ABREAST];
    UNROLLED (v, ROWS_ABREAST) largest[v] = splat(sink);
    /* A whole vector that ends with the row is cheaper than a partial one. */
    if (b.columns < LANES)
        raise_maxima(largest, b, (struct span){0, b.rows, b.columns});
    else
        raise_maxima(largest, b, (struct span){b.columns - LANES, b.rows, LANES});
    FOR_BAND(b, span, 0, (b.columns - 1) / LANES * LANES, raise_maxima(largest, b, span));
    UNROLLED_FROM (v, b.rows, SPAN_VECTORS) largest[0] = at_least(largest[v], largest[0]);
    UNROLLED (r, b.rows) {
        float top = largest_lane(largest[r]);
        tops[r] = top == -INFINITY ? 0 : top;
    }
}

/* ---- The sums ---- */

/* e^(x - top), and 0 in the spare lanes. */
INLINE void load_exponentials(vfloat *x, const struct band b, const float *tops, const struct span span) {
    load_inputs(x, b, span);
    UNROLLED (v, span.vectors) x[v] = exponential(padded(x[v], span.lanes, -INFINITY) - tops[v % b.rows]);
}

/* The arithmetic hides the time to fetch this band's output and the next one's input. */
INLINE void add_exponentials(vfloat *sums, const struct band b, const float *tops, const struct span span) {
    UNROLLED_BY (byte, span.vectors * LANES * sizeof(halfk_f16), CACHE_LINE) {
        size_t done = span.first * b.rows * sizeof(halfk_f16) + byte;
        prefetch_to_l2(b.input, b.bytes_to_next_input + done);
        prefetch_to_l2(b.output, done);
    }
    vfloat x[ROWS_ABREAST];
    load_exponentials(x, b, tops, span);
    if (b.kept)
        UNROLLED (v, span.vectors) store_f32(kept_at(b, span, v), x[v]);
    UNROLLED (v, span.vectors) sums[v % b.rows] += x[v];
}

INLINE void find_sums(float *sums, const struct band b, const float *tops, float sink) {
    double total = 0;
    for (size_t first = 0; first < b.columns; first += SUMMED_RUN) {
        vfloat run[ROWS_ABREAST] = {0};
        FOR_BAND(b, span, first, smaller(first + SUMMED_RUN, b.columns),
                 add_exponentials(run, b, tops, span));
        if (b.rows > 1) {
            store_four_sums(sums, run);
            break;
        }
        total += sum_lanes(run[0]);
    }
    if (b.rows == 1) sums[0] = (float)total;
    if (sink != -INFINITY)
        for (size_t r = 0; r < b.rows; r++) sums[r] += exponential(splat(sink - tops[r]))[0];
    UNROLLED (r, b.rows) sums[r] = sums[r] < 1 ? 1 : sums[r]; /* as in a row that is all -infinity */
}

/* ---- The outputs ---- */

/* For x of at least 1, or NaN. With x = 2^n * m, it sums the series of atanh((m - 1) / (m + 1)). */
INLINE float logarithm(float x) {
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

INLINE void write_logarithms(const struct band b, const float *tops, const float *log_sums,
                             const struct span span) {
    vfloat x[ROWS_ABREAST];
    load_inputs(x, b, span);
    UNROLLED (v, span.vectors)
        x[v] = padded(x[v], span.lanes, tops[v % b.rows]) - tops[v % b.rows] - log_sums[v % b.rows];
    store_outputs(x, b, span);
}

INLINE void write_shares(const struct band b, const float *tops, const float *scales,
                         const struct span span) {
    vfloat x[ROWS_ABREAST];
    if (b.rows > 1 || b.kept)
        UNROLLED (v, span.vectors) x[v] = load_f32(kept_at(b, span, v));
    else
        load_exponentials(x, b, tops, span);
    UNROLLED (v, span.vectors) x[v] *= scales[v % b.rows];
    store_outputs(x, b, span);
}

INLINE void run_band(const struct band b, bool log, float sink) {
    float tops[ROWS_ABREAST], sums[ROWS_ABREAST], factors[ROWS_ABREAST];
    find_tops(tops, b, sink);
    find_sums(sums, b, tops, sink);
    if (log) {
        UNROLLED (r, b.rows) factors[r] = logarithm(sums[r]);
        FOR_BAND(b, span, 0, b.columns, write_logarithms(b, tops, factors, span));
    } else {
        UNROLLED (r, b.rows) factors[r] = 1 / sums[r];
        FOR_BAND(b, span, 0, b.columns, write_shares(b, tops, factors, span));
    }
}

/* A short row that is left over stands for all the rows of its band, and so gets the bits it would in any. */
INLINE void run_bands(const struct softmax_problem p, struct range rows, float *scratch,
                      const size_t height) {
    for (size_t row = rows.first, end = row + rows.count; row < end;) {
        bool is_full = row + height <= end;
        struct band band = {.rows = height,
                            .columns = p.args.columns,
                            .input = (const halfk_f16 *)p.args.input + row * p.args.input_ld,
                            .output = (halfk_f16 *)p.args.output + row * p.args.output_ld,
                            .kept = softmax_scratch_floats(&p.args) > 0 ? scratch : NULL,
                            .input_step = height == 1 ? LANES : is_full * p.args.input_ld,
                            .output_step = height == 1 ? LANES : is_full * p.args.output_ld,
                            .bytes_to_next_input = height * p.args.input_ld * sizeof(halfk_f16)};
        run_band(band, p.args.log, p.sink);
        row += is_full ? height : 1;
    }
}

static void softmax(const void *softmax_problem, struct range rows, float *scratch) {
    const struct softmax_problem *p = softmax_problem;
    if (SPAN_VECTORS > 1 && p->args.columns <= MOST_COLUMNS_ABREAST)
        run_bands(*p, rows, scratch, ROWS_ABREAST);
    else
        run_bands(*p, rows, scratch, 1);
}

const struct row_kernel KERNEL(softmax) = {softmax};
