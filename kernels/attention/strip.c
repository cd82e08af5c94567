/* What every blocked method needs before its first block and after its last. */
#include "operands.h"
#include "scores.h"
#include "shuffles.h"
#include "simd/effort.h"

/* ---- Operands ---- */

INLINE void widen_as(const enum reading reading, struct rows rows, float *floats, size_t stride) {
    for (size_t r = 0; r < rows.count; r++, floats += stride) {
        const char *row = row_at(&rows, r);
        size_t i = 0;
        ROLLED for (; i + LINE_FLOATS <= rows.size; i += LINE_FLOATS) {
            UNROLLED_BY (lane, LINE_FLOATS, LANES)
                store_f32(floats + i + lane, read_lanes(reading, row, i + lane, LANES));
        }
        ROLLED for (; i < padded_size(rows.size); i += LANES)
            store_f32(floats + i, i < rows.size ? read_lanes(reading, row, i, rows.size - i) : splat(0));
    }
}

static void widen(const struct rows *rows, float *floats, size_t stride) {
    WITH_READING(reading, rows->reading, widen_as(reading, *rows, floats, stride));
}

/* Up to LANES elements of LANES rows, at any stride. */
NOINLINE void gather_square(const struct query_rows *rows, size_t first_row, struct range elements,
                            vfloat *square) {
    const size_t bytes = element_bytes(rows->reading);
    ROLLED for (size_t r = 0; r < LANES; r++) {
        const char *row = rows->starts[first_row + r] + (ptrdiff_t)elements.first * rows->element_stride;
        char gathered[sizeof(vfloat)];
        if (rows->element_stride != (ptrdiff_t)bytes) {
            for (size_t i = 0; i < elements.count; i++, row += rows->element_stride)
                bytes == 2 ? __builtin_memcpy(gathered + 2 * i, row, 2)
                           : __builtin_memcpy(gathered + 4 * i, row, 4);
            row = gathered;
        }
        square[r] = read_lanes(rows->reading, row, 0, elements.count);
    }
}

static void transpose(const struct query_rows *rows, struct range elements, size_t bytes_ahead,
                      strip_row *columns) {
    NOTE_RUN(attention_strip);
    const struct query_rows from = *rows;
    const bool is_contiguous = from.element_stride == (ptrdiff_t)element_bytes(from.reading);
    for (size_t lane = 0; lane < padded_size(from.count); lane += LANES) {
        for (size_t i = 0; i < elements.count; i += LANES) {
            vfloat x[LANES], gathered[LANES];
            if (is_contiguous && i + LANES <= elements.count && !PLAIN_LOOPS) {
                WITH_READING(reading, from.reading,
                             UNROLLED (r, LANES) x[r] =
                                 read_lanes(reading, from.starts[lane + r], elements.first + i, LANES));
            } else if (is_contiguous && LANES == 16) { /* where partial loads are cheap */
                const size_t rest = (elements.count - i) % LANES;
                WITH_READING(reading, from.reading,
                             UNROLLED (r, LANES) x[r] =
                                 read_lanes(reading, from.starts[lane + r], elements.first + i, rest));
            } else {
                gather_square(rows, lane,
                              (struct range){elements.first + i, smaller(LANES, elements.count - i)},
                              gathered);
                UNROLLED (r, LANES) x[r] = gathered[r];
            }
            if (bytes_ahead > 0 && i * element_bytes(from.reading) % CACHE_LINE == 0)
                UNROLLED (r, LANES)
                    prefetch_to_l2(from.starts[lane + r],
                                   (elements.first + i) * element_bytes(from.reading) + bytes_ahead);
            transpose_square(x);
            UNROLLED (r, LANES) store_f32(columns[i + r] + lane, x[r]);
        }
    }
}

/* ---- What a mask hides ---- */

/* The sum shows a NaN, which the largest may lose. If the largest is 0, it also shows any other value. */
struct cell {
    vfloat largest, sum;
};

INLINE void survey_row(const enum reading reading, const char *row, size_t keys, struct cell *cell) {
    size_t i = 0;
    ROLLED for (; i + CELL_KEYS <= keys && !PLAIN_LOOPS; i += CELL_KEYS, cell++) {
        vfloat largest = cell->largest, sum = cell->sum;
        UNROLLED_BY (lane, CELL_KEYS, LANES) {
            vfloat x = read_lanes(reading, row, i + lane, LANES);
            largest = at_least(x, largest);
            sum += x;
        }
        *cell = (struct cell){largest, sum};
    }
    ROLLED for (; i < keys; i += LANES, cell += i % CELL_KEYS == 0) {
        vfloat x = read_lanes(reading, row, i, keys - i);
        cell->largest = at_least(padded(x, smaller(keys - i, LANES), -INFINITY), cell->largest);
        cell->sum += x;
    }
}

/* Returns whether any is a number. */
static bool find_ceilings(const struct cell *cells, size_t count, float *ceilings) {
    bool has_number = false;
    ROLLED for (size_t i = 0; i < count; i++) {
        float largest = largest_lane(cells[i].largest), sum = sum_lanes(cells[i].sum);
        bool is_uniform = largest == 0 ? sum == 0 : largest <= DEEP_MASK && !isnan(sum);
        ceilings[i] = is_uniform ? largest : NAN;
        has_number |= is_uniform;
    }
    return has_number;
}

