/* Layer norm and RMS norm in two stages: a row's moments, and the outputs. Only the second writes, so the
 * outputs may be the inputs. */
#include "contract.h"
#include "simd/elementary.h"
#include "storage.h"

#include <math.h>

/* Rows go through each stage a batch at a time, so that one row's reductions overlap the next one's. */
enum { BATCH_ROWS = 64, BATCH_BYTES = 8192 };

INLINE size_t rows_in_batch(size_t row_bytes) {
    const size_t rows =
        row_bytes > BATCH_BYTES / 2 ? 1 : smaller(BATCH_BYTES / (uint32_t)row_bytes, BATCH_ROWS);
    return rows < ROWS_ABREAST ? rows : rows / ROWS_ABREAST * ROWS_ABREAST;
}

/* One row, or a few short ones abreast. There each vector of a span comes from a row of its own, so that the
 * rows share their loops. */
struct norm_row {
    struct storage storage;
    const void *input, *residual;
    void *output, *sum;
    bool is_abreast;                                         /* a constant */
    size_t input_step, residual_step, output_step, sum_step; /* from each vector of a span to the next */
};

enum { MOST_NORM_COLUMNS_ABREAST = PLAIN_LOOPS ? 0 : 12 * LANES };

/* This one has no residual and no sum. */
INLINE struct norm_row plain_row_of(const halfk_norm_args *args, const struct storage storage, size_t row) {
    return (struct norm_row){storage, element_at(args->input, storage.input, row * args->input_ld),
                             NULL,    output_at(args->output, storage.output, row * args->output_ld),
                             NULL,    false,
                             LANES,   LANES,
                             LANES,   LANES};
}

INLINE struct norm_row row_of(const halfk_norm_args *args, const struct storage storage, size_t row) {
    struct norm_row found = plain_row_of(args, storage, row);
    if (args->residual) found.residual = element_at(args->residual, storage.input, row * args->residual_ld);
    if (args->sum) found.sum = output_at(args->sum, storage.input, row * args->sum_ld);
    return found;
}

/* A row that is left over stands for all that are abreast, with a `step` of 0. */
INLINE struct norm_row rows_abreast(const halfk_norm_args *args, const struct storage storage, size_t row,
                                    size_t step) {
    const struct norm_row first = row_of(args, storage, row);
    return (struct norm_row){storage,
                             first.input,
                             first.residual,
                             first.output,
                             first.sum,
                             true,
                             step * args->input_ld,
                             step * args->residual_ld,
                             step * args->output_ld,
                             step * args->sum_ld};
}

INLINE void load_values(vfloat *x, const struct norm_row *row, const struct span span) {
    load_vectors(x, row->storage.input, row->input, span.first, row->input_step, span.vectors, span.lanes);
    if (!row->residual) return;
    vfloat residual[ROWS_ABREAST];
    load_vectors(residual, row->storage.input, row->residual, span.first, row->residual_step, span.vectors,
                 span.lanes);
    UNROLLED (v, span.vectors) x[v] += residual[v];
}

/* By the spans before this one, in all the rows. */
INLINE size_t elements_done(const struct norm_row *row, const struct span span) {
    return span.first * (row->is_abreast ? ROWS_ABREAST : 1);
}

/* ---- The moments ---- */

/* For each row of a batch, an output is (x - shift) * scale + offset, before the gain and the bias. */
struct scalings {
    float shifts[BATCH_ROWS], scales[BATCH_ROWS], offsets[BATCH_ROWS];
    bool has_shifts;
};

struct moments {
    vfloat sum, squares;
};

/* Moments are taken of x * factor - origin. A small factor keeps huge squares finite, and an origin near the
 * mean keeps the variance from cancelling. */
struct frame {
    float factor, origin;
};

static const struct frame plain_frame = {1, 0};

INLINE bool is_plain(struct frame frame) { return frame.factor == 1 && frame.origin == 0; }

/* The widest vectors outrun memory, so there this stage fetches the outputs. */
INLINE void add_moments(struct moments *chains, const struct norm_row *row, struct frame frame,
                        const bool centres, const struct span span) {
    vfloat x[ROWS_ABREAST];
    if (LANES == 16)
        UNROLLED_BY (element, span.vectors * LANES, elements_per_line(row->storage))
            prefetch_to_l1(row->output, (elements_done(row, span) + element) * size_of(row->storage.output));
    load_values(x, row, span);
    UNROLLED (v, span.vectors) {
        if (!is_plain(frame))
            x[v] = padded(multiply_add(x[v], splat(frame.factor), splat(-frame.origin)), span.lanes, 0);
        if (centres) chains[v].sum += x[v];
        chains[v].squares = accumulate(chains[v].squares, x[v], x[v]);
    }
}

