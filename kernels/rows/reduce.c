/* Reductions along contiguous rows, where the axis is innermost, and otherwise down columns. A minimum is
 * found as the maximum of the negated values. */
#include "contract.h"
#include "elementwise/contract.h"
#include "simd/elementary.h"
#include "simd/half_max.h"
#include "simd/spans.h"

#include <string.h>

/* What a loop gathers. */
enum fold { SUM, SQUARES, MAXIMUM };

struct source {
    const void *data;
    halfk_type type;
    int32_t kept_bits, flipped_bits; /* which drop or flip each value's sign */
};

INLINE enum fold fold_of(halfk_reduction reduction) {
    return reduction >= HALFK_REDUCE_MAX ? MAXIMUM : reduction >= HALFK_REDUCE_SUM_OF_SQUARES ? SQUARES : SUM;
}

INLINE struct source source_at(const halfk_reduce_args *args, size_t index) {
    bool negates = args->reduction == HALFK_REDUCE_MIN || args->reduction == HALFK_REDUCE_ARGMIN;
    return (struct source){element_at(args->input, args->input_type, index), args->input_type,
                           args->reduction == HALFK_REDUCE_L1 ? INT32_MAX : -1, negates ? INT32_MIN : 0};
}

INLINE float start_of(const enum fold fold) { return fold == MAXIMUM ? -INFINITY : 0; }

INLINE void load_terms(vfloat *x, const struct source s, size_t offset, const enum fold fold,
                       const struct span span) {
    load_vectors(x, s.type, s.data, offset + span.first, LANES, span.vectors, span.lanes);
    UNROLLED (v, span.vectors) {
        if (fold == SUM) x[v] = (vfloat)((vint)x[v] & s.kept_bits);
        if (fold == MAXIMUM) x[v] = padded((vfloat)((vint)x[v] ^ s.flipped_bits), span.lanes, -INFINITY);
    }
}

INLINE vfloat folded(vfloat so_far, vfloat x, const enum fold fold) {
    if (fold == MAXIMUM) return (vfloat)((vint)at_least(x, so_far) | is_nan(x));
    return fold == SQUARES ? multiply_add(x, x, so_far) : so_far + x;
}

INLINE void fold_span(vfloat *so_far, const struct source s, size_t offset, const enum fold fold,
                      const struct span span) {
    vfloat x[SPAN_VECTORS];
    load_terms(x, s, offset, fold, span);
    UNROLLED (v, span.vectors) so_far[v] = folded(so_far[v], x[v], fold);
}

/* Writes `count` outputs, from totals that are readable up to a whole vector. */
NOINLINE void write_totals(const halfk_reduce_args *args, const double *totals, size_t first, size_t count) {
    double factor = args->reduction == HALFK_REDUCE_MEAN  ? 1 / (double)args->length
                    : args->reduction == HALFK_REDUCE_MIN ? -1
                                                          : 1;
    for (size_t i = 0; i < count; i += LANES) {
        vdouble wide;
        memcpy(&wide, totals + i, sizeof wide);
        vfloat x = NARROWED(wide * factor);
        store_as(args->output_type, args->output, first + i,
                 args->reduction == HALFK_REDUCE_L2 ? square_root(x) : x, count - i);
    }
}

/* ---- Along rows, a block of FP32_TERMS at a time ---- */

/* For at least a vector of halves. The last overlaps the one before. */
INLINE vushort largest_halves_of(const struct source s, size_t first, size_t end) {
    const halfk_f16 *halves = s.data;
    const uint16_t flipped_bits = (uint16_t)((uint32_t)s.flipped_bits >> 16);
    half_max max = with_halves(no_halves(), (vushort)load_f32(halves + end - 2 * LANES) ^ flipped_bits);
    ROLLED for (size_t i = first; i < end - 2 * LANES; i += 2 * LANES) max =
        with_halves(max, (vushort)load_f32(halves + i) ^ flipped_bits);
    return largest_halves(max);
}

INLINE vfloat fold_into_lanes(const struct source s, size_t first, size_t end, const enum fold fold) {
    vfloat chains[SPAN_VECTORS];
    UNROLLED (v, SPAN_VECTORS) chains[v] = splat(start_of(fold));
    FOR_SPANS(span, first, end, fold_span(chains, s, 0, fold, span));
    if (end - first >= SPAN_ELEMENTS)
        UNROLLED_FROM (v, 1, SPAN_VECTORS)
            chains[0] = folded(chains[0], chains[v], fold == SQUARES ? SUM : fold);
    return chains[0];
}

