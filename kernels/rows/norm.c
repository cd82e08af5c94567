/* Layer norm and RMS norm in two stages: a row's moments, and the outputs. Only the second writes, so the
 * outputs may be the inputs. */
#include "contract.h"
#include "simd/spans.h"

struct norm_row {
    const halfk_f16 *input, *residual;
    halfk_f16 *output, *sum;
    size_t bytes_to_next_input, bytes_to_next_residual;
};

/* An output is (x - shift) * scale + offset, before the gain and the bias. */
struct scaling {
    float shift, scale, offset;
};

INLINE void load_values(vfloat *x, const struct norm_row *row, const struct span span) {
    load_span(x, HALFK_F16, row->input, span);
    if (!row->residual) return;
    vfloat residual[SPAN_VECTORS];
    load_span(residual, HALFK_F16, row->residual, span);
    UNROLLED (v, span.vectors) x[v] += residual[v];
}

INLINE void add_moments(vfloat *sums, vfloat *squares, const struct norm_row *row, float shift,
                        const struct span span) {
    vfloat x[SPAN_VECTORS];
    load_values(x, row, span);
    if (shift != 0)
        UNROLLED (v, span.vectors) x[v] = padded(x[v] - shift, span.lanes, 0);
    UNROLLED (v, span.vectors) {
        sums[v] += x[v];
        squares[v] = multiply_add(x[v], x[v], squares[v]);
    }
}

struct moments {
    double sum, squares;
};

/* Of the row's values, less `shift`. */
INLINE struct moments moments_about(const struct norm_row *row, size_t columns, float shift) {
    struct moments total = {0, 0};
    for (size_t first = 0; first < columns; first += SUMMED_RUN) {
        vfloat sums[SPAN_VECTORS] = {0}, squares[SPAN_VECTORS] = {0};
        FOR_SPANS(span, first, smaller(first + SUMMED_RUN, columns),
                  add_moments(sums, squares, row, shift, span));
        UNROLLED_FROM (v, 1, SPAN_VECTORS) {
            sums[0] += sums[v];
            squares[0] += squares[v];
        }
        total.sum += sum_lanes(sums[0]);
        total.squares += sum_lanes(squares[0]);
    }
    return total;
}

/* The variance is the mean square less the squared mean, which cancels if the mean is large beside the
 * deviation. Such a row is measured again, about its mean so far. By the third time that is the nearest float
 * to the true mean, from which no value is nearer. */
INLINE struct scaling scaling_of(const struct norm_problem *p, const struct norm_row *row,
                                 double per_column) {
    enum { MOST_PASSES = 3 };
    float shift = 0;
    for (size_t pass = 1;; pass++) {
        struct moments moments = moments_about(row, p->args.columns, shift);
        double mean = p->centres ? moments.sum * per_column : 0;
        double variance = moments.squares * per_column - mean * mean;
        if (mean * mean > 4 * variance && pass < MOST_PASSES) {
            shift = (float)(shift + mean);
            continue;
        }
        float scale = 1 / __builtin_sqrtf((float)(variance < 0 ? 0 : variance) + p->args.epsilon);
        return (struct scaling){shift, scale, (float)-mean * scale};
    }
}

INLINE void write_span(const halfk_norm_args *args, const struct norm_row *row, struct scaling scaling,
                       const struct span span) {
    vfloat x[SPAN_VECTORS], weight[SPAN_VECTORS];
    UNROLLED_BY (byte, span.vectors * LANES * sizeof(halfk_f16), CACHE_LINE) {
        prefetch_to_l1(row->input + span.first, row->bytes_to_next_input + byte);
        if (row->residual) prefetch_to_l1(row->residual + span.first, row->bytes_to_next_residual + byte);
    }
    load_values(x, row, span);
    if (row->sum) store_span(x, HALFK_F16, row->sum, span);
    if (scaling.shift != 0)
        UNROLLED (v, span.vectors) x[v] -= scaling.shift;
    UNROLLED (v, span.vectors)
        x[v] = padded(multiply_add(x[v], splat(scaling.scale), splat(scaling.offset)), span.lanes, 0);
    if (args->gain) {
        load_span(weight, args->weight_type, args->gain, span);
        UNROLLED (v, span.vectors) x[v] *= weight[v];
    }
    if (args->bias) {
        load_span(weight, args->weight_type, args->bias, span);
        UNROLLED (v, span.vectors) x[v] += weight[v];
    }
    store_span(x, HALFK_F16, row->output, span);
}

INLINE struct norm_row row_of(const halfk_norm_args *args, struct range group, size_t i) {
    size_t row = group.first + i, group_bytes = group.count * sizeof(halfk_f16);
    return (struct norm_row){args->input + row * args->input_ld,
                             args->residual ? args->residual + row * args->residual_ld : NULL,
                             args->output + row * args->output_ld,
                             args->sum ? args->sum + row * args->sum_ld : NULL,
                             group_bytes * args->input_ld,
                             group_bytes * args->residual_ld};
}

static void norm(const void *norm_problem, struct range rows, float *scratch) {
    const struct norm_problem p = *(const struct norm_problem *)norm_problem;
    size_t step = rows_in_group(p.args.columns / 4 + 1); /* rows of halves, with no floats beside them */
    double per_column = 1 / (double)p.args.columns;
    (void)scratch;
    for (size_t done = 0; done < rows.count; done += step) {
        struct range group = {rows.first + done, smaller(step, rows.count - done)};
        struct scaling scalings[GROUP_ROWS];
        for (size_t i = 0; i < group.count; i++) {
            struct norm_row row = row_of(&p.args, group, i);
            scalings[i] = scaling_of(&p, &row, per_column);
        }
        for (size_t i = 0; i < group.count; i++) {
            struct norm_row row = row_of(&p.args, group, i);
            struct scaling scaling = scalings[i];
            FOR_SPANS(span, 0, p.args.columns, write_span(&p.args, &row, scaling, span));
        }
    }
}

const struct row_kernel KERNEL(norm) = {norm};