/* Of up to FP32_TERMS of the row's values. Only a norm that `centres` needs their sum. */
INLINE struct moments moments_of(const struct norm_row *row, size_t first, size_t end, struct frame frame,
                                 const bool centres) {
    struct moments chains[SPAN_VECTORS] = {0};
    FOR_SPANS(span, first, end, add_moments(chains, row, frame, centres, span));
    if (end - first < SPAN_ELEMENTS) return chains[0];
    UNROLLED_FROM (v, 1, SPAN_VECTORS) {
        chains[0].sum += chains[v].sum;
        chains[0].squares += chains[v].squares;
    }
    return chains[0];
}

/* The variance is the mean square less the squared mean, which cancels if the mean is large beside it. */
#define CANCELLING_RATIO 4.0f

struct statistics {
    double mean, variance;
};

INLINE struct statistics measure_in_frame(const struct norm_problem *p, const struct norm_row row,
                                          struct frame frame) {
    size_t columns = p->args.columns;
    double sum = 0, squares = 0;
    for (size_t first = 0; first < columns; first += FP32_TERMS) {
        size_t end = smaller(first + FP32_TERMS, columns);
        struct moments part = PLAIN_LOOPS || !is_plain(frame) ? moments_of(&row, first, end, frame, true)
                              : p->centres ? moments_of(&row, first, end, plain_frame, true)
                                           : moments_of(&row, first, end, plain_frame, false);
        sum += sum_lanes(part.sum);
        squares += sum_lanes(part.squares);
    }
    double mean = p->centres ? sum / (double)columns : 0;
    return (struct statistics){mean, squares / (double)columns - mean * mean};
}

/* Measures a row of any length and size: scaled down if its squares overflow, and again about its mean
 * so far if they cancel. The second such origin is the float nearest to the true mean, so no value is nearer,
 * and little can cancel. */
NOINLINE void measure_with_care(const struct norm_problem *p, struct range batch, size_t i,
                                struct scalings *scalings) {
    enum { MOST_ORIGINS = 2 };
    const float small_factor = 0x1p-72f; /* with which FP32_TERMS squares of the largest floats fit */
    struct frame frame = plain_frame;
    struct statistics found;
    for (size_t origins = 0;;) {
        WITH_STORAGE(storage, p->args, true,
                     found = measure_in_frame(p, row_of(&p->args, storage, batch.first + i), frame));
        if (!isfinite(found.variance) && is_plain(frame))
            frame.factor = small_factor;
        else if (found.mean * found.mean > CANCELLING_RATIO * found.variance && origins++ < MOST_ORIGINS)
            frame.origin += (float)found.mean;
        else
            break;
    }
    double factor = frame.factor, variance = found.variance < 0 ? 0 : found.variance;
    double scale = 1 / __builtin_sqrt(variance + p->args.epsilon * factor * factor);
    scalings->shifts[i] = frame.origin / frame.factor;
    scalings->has_shifts |= frame.origin != 0;
    scalings->scales[i] = (float)(scale * factor);
    scalings->offsets[i] = (float)(-found.mean * scale);
}

INLINE void sum_rows(const halfk_norm_args args, const struct storage storage, struct range batch,
                     const bool is_plain_row, const bool centres, vfloat *sums, vfloat *squares) {
    for (size_t i = 0; i < batch.count; i++) {
        struct norm_row row = is_plain_row ? plain_row_of(&args, storage, batch.first + i)
                                           : row_of(&args, storage, batch.first + i);
        struct moments moments = moments_of(&row, 0, args.columns, plain_frame, centres);
        sums[i] = moments.sum;
        squares[i] = moments.squares;
    }
}

INLINE void sum_rows_abreast(const halfk_norm_args args, const struct storage storage, struct range batch,
                             const bool centres, vfloat *sums, vfloat *squares) {
    for (size_t i = 0, step; i < batch.count; i += step ? ROWS_ABREAST : 1) {
        step = i + ROWS_ABREAST <= batch.count;
        const struct norm_row rows = rows_abreast(&args, storage, batch.first + i, step);
        struct moments each[ROWS_ABREAST] = {0};
        FOR_VECTORS(span, ROWS_ABREAST, 0, args.columns,
                    add_moments(each, &rows, plain_frame, centres, span));
        UNROLLED (v, ROWS_ABREAST) {
            if (centres) sums[i + v * step] = each[v].sum;
            squares[i + v * step] = each[v].squares;
        }
    }
}