INLINE float fold_block(const struct source s, size_t first, size_t end, const enum fold fold) {
    const vfloat lanes = fold_into_lanes(s, first, end, fold);
    return fold != MAXIMUM ? sum_lanes(lanes) : any_lane(is_nan(lanes)) ? NAN : largest_lane(lanes);
}

INLINE bool beats(float challenger, float holder) { return !(challenger <= holder) && !isnan(holder); }

struct row_maximum {
    float value;
    size_t block; /* the first element of the one that has it */
};

INLINE struct row_maximum maximum_of(const struct source s, size_t length, bool takes_last) {
    struct row_maximum found = {-INFINITY, 0};
    for (size_t first = 0; first < length; first += FP32_TERMS) {
        float value = fold_block(s, first, smaller(first + FP32_TERMS, length), MAXIMUM);
        if (takes_last ? !beats(found.value, value) : beats(value, found.value))
            found = (struct row_maximum){value, first};
    }
    return found;
}

/* Each match scores its place in the block, times `direction`. */
INLINE void score_matches(vfloat *scores, const struct source s, struct row_maximum maximum, float direction,
                          const struct span span) {
    vfloat x[SPAN_VECTORS];
    load_terms(x, s, maximum.block, MAXIMUM, span);
    UNROLLED (v, span.vectors) {
        vfloat places = __builtin_convertvector(lane_numbers() + (int32_t)(span.first + v * LANES), vfloat);
        vfloat score =
            where((vint)(x[v] == maximum.value) | is_nan(x[v]), places * direction, splat(-INFINITY));
        scores[v] = at_least(padded(score, span.lanes, -INFINITY), scores[v]);
    }
}

INLINE size_t index_of(const struct source s, size_t length, struct row_maximum maximum, bool takes_last) {
    float direction = takes_last ? 1 : -1;
    vfloat scores[SPAN_VECTORS];
    UNROLLED (v, SPAN_VECTORS) scores[v] = splat(-INFINITY);
    FOR_SPANS(span, 0, smaller(FP32_TERMS, length - maximum.block),
              score_matches(scores, s, maximum, direction, span));
    UNROLLED_FROM (v, 1, SPAN_VECTORS) scores[0] = at_least(scores[v], scores[0]);
    return maximum.block + (size_t)(int32_t)(largest_lane(scores[0]) * direction);
}

INLINE double sum_of(const struct source s, size_t length, const enum fold fold) {
    double total = 0;
    for (size_t first = 0; first < length; first += FP32_TERMS)
        total += fold_block(s, first, smaller(first + FP32_TERMS, length), fold);
    return total;
}

/* Finds sums, or the index of a maximum, which it writes at once. */
INLINE void fold_rows(const halfk_reduce_args args, struct range rows, const enum fold fold, double *totals) {
    for (size_t i = 0; i < rows.count; i++) {
        struct source s = source_at(&args, (rows.first + i) * args.length);
        if (fold != MAXIMUM) {
            totals[i] = sum_of(s, args.length, fold);
            continue;
        }
        struct row_maximum maximum = maximum_of(s, args.length, args.last_index);
        ((int64_t *)args.output)[rows.first + i] =
            (int64_t)index_of(s, args.length, maximum, args.last_index);
    }
}

/* Up to LANES rows share the shuffles that bring each one's lanes together. */
NOINLINE void find_maxima(const halfk_reduce_args *args, struct range rows, double *totals) {
    const size_t length = args->length;
    vfloat maxima[LANES];
    if (args->input_type == HALFK_F16 && length >= 2 * LANES) {
        vushort halves[LANES];
        ROLLED for (size_t i = 0; i < rows.count; i++) halves[i] =
            largest_halves_of(source_at(args, (rows.first + i) * length), 0, length);
        ROLLED for (size_t i = 0; i < rows.count; i++) maxima[i] =
            folded(load_f16(&halves[i]), load_f16((const halfk_f16 *)&halves[i] + LANES), MAXIMUM);
    } else {
        ROLLED for (size_t i = 0; i < rows.count; i++) maxima[i] =
            fold_into_lanes(source_at(args, (rows.first + i) * length), 0, length, MAXIMUM);
    }
    for (size_t width = LANES, count = rows.count; width > 1; width /= 2, count = (count + 1) / 2) {
        ROLLED for (size_t i = 0; i < count; i += 2) {
            const vfloat a = maxima[i], b = maxima[smaller(i + 1, count - 1)];
            maxima[i / 2] = folded(even_lanes(a, b), odd_lanes(a, b), MAXIMUM);
        }
    }
    const vdouble wide = WIDENED(maxima[0]);
    memcpy(totals, &wide, sizeof wide);
}

