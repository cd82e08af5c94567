/* Layer norm and RMS norm in two stages: a row's moments, and the outputs. Only the second writes, so the
 * outputs may be the inputs. */
#include "contract.h"
#include "simd/effort.h"
#include "simd/spans.h"

/* Rows go through each stage a group at a time, so that one row's reductions overlap the next one's. */
enum { GROUP_ROWS = 16, GROUP_ELEMENTS = 4096 };

INLINE size_t rows_in_group(size_t columns) {
    return columns > GROUP_ELEMENTS / 2 ? 1 : smaller(GROUP_ELEMENTS / (uint32_t)columns, GROUP_ROWS);
}

struct norm_row {
    const halfk_f16 *input, *residual;
    halfk_f16 *output, *sum;
};

INLINE struct norm_row row_of(const halfk_norm_args *args, size_t row) {
    return (struct norm_row){(const halfk_f16 *)args->input + row * args->input_ld,
                             args->residual ? (const halfk_f16 *)args->residual + row * args->residual_ld
                                            : NULL,
                             (halfk_f16 *)args->output + row * args->output_ld,
                             args->sum ? (halfk_f16 *)args->sum + row * args->sum_ld : NULL};
}

INLINE void load_values(vfloat *x, const struct norm_row *row, const struct span span) {
    load_span(x, HALFK_F16, row->input, span);
    if (!row->residual) return;
    vfloat residual[SPAN_VECTORS];
    load_span(residual, HALFK_F16, row->residual, span);
    UNROLLED (v, span.vectors) x[v] += residual[v];
}

/* ---- The moments ---- */

/* For each row of a group, an output is (x - shift) * scale + offset, before the gain and the bias. */
struct scalings {
    float shifts[GROUP_ROWS], scales[GROUP_ROWS], offsets[GROUP_ROWS];
    bool has_shifts;
};

struct moments {
    vfloat sum, squares;
};

/* The widest vectors outrun memory, so there this stage fetches the outputs. */
INLINE void add_moments(struct moments *chains, const struct norm_row *row, float shift, const bool centres,
                        const struct span span) {
    vfloat x[SPAN_VECTORS];
    if (LANES == 16)
        UNROLLED_BY (byte, span.vectors * LANES * sizeof(halfk_f16), CACHE_LINE)
            prefetch_to_l1(row->output + span.first, byte);
    load_values(x, row, span);
    UNROLLED (v, span.vectors) {
        if (shift != 0) x[v] = padded(x[v] - shift, span.lanes, 0);
        if (centres) chains[v].sum += x[v];
        chains[v].squares = accumulate(chains[v].squares, x[v], x[v]);
    }
}

/* Of up to SUMMED_RUN of the row's values, less `shift`. Only a norm that `centres` needs their sum. */
INLINE struct moments moments_of(const struct norm_row *row, size_t first, size_t end, float shift,
                                 const bool centres) {
    struct moments chains[SPAN_VECTORS] = {0};
    FOR_SPANS(span, first, end, add_moments(chains, row, shift, centres, span));
    if (end - first < SPAN_ELEMENTS) return chains[0];
    UNROLLED_FROM (v, 1, SPAN_VECTORS) {
        chains[0].sum += chains[v].sum;
        chains[0].squares += chains[v].squares;
    }
    return chains[0];
}

/* The variance is the mean square less the squared mean, which cancels if the mean is large beside it. */
INLINE bool cancels(float mean, float variance) { return mean * mean > 4 * variance; }

/* Measures a row of any length, and again about its mean so far if need be. By the third time that is the
 * float nearest to the true mean, so no value is nearer, and little can cancel. */
