/* Softmax in three stages: a row's maximum, the sum of its exponentials, and the outputs.
 *
 * A band is the rows that are computed together: one long row, or a few short ones abreast. There each vector
 * of a span comes from a row of its own, so that the rows share their loops, and their reductions overlap. */
#include "contract.h"
#include "simd/elementary.h"
#include "storage.h"

struct band {
    size_t rows; /* a constant */
    size_t columns;
    struct storage storage;
    const void *input;
    void *output;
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
    load_vectors(x, b.storage.input, b.input, span.first, b.input_step, span.vectors, span.lanes);
}

INLINE void store_outputs(const vfloat *x, const struct band b, const struct span span) {
    store_vectors(x, b.storage.output, b.output, span.first, b.output_step, span.vectors, span.lanes);
}

/* A long row of floats has room for its own exponentials. */
INLINE bool keeps_in_output(const struct band b) { return b.rows == 1 && b.storage.output == HALFK_F32; }

INLINE float *kept_at(const struct band b, const struct span span, const size_t v) {
    return b.kept + span.first * b.rows + v * LANES;
}

/* ---- The maxima. They may miss a NaN, which shows in the sum all the same. ---- */

INLINE void raise_maxima(vfloat *largest, const struct band b, const struct span span) {
    vfloat x[ROWS_ABREAST];
    load_inputs(x, b, span);
    UNROLLED (v, span.vectors) largest[v] = at_least(padded(x[v], span.lanes, -INFINITY), largest[v]);
}

INLINE void find_maxima(float *maxima, const struct band b, const struct softmax_problem *p) {
    vfloat largest[ROWS_ABREAST];
    UNROLLED (v, ROWS_ABREAST) largest[v] = splat(p->sink);
    /* A whole vector that ends with the row is cheaper than a partial one. */
    if (b.columns < LANES)
        raise_maxima(largest, b, (struct span){0, b.rows, b.columns});
    else
        raise_maxima(largest, b, (struct span){b.columns - LANES, b.rows, LANES});
    FOR_BAND(b, span, 0, (b.columns - 1) / LANES * LANES, raise_maxima(largest, b, span));
    UNROLLED_FROM (v, b.rows, SPAN_VECTORS) largest[0] = at_least(largest[v], largest[0]);
    UNROLLED (r, b.rows) {
        float maximum = largest_lane(largest[r]);
        maxima[r] = maximum == -INFINITY && !p->args.masked_rows_are_nan ? 0 : maximum;
    }
}

/* ---- The sums ---- */

INLINE vfloat exp_for(const struct storage storage, vfloat x) {
    return storage.only_halves ? exponential(x) : precise_exp(x);
}

/* e^(x - maximum), and 0 in the spare lanes. */
INLINE void load_exponentials(vfloat *x, const struct band b, const float *maxima, const struct span span) {
    load_inputs(x, b, span);
    UNROLLED (v, span.vectors)
        x[v] = exp_for(b.storage, padded(x[v], span.lanes, -INFINITY) - maxima[v % b.rows]);
}

/* The arithmetic hides the time to fetch this band's output and the next one's input. */
INLINE void add_exponentials(vfloat *sums, const struct band b, const float *maxima, const struct span span) {
    UNROLLED_BY (element, span.vectors * LANES, elements_per_line(b.storage)) {
        size_t done = span.first * b.rows + element;
        prefetch_to_l2(b.input, b.bytes_to_next_input + done * size_of(b.storage.input));
        prefetch_to_l2(b.output, done * size_of(b.storage.output));
    }
    vfloat x[ROWS_ABREAST];
    load_exponentials(x, b, maxima, span);
    if (b.kept && keeps_in_output(b))
        store_outputs(x, b, span);
    else if (b.kept)
        UNROLLED (v, span.vectors) store_f32(kept_at(b, span, v), x[v]);
    UNROLLED (v, span.vectors) sums[v % b.rows] += x[v];
}