NOINLINE void reduce_rows(const halfk_reduce_args *args, struct range rows) {
    enum { BATCH_ROWS = 64 };
    double totals[BATCH_ROWS];
    for (size_t first = rows.first, end = first + rows.count; first < end; first += BATCH_ROWS) {
        struct range batch = {first, smaller(BATCH_ROWS, end - first)};
        memset(totals + (batch.count - 1) / LANES * LANES, 0, LANES * sizeof *totals);
        if (fold_of(args->reduction) == MAXIMUM && !finds_index(args->reduction))
            for (size_t i = 0; i < batch.count; i += LANES)
                find_maxima(args, (struct range){first + i, smaller(batch.count - i, LANES)}, totals + i);
        else
            UNROLLED (fold, MAXIMUM + 1)
                if (fold == fold_of(args->reduction)) fold_rows(*args, batch, (enum fold)fold, totals);
        if (!finds_index(args->reduction)) write_totals(args, totals, first, batch.count);
    }
}

/* ---- Down columns. A few rows at a time are read across the whole strip, so that memory sees long streams.
 * ---- */

enum { STREAMS = 8, FP32_ROWS = 256 /* the most that are summed in fp32 */ };

struct strip {
    struct source source;
    size_t length, stride, columns;
    size_t to_next_strip; /* in elements */
    float *partials;
    void *wide; /* each column's total as a double, or its index */
};

/* The bytes from each of the rows that start at `first` to the one that takes its place next, going down. */
INLINE size_t bytes_ahead(const struct strip strip, size_t first) {
    size_t elements =
        first + STREAMS < strip.length ? STREAMS * strip.stride : strip.to_next_strip - first * strip.stride;
    return elements * size_of(strip.source.type);
}

/* The streams are too short for the CPU to foresee. */
INLINE void prefetch_terms(const struct strip strip, size_t row, size_t ahead, const struct span span) {
    const void *terms = element_at(strip.source.data, strip.source.type, row * strip.stride + span.first);
    if (span.vectors == SPAN_VECTORS)
        UNROLLED_BY (byte, SPAN_ELEMENTS * sizeof(float), CACHE_LINE) prefetch_to_l2(terms, ahead + byte);
}

INLINE void fold_down(const struct strip strip, struct range rows, const enum fold fold,
                      const struct span span) {
    vfloat so_far[SPAN_VECTORS];
    size_t ahead = bytes_ahead(strip, rows.first);
    UNROLLED (v, span.vectors) so_far[v] = load_f32(strip.partials + span.first + v * LANES);
    ROLLED for (size_t r = rows.first; r < rows.first + rows.count; r++) {
        prefetch_terms(strip, r, ahead, span);
        fold_span(so_far, strip.source, r * strip.stride, fold, span);
    }
    UNROLLED (v, span.vectors) store_f32(strip.partials + span.first + v * LANES, so_far[v]);
}

INLINE void fill_partials(const struct strip strip, float value) {
    ROLLED for (size_t i = 0; i < strip.columns; i += LANES) store_f32(strip.partials + i, splat(value));
}

/* A narrow strip is one stream, however many rows are taken. */
INLINE size_t rows_at_once(const struct strip strip) {
    return strip.stride <= SPAN_ELEMENTS ? FP32_ROWS : STREAMS;
}

INLINE void fold_columns(const struct strip strip, const enum fold fold) {
    size_t block_rows = fold == MAXIMUM ? strip.length : FP32_ROWS, step = rows_at_once(strip), row = 0;
    do {
        bool is_first = row == 0;
        fill_partials(strip, start_of(fold));
        for (size_t end = smaller(row + block_rows, strip.length); row < end; row += step)
            FOR_SPANS(span, 0, strip.columns,
                      fold_down(strip, (struct range){row, smaller(step, end - row)}, fold, span));
        ROLLED for (size_t i = 0; i < strip.columns; i += LANES) {
            vdouble total = WIDENED(load_f32(strip.partials + i)), earlier;
            if (!is_first) total += (memcpy(&earlier, (double *)strip.wide + i, sizeof earlier), earlier);
            memcpy((double *)strip.wide + i, &total, sizeof total);
        }
    } while (row < strip.length);
}