NOINLINE void measure_with_care(const struct norm_problem *p, struct range group, size_t i,
                                struct scalings *scalings) {
    enum { MOST_PASSES = 3 };
    struct norm_row row = row_of(&p->args, group.first + i);
    size_t columns = p->args.columns;
    float shift = 0, mean = 0, variance = 0;
    for (size_t pass = 0; pass == 0 || (pass < MOST_PASSES && cancels(mean, variance)); pass++) {
        double sum = 0, squares = 0;
        shift += mean;
        for (size_t first = 0; first < columns; first += SUMMED_RUN) {
            size_t end = smaller(first + SUMMED_RUN, columns);
            struct moments run = PLAIN_LOOPS || shift != 0 ? moments_of(&row, first, end, shift, true)
                                 : p->centres              ? moments_of(&row, first, end, 0, true)
                                                           : moments_of(&row, first, end, 0, false);
            sum += sum_lanes(run.sum);
            squares += sum_lanes(run.squares);
        }
        mean = p->centres ? (float)(sum / (double)columns) : 0;
        variance = (float)(squares / (double)columns - (double)mean * mean);
    }
    scalings->shifts[i] = shift;
    scalings->has_shifts |= shift != 0;
    scalings->scales[i] = 1 / __builtin_sqrtf((variance < 0 ? 0 : variance) + p->args.epsilon);
    scalings->offsets[i] = -mean * scalings->scales[i];
}

INLINE void sum_rows(const halfk_norm_args *args, struct range group, const bool has_residual,
                     const bool centres, vfloat *sums, vfloat *squares) {
    size_t columns = args->columns;
    struct norm_row row = row_of(args, group.first);
    for (size_t i = 0; i < group.count; i++) {
        struct norm_row next = {row.input + i * args->input_ld,
                                .residual = has_residual ? row.residual + i * args->residual_ld : NULL,
                                .output = row.output + i * args->output_ld};
        struct moments moments = moments_of(&next, 0, columns, 0, centres);
        sums[i] = moments.sum;
        squares[i] = moments.squares;
    }
}

/* For rows of at most SUMMED_RUN. They share the vectors in which their sums become scalings. */
NOINLINE void measure_together(const struct norm_problem *p, struct range group, struct scalings *scalings) {
    vfloat sums[GROUP_ROWS], squares[GROUP_ROWS];
    size_t last_four = (group.count - 1) / 4 * 4;
    UNROLLED (i, 4) sums[last_four + i] = squares[last_four + i] = splat(0);
    if (p->args.residual || PLAIN_LOOPS)
        sum_rows(&p->args, group, p->args.residual, true, sums, squares);
    else if (p->centres)
        sum_rows(&p->args, group, false, true, sums, squares);
    else
        sum_rows(&p->args, group, false, false, sums, squares);
    float means[GROUP_ROWS] = {0}, variances[GROUP_ROWS] = {0}, per_column = 1 / (float)p->args.columns;
    for (size_t i = 0; i < group.count; i += 4) {
        if (p->centres) store_four_sums(means + i, sums + i);
        store_four_sums(variances + i, squares + i);
    }
    for (size_t i = 0; i < group.count; i += LANES) {
        vfloat mean = load_f32(means + i) * per_column,
               variance = load_f32(variances + i) * per_column - mean * mean;
        vfloat scale = 1.0f / square_root(at_least(splat(0), variance) + p->args.epsilon);
        store_f32(means + i, mean);
        store_f32(variances + i, variance);
        store_f32(scalings->shifts + i, splat(0));
        store_f32(scalings->scales + i, scale);
        store_f32(scalings->offsets + i, -mean * scale);
    }
    for (size_t i = 0; p->centres && i < group.count; i++)
        if (cancels(means[i], variances[i])) measure_with_care(p, group, i, scalings);
}

/* ---- The outputs ---- */

struct transform {
    float shift, scale, offset;
    const void *gain, *bias;
    halfk_type weight_type;
    size_t bytes_to_next_group;
};