/* For rows of at most FP32_TERMS. They share the vectors in which their sums become scalings. */
NOINLINE void measure_together(const struct norm_problem *p, struct range batch, struct scalings *scalings) {
    vfloat sums[BATCH_ROWS], squares[BATCH_ROWS];
    size_t last_four = (batch.count - 1) / 4 * 4;
    UNROLLED (i, 4) sums[last_four + i] = squares[last_four + i] = splat(0);
    if (p->args.columns <= MOST_NORM_COLUMNS_ABREAST && p->centres)
        WITH_STORAGE(storage, p->args, true, sum_rows_abreast(p->args, storage, batch, true, sums, squares));
    else if (p->args.columns <= MOST_NORM_COLUMNS_ABREAST)
        WITH_STORAGE(storage, p->args, true, sum_rows_abreast(p->args, storage, batch, false, sums, squares));
    else if (p->args.residual || PLAIN_LOOPS)
        WITH_STORAGE(storage, p->args, true, sum_rows(p->args, storage, batch, false, true, sums, squares));
    else if (p->centres)
        WITH_STORAGE(storage, p->args, true, sum_rows(p->args, storage, batch, true, true, sums, squares));
    else
        WITH_STORAGE(storage, p->args, true, sum_rows(p->args, storage, batch, true, false, sums, squares));
    float means[BATCH_ROWS], variances[BATCH_ROWS], per_column = 1 / (float)p->args.columns;
    store_f32(means + (batch.count - 1) / LANES * LANES, splat(0));
    store_f32(variances + (batch.count - 1) / LANES * LANES, splat(0));
    for (size_t i = 0; i < batch.count; i += 4) {
        if (p->centres) store_four_sums(means + i, sums + i);
        store_four_sums(variances + i, squares + i);
    }
    int32_t doubtful[BATCH_ROWS];
    bool any_doubtful = false;
    for (size_t i = 0; i < batch.count; i += LANES) {
        vfloat mean = p->centres ? load_f32(means + i) * per_column : splat(0),
               variance = load_f32(variances + i) * per_column - mean * mean;
        vfloat scale = 1.0f / square_root(at_least(splat(0), variance) + p->args.epsilon);
        vint is_sound = (vint)(variance < INFINITY) & (vint)(mean * mean <= CANCELLING_RATIO * variance);
        store_f32(doubtful + i, (vfloat)~is_sound);
        any_doubtful |= any_lane(~is_sound);
        store_f32(scalings->shifts + i, splat(0));
        store_f32(scalings->scales + i, scale);
        store_f32(scalings->offsets + i, -mean * scale);
    }
    for (size_t i = 0; any_doubtful && i < batch.count; i++)
        if (doubtful[i]) measure_with_care(p, batch, i, scalings);
}

/* ---- The outputs ---- */

struct transform {
    float shift[ROWS_ABREAST], scale[ROWS_ABREAST], offset[ROWS_ABREAST]; /* of each row */
    bool shifts;
    const void *gain, *bias;
    halfk_type weight_type;
    size_t bytes_to_next_batch;
};

INLINE void write_span(const struct norm_row *row, const struct transform *t, const struct span span) {
    const size_t rows = row->is_abreast ? ROWS_ABREAST : 1;
    const struct span columns = {span.first, span.vectors / rows, span.lanes};
    vfloat x[ROWS_ABREAST], gain[ROWS_ABREAST], bias[ROWS_ABREAST];
    UNROLLED_BY (element, span.vectors * LANES, elements_per_line(row->storage)) {
        size_t ahead =
            t->bytes_to_next_batch + (elements_done(row, span) + element) * size_of(row->storage.input);
        prefetch_to_l1(row->input, ahead);
        if (row->residual) prefetch_to_l1(row->residual, ahead);
    }
    load_values(x, row, span);
    if (row->sum)
        store_vectors(x, row->storage.input, row->sum, span.first, row->sum_step, span.vectors, span.lanes);
    if (t->shifts)
        UNROLLED (v, span.vectors) x[v] = padded(x[v] - t->shift[v % rows], span.lanes, 0);
    UNROLLED (v, span.vectors) {
        x[v] = multiply_add(x[v], splat(t->scale[v % rows]), splat(t->offset[v % rows]));
        gain[v] = splat(1);
    }
    if (t->gain) load_weight_span(gain, t->weight_type, t->gain, columns);
    if (t->bias) {
        load_weight_span(bias, t->weight_type, t->bias, columns);
        UNROLLED (v, span.vectors) x[v] = multiply_add(x[v], gain[v / rows], bias[v / rows]);
    } else {
        UNROLLED (v, span.vectors) x[v] *= gain[v / rows];
    }
    store_vectors(x, row->storage.output, row->output, span.first, row->output_step, span.vectors,
                  span.lanes);
}