/* The earlier of two that tie stays, so for the last index the rows are taken backwards. */
INLINE void challenge_down(const struct strip strip, struct range turns, bool backwards,
                           const struct span span) {
    size_t ahead = bytes_ahead(strip, turns.first);
    int32_t *indices = (int32_t *)strip.wide + span.first;
    vfloat holders[SPAN_VECTORS], places[SPAN_VECTORS], x[SPAN_VECTORS];
    UNROLLED (v, span.vectors) {
        holders[v] = load_f32(strip.partials + span.first + v * LANES);
        places[v] = load_f32(indices + v * LANES);
    }
    ROLLED for (size_t turn = turns.first; turn < turns.first + turns.count; turn++) {
        if (!backwards) prefetch_terms(strip, turn, ahead, span);
        load_terms(x, strip.source, (backwards ? strip.length - 1 - turn : turn) * strip.stride, MAXIMUM,
                   span);
        UNROLLED (v, span.vectors) {
            vint stays = (vint)(x[v] <= holders[v]) | is_nan(holders[v]);
            holders[v] = where(stays, holders[v], x[v]);
            places[v] = where(stays, places[v], (vfloat)((vint){0} + (int32_t)turn));
        }
    }
    UNROLLED (v, span.vectors) {
        store_f32(strip.partials + span.first + v * LANES, holders[v]);
        store_f32(indices + v * LANES, places[v]);
    }
}

INLINE void index_columns(const struct strip strip, bool takes_last, int64_t *output) {
    const int32_t *turns = strip.wide;
    memset(strip.wide, 0, round_up_to_power(strip.columns, LANES) * sizeof *turns);
    fill_partials(strip, -INFINITY);
    for (size_t turn = 0, step = rows_at_once(strip); turn < strip.length; turn += step)
        FOR_SPANS(span, 0, strip.columns,
                  challenge_down(strip, (struct range){turn, smaller(step, strip.length - turn)}, takes_last,
                                 span));
    for (size_t i = 0; i < strip.columns; i++)
        output[i] = takes_last ? (int64_t)strip.length - 1 - turns[i] : turns[i];
}

NOINLINE void reduce_strip(const halfk_reduce_args *args, const struct strip *strip, size_t first_output) {
    if (finds_index(args->reduction)) {
        index_columns(*strip, args->last_index, (int64_t *)args->output + first_output);
        return;
    }
    UNROLLED (fold, MAXIMUM + 1)
        if (fold == fold_of(args->reduction)) fold_columns(*strip, (enum fold)fold);
    write_totals(args, strip->wide, first_output, strip->columns);
}

static void reduce_strips(const struct reduce_problem *p, struct range strips, float *scratch) {
    const halfk_reduce_args *args = &p->args;
    size_t outer = strips.first / p->strips, column = strips.first % p->strips * p->strip_columns;
    size_t slab = args->length * args->inner;
    for (size_t left = strips.count; left > 0; left--) {
        size_t columns = smaller(p->strip_columns, args->inner - column);
        const struct strip strip = {source_at(args, slab ? outer * slab + column : 0),
                                    args->length,
                                    args->inner,
                                    columns,
                                    column + columns < args->inner ? columns : slab - column,
                                    scratch,
                                    scratch + p->strip_columns};
        reduce_strip(args, &strip, outer * args->inner + column);
        column += columns;
        if (column == args->inner) column = 0, outer++;
    }
}

/* ---- Short rows are transposed into a strip. ---- */

static void reduce_short_rows(const struct reduce_problem *p, struct range rows, float *scratch) {
    const halfk_reduce_args *args = &p->args;
    size_t width = p->strip_columns;
    const struct plane copy = {scratch + FLOATS_PER_COLUMN * width, args->input_type, (ptrdiff_t)width, 1};
    for (size_t first = rows.first, end = first + rows.count; first < end; first += width) {
        struct strip strip = {source_at(args, first * args->length),
                              args->length,
                              width,
                              smaller(width, end - first),
                              0,
                              scratch,
                              scratch + width};
        const struct plane transposed = {(void *)strip.source.data, args->input_type, 1,
                                         (ptrdiff_t)args->length};
        KERNEL(moves).move(&transposed, &copy, args->length, strip.columns);
        strip.source.data = copy.data;
        reduce_strip(args, &strip, first);
    }
}

static void reduce(const void *reduce_problem, struct range strips, float *scratch) {
    NOTE_RUN(reduce);
    const struct reduce_problem *p = reduce_problem;
    if (has_short_rows(&p->args))
        reduce_short_rows(p, strips, scratch);
    else if (p->args.inner == 1)
        reduce_rows(&p->args, strips);
    else
        reduce_strips(p, strips, scratch);
}

const struct row_kernel KERNEL(reduce) = {reduce};