INLINE void write_span(const struct norm_row *row, const struct transform *t, const struct span span) {
    vfloat x[SPAN_VECTORS], gain[SPAN_VECTORS], bias[SPAN_VECTORS];
    UNROLLED_BY (byte, span.vectors * LANES * sizeof(halfk_f16), CACHE_LINE) {
        prefetch_to_l1(row->input + span.first, t->bytes_to_next_group + byte);
        if (row->residual) prefetch_to_l1(row->residual + span.first, t->bytes_to_next_group + byte);
    }
    load_values(x, row, span);
    if (row->sum) store_span(x, HALFK_F16, row->sum, span);
    if (t->shift != 0)
        UNROLLED (v, span.vectors) x[v] = padded(x[v] - t->shift, span.lanes, 0);
    UNROLLED (v, span.vectors) {
        x[v] = multiply_add(x[v], splat(t->scale), splat(t->offset));
        gain[v] = splat(1);
    }
    if (t->gain) load_span(gain, t->weight_type, t->gain, span);
    if (t->bias) {
        load_span(bias, t->weight_type, t->bias, span);
        UNROLLED (v, span.vectors) x[v] = multiply_add(x[v], gain[v], bias[v]);
    } else {
        UNROLLED (v, span.vectors) x[v] *= gain[v];
    }
    store_span(x, HALFK_F16, row->output, span);
}

/* A usual group has a gain, and no residual, sum or shift. */
INLINE void write_rows(const halfk_norm_args *args, struct range group, const struct scalings *scalings,
                       struct transform t, const bool is_usual) {
    struct norm_row first = row_of(args, group.first);
    size_t columns = args->columns, input_ld = args->input_ld, output_ld = args->output_ld;
    ASSUME(!is_usual || t.gain);
    for (size_t i = 0; i < group.count; i++) {
        struct norm_row row =
            is_usual ? (struct norm_row){first.input + i * input_ld, .output = first.output + i * output_ld}
                     : row_of(args, group.first + i);
        t.shift = is_usual ? 0 : scalings->shifts[i];
        t.scale = scalings->scales[i];
        t.offset = scalings->offsets[i];
        FOR_SPANS(span, 0, columns, write_span(&row, &t, span));
    }
}

/* The usual groups get loops of their own, in which the weights' type and the bias need no test. */
NOINLINE void write_group(const halfk_norm_args *args, struct range group, const struct scalings *scalings,
                          const struct transform *weights) {
    struct transform t = *weights;
    bool is_usual = !PLAIN_LOOPS && t.gain && !args->residual && !args->sum && !scalings->has_shifts;
    UNROLLED (type, HALFK_F32 + 1) {
        UNROLLED (has_bias, 2) {
            if (!is_usual || t.weight_type != (halfk_type)type || (t.bias != NULL) != has_bias) continue;
            write_rows(args, group, scalings, t, true);
            return;
        }
    }
    write_rows(args, group, scalings, t, false);
}

static const float *widen(const void *halves, size_t count, float *floats) {
    for (size_t i = 0; i < count; i += LANES) store_f32(floats + i, load_as(HALFK_F16, halves, i, count - i));
    return floats;
}

static void norm(const void *norm_problem, struct range rows, float *scratch) {
    const struct norm_problem *p = norm_problem;
    size_t columns = p->args.columns, step = rows_in_group(columns);
    struct transform t = {.gain = p->args.gain,
                          .bias = p->args.bias,
                          .weight_type = p->args.weight_type,
                          .bytes_to_next_group = step * p->args.input_ld * sizeof(halfk_f16)};
    if (widened_weights(&p->args) > 0) {
        t.gain = widen(t.gain, columns, scratch);
        if (t.bias) t.bias = widen(t.bias, columns, scratch + widened_weights(&p->args) / 2);
        t.weight_type = HALFK_F32;
    }
    for (size_t done = 0; done < rows.count; done += step) {
        struct range group = {rows.first + done, smaller(step, rows.count - done)};
        struct scalings scalings;
        scalings.has_shifts = false;
        if (columns <= SUMMED_RUN)
            measure_together(p, group, &scalings);
        else
            for (size_t i = 0; i < group.count; i++) measure_with_care(p, group, i, &scalings);
        write_group(&p->args, group, &scalings, &t);
    }
}

const struct row_kernel KERNEL(norm) = {norm};