static void survey(const struct query_rows *mask, struct range keys, float *ceilings) {
    struct cell cells[MOST_CELLS];
    const size_t count = divide_up(keys.count, CELL_KEYS);
    for (size_t i = 0; i < count; i++) cells[i] = (struct cell){splat(-INFINITY), splat(0)};
    for (size_t r = 0; r < mask->count; r++) {
        if (r > 0 && mask->starts[r] == mask->starts[r - 1]) continue;
        const char *row = mask->starts[r] + keys.first * element_bytes(mask->reading);
        if (mask->reading == AS_HALVES)
            survey_row(AS_HALVES, row, keys.count, cells);
        else
            survey_row(AS_FLOATS, row, keys.count, cells);
        if (r == 0 && !find_ceilings(cells, count, ceilings)) return; /* a bias, most likely */
    }
    find_ceilings(cells, count, ceilings);
}

INLINE void measure_span(const struct rows *rows, const char *row, vfloat *largest, vfloat *zeros,
                         const struct span span) {
    vfloat x[SPAN_VECTORS];
    load_span(x, rows->reading == AS_HALVES ? HALFK_F16 : HALFK_F32, row, span);
    UNROLLED (i, span.vectors) largest[i] = at_least(absolute(x[i]), largest[i]);
    UNROLLED (i, span.vectors) zeros[i] = multiply_add(x[i], splat(0), zeros[i]);
}

static float largest_magnitude(const struct rows *rows) {
    vfloat largest[SPAN_VECTORS] = {0}, zeros[SPAN_VECTORS] = {0};
    for (size_t r = 0; r < rows->count; r++)
        FOR_SPANS(span, 0, rows->size, measure_span(rows, row_at(rows, r), largest, zeros, span));
    UNROLLED_FROM (i, 1, SPAN_VECTORS) largest[0] = at_least(largest[i], largest[0]);
    UNROLLED_FROM (i, 1, SPAN_VECTORS) zeros[0] += zeros[i];
    vfloat magnitude = splat(largest_lane(largest[0]) + sum_lanes(zeros[0]));
    return (rows->reading == AS_ROUNDED_FLOATS ? rounded_to_half(magnitude) : magnitude)[0];
}

/* ---- Results ---- */

static void merge(struct strip_state *state, const struct strip_state *other, size_t queries,
                  size_t value_size) {
    for (size_t lane = 0; lane < queries; lane += LANES) {
        vfloat first = load_f32(state->maxima + lane), second = load_f32(other->maxima + lane);
        vfloat maximum = at_least(second, first), shift = shift_for(maximum);
        vfloat own = weight_of(first, shift), others = weight_of(second, shift);
        store_f32(state->maxima + lane, maximum);
        store_f32(state->totals + lane,
                  load_f32(state->totals + lane) * own + load_f32(other->totals + lane) * others);
        for (size_t i = 0; i < value_size; i++)
            store_f32(state->sums[i] + lane,
                      load_f32(state->sums[i] + lane) * own + load_f32(other->sums[i] + lane) * others);
    }
}

static bool divide(struct strip_state *state, size_t queries, size_t value_size, float limit, halfk_type type,
                   char *const *outputs) {
    vfloat all_zeros = splat(0);
    for (size_t lane = 0; lane < queries; lane += LANES) {
        vfloat inverse = inverse_of(load_f32(state->totals + lane)), zeros[4] = {0};
        const size_t count = smaller(LANES, queries - lane);
        ROLLED for (size_t i = value_size; i % LANES != 0; i++) store_f32(state->sums[i] + lane, splat(0));
        for (size_t i = 0; i < value_size; i += LANES) {
            const size_t size = smaller(LANES, value_size - i);
            vfloat x[LANES], rows[LANES];
            UNROLLED (r, LANES) {
                x[r] = load_f32(state->sums[i + r] + lane) * inverse;
                zeros[r % 4] = multiply_add(x[r], splat(0), zeros[r % 4]);
            }
            if (limit < INFINITY)
                UNROLLED (r, LANES) x[r] = clamp(x[r], -limit, limit);
            transpose_square(x);
            if (count == LANES && size == LANES && !PLAIN_LOOPS) {
                if (type == HALFK_F16)
                    UNROLLED (r, LANES) store_as(HALFK_F16, outputs[lane + r], i, x[r], LANES);
                else
                    UNROLLED (r, LANES) store_as(HALFK_F32, outputs[lane + r], i, x[r], LANES);
                continue;
            }
            UNROLLED (r, LANES) rows[r] = x[r];
            ROLLED for (size_t r = 0; r < count; r++) store_as(type, outputs[lane + r], i, rows[r], size);
        }
        store_f32(state->totals + lane, (zeros[0] + zeros[1]) + (zeros[2] + zeros[3]));
        all_zeros += load_f32(state->totals + lane);
    }
    return sum_lanes(all_zeros) == 0;
}

const struct attention_strip_kernels KERNEL(attention_strip) = {widen, transpose, survey, largest_magnitude,
                                                                merge, divide};