INLINE void write_rows_abreast(const halfk_norm_args args, const struct storage storage, struct range batch,
                               const struct scalings *scalings, struct transform t) {
    t.shifts = scalings->has_shifts;
    for (size_t i = 0, step; i < batch.count; i += step ? ROWS_ABREAST : 1) {
        step = i + ROWS_ABREAST <= batch.count;
        const struct norm_row rows = rows_abreast(&args, storage, batch.first + i, step);
        UNROLLED (v, ROWS_ABREAST) {
            t.shift[v] = scalings->shifts[i + v * step];
            t.scale[v] = scalings->scales[i + v * step];
            t.offset[v] = scalings->offsets[i + v * step];
        }
        FOR_VECTORS(span, ROWS_ABREAST, 0, args.columns, write_span(&rows, &t, span));
    }
}

/* A usual batch has a gain, and no residual, sum or shift. */
INLINE void write_rows(const halfk_norm_args args, const struct storage storage, struct range batch,
                       const struct scalings *scalings, struct transform t, const bool is_usual) {
    ASSUME(!is_usual || t.gain);
    for (size_t i = 0; i < batch.count; i++) {
        struct norm_row row = is_usual ? plain_row_of(&args, storage, batch.first + i)
                                       : row_of(&args, storage, batch.first + i);
        t.shift[0] = scalings->shifts[i];
        t.shifts = !is_usual && t.shift[0] != 0;
        t.scale[0] = scalings->scales[i];
        t.offset[0] = scalings->offsets[i];
        FOR_SPANS(span, 0, args.columns, write_span(&row, &t, span));
    }
}

/* The usual batches get loops of their own, in which the weights' type and the bias need no test. */
NOINLINE void write_batch(const halfk_norm_args *args, struct range batch, const struct scalings *scalings,
                          const struct transform *weights) {
    struct transform t = *weights;
    if (args->columns <= MOST_NORM_COLUMNS_ABREAST) {
        WITH_STORAGE(storage, *args, true, write_rows_abreast(*args, storage, batch, scalings, t));
        return;
    }
    bool is_usual = !PLAIN_LOOPS && t.gain && !args->residual && !args->sum && !scalings->has_shifts;
    UNROLLED (type, HALFK_F32 + 1) {
        UNROLLED (has_bias, 2) {
            if (!is_usual || t.weight_type != (halfk_type)type || (t.bias != NULL) != has_bias) continue;
            WITH_STORAGE(storage, *args, true, write_rows(*args, storage, batch, scalings, t, true));
            return;
        }
    }
    WITH_STORAGE(storage, *args, true, write_rows(*args, storage, batch, scalings, t, false));
}

static const float *widen(halfk_type type, const void *weights, size_t count, float *floats) {
    for (size_t i = 0; i < count; i += LANES)
        store_f32(floats + i, load_weights(type, weights, i, count - i));
    return floats;
}

static void norm(const void *norm_problem, struct range rows, float *scratch) {
    NOTE_RUN(norm);
    const struct norm_problem *p = norm_problem;
    size_t columns = p->args.columns, step = rows_in_batch(columns * size_of(p->args.input_type));
    struct transform t = {.gain = p->args.gain,
                          .bias = p->args.bias,
                          .weight_type = p->args.weight_type,
                          .bytes_to_next_batch = step * p->args.input_ld * size_of(p->args.input_type)};
    if (widened_weights(&p->args) > 0) {
        t.gain = widen(t.weight_type, t.gain, columns, scratch);
        if (t.bias) t.bias = widen(t.weight_type, t.bias, columns, scratch + widened_weights(&p->args) / 2);
        t.weight_type = HALFK_F32;
    }
    for (size_t done = 0; done < rows.count; done += step) {
        struct range batch = {rows.first + done, smaller(step, rows.count - done)};
        struct scalings scalings;
        scalings.has_shifts = false;
        if (columns <= FP32_TERMS)
            measure_together(p, batch, &scalings);
        else
            for (size_t i = 0; i < batch.count; i++) measure_with_care(p, batch, i, &scalings);
        write_batch(&p->args, batch, &scalings, &t);
    }
}

const struct row_kernel KERNEL(norm) = {norm};