INLINE void find_sums(float *sums, const struct band b, const float *maxima, float sink) {
    double total = 0;
    for (size_t first = 0; first < b.columns; first += FP32_TERMS) {
        vfloat partial[ROWS_ABREAST] = {0};
        FOR_BAND(b, span, first, smaller(first + FP32_TERMS, b.columns),
                 add_exponentials(partial, b, maxima, span));
        if (b.rows > 1) {
            store_four_sums(sums, partial);
            break;
        }
        total += sum_lanes(partial[0]);
    }
    if (b.rows == 1) sums[0] = (float)total;
    if (sink != -INFINITY)
        for (size_t r = 0; r < b.rows; r++) sums[r] += exp_for(b.storage, splat(sink - maxima[r]))[0];
    UNROLLED (r, b.rows) sums[r] = sums[r] < 1 ? 1 : sums[r]; /* as in a row that is all -infinity */
}

/* ---- The outputs ---- */

INLINE void write_logarithms(const struct band b, const float *maxima, const float *log_sums,
                             const struct span span) {
    vfloat x[ROWS_ABREAST];
    load_inputs(x, b, span);
    UNROLLED (v, span.vectors)
        x[v] = padded(x[v], span.lanes, maxima[v % b.rows]) - maxima[v % b.rows] - log_sums[v % b.rows];
    store_outputs(x, b, span);
}

INLINE void write_probabilities(const struct band b, const float *maxima, const float *scales,
                                const struct span span) {
    vfloat x[ROWS_ABREAST];
    if (keeps_in_output(b))
        load_span(x, HALFK_F32, b.output, span);
    else if (b.rows > 1 || b.kept)
        UNROLLED (v, span.vectors) x[v] = load_f32(kept_at(b, span, v));
    else
        load_exponentials(x, b, maxima, span);
    UNROLLED (v, span.vectors) x[v] *= scales[v % b.rows];
    store_outputs(x, b, span);
}

INLINE void run_band(const struct band b, const struct softmax_problem *p) {
    float maxima[ROWS_ABREAST], sums[ROWS_ABREAST], factors[ROWS_ABREAST];
    find_maxima(maxima, b, p);
    find_sums(sums, b, maxima, p->sink);
    if (p->args.log) {
        vfloat logarithms = splat(1);
        UNROLLED (r, b.rows) logarithms[r] = sums[r];
        logarithms = precise_log(logarithms);
        UNROLLED (r, b.rows) factors[r] = logarithms[r];
        FOR_BAND(b, span, 0, b.columns, write_logarithms(b, maxima, factors, span));
    } else {
        UNROLLED (r, b.rows) factors[r] = 1 / sums[r];
        FOR_BAND(b, span, 0, b.columns, write_probabilities(b, maxima, factors, span));
    }
}

/* A short row that is left over stands for all the rows of its band, and so gets the bits it would in any. */
INLINE void run_bands(const struct softmax_problem p, struct range rows, float *scratch,
                      const struct storage storage, const size_t height) {
    for (size_t row = rows.first, end = row + rows.count; row < end;) {
        bool is_full = row + height <= end;
        struct band band = {.rows = height,
                            .columns = p.args.columns,
                            .storage = storage,
                            .input = element_at(p.args.input, storage.input, row * p.args.input_ld),
                            .output = output_at(p.args.output, storage.output, row * p.args.output_ld),
                            .kept = softmax_scratch_floats(&p.args) > 0 ? scratch : NULL,
                            .input_step = height == 1 ? LANES : is_full * p.args.input_ld,
                            .output_step = height == 1 ? LANES : is_full * p.args.output_ld,
                            .bytes_to_next_input = height * p.args.input_ld * size_of(storage.input)};
        if (keeps_in_output(band)) band.kept = p.args.log ? NULL : band.output;
        run_band(band, &p);
        row += is_full ? height : 1;
    }
}

static void softmax(const void *softmax_problem, struct range rows, float *scratch) {
    NOTE_RUN(softmax);
    const struct softmax_problem *p = softmax_problem;
    if (SPAN_VECTORS > 1 && p->args.columns <= MOST_COLUMNS_ABREAST)
        WITH_STORAGE(storage, p->args, false, run_bands(*p, rows, scratch, storage, ROWS_ABREAST));
    else
        WITH_STORAGE(storage, p->args, false, run_bands(*p, rows, scratch, storage, 1));
}

const struct row_kernel KERNEL(softmax) = {softmax};
