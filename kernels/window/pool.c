/* Max and average pooling. */
#include "pool_operations.h"
#include "pool_slices.h"

enum { WIDEST_SLICE = 2 * SLICE };

INLINE size_t widest_slice(const struct operation op) {
    return REGISTERS >= 32 && (op.kind == SUM || op.kind == MAX_OF_FLOATS) ? WIDEST_SLICE : SLICE;
}

/* The steps are in bytes. */
struct slice {
    size_t vectors;                 /* a constant */
    size_t input_step, output_step; /* the second is 0 for neighbouring channels */
    size_t loaded, stored;          /* the lanes of each vector */
};

INLINE struct slice neighbours(const struct operation op, const size_t vectors) {
    const size_t lanes = lanes_of(op);
    return (struct slice){vectors, lanes * size_of(op.type), 0, lanes, lanes};
}

/* ---- Taking taps ---- */

/* Each addition to a long fp32 sum of like values rounds the same way, until even a constant drifts. So a
 * large window is summed in runs, and the runs in double. */
struct long_sums {
    double __attribute__((vector_size(2 * sizeof(vfloat)))) totals[WIDEST_SLICE];
    size_t taken;
};

INLINE void take_tap(const struct operation op, struct pooled *results, struct long_sums *sums,
                     const char *tap, const struct slice slice) {
    HIDE(tap); /* so that neighbouring vectors need no index register, which slows Intel's conversions */
    UNROLLED (v, slice.vectors)
        results[v] = with_tap(op, results[v], tap + v * slice.input_step, slice.loaded);
    if (op.kind != LONG_SUM || ++sums->taken % POOL_RUN != 0) return;
    UNROLLED (v, slice.vectors) {
        sums->totals[v] += __builtin_convertvector(results[v].floats, __typeof__(sums->totals[v]));
        results[v].floats = splat(0);
    }
}

INLINE void add_runs(const struct operation op, struct pooled *results, const struct long_sums *sums,
                     const struct slice slice) {
    if (op.kind == LONG_SUM)
        UNROLLED (v, slice.vectors) results[v].floats += __builtin_convertvector(sums->totals[v], vfloat);
}

INLINE void take_grid(const struct operation op, struct pooled *results, const struct pool_grid *grid,
                      const char *input, const struct slice slice) {
    struct long_sums sums = {0};
    ptrdiff_t row = grid->offset;
    UNROLLED (v, slice.vectors) results[v] = no_taps(op);
    for (size_t rows = grid->rows; rows > 0; rows--, row += (ptrdiff_t)grid->row_step) {
        ptrdiff_t tap = row;
        size_t columns = grid->columns;
        do {
            take_tap(op, results, &sums, input + tap, slice);
            tap += (ptrdiff_t)grid->column_step;
        } while (--columns > 0);
    }
    add_runs(op, results, &sums, slice);
}

/* ---- Storing ---- */

INLINE void store_vector(const struct operation op, const halfk_type type, void *output, vfloat x,
                         size_t lanes) {
    if (op.kind == MAX_OF_HALVES)
        HAS_MASKS ? store_bits_part(output, (vushort)x, lanes) : store_bits(output, (vushort)x, lanes);
    else
        store_lanes(type, output, x, lanes);
}

/* Without masks, part of a vector is too much code to unroll. */
NOINLINE void store_parts(size_t halves, bool converts, const vfloat *x, size_t count, char *output,
                          size_t step) {
    ROLLED for (size_t v = 0; v < count; v++, output += step) {
        converts ? store_f16_part(output, x[v], halves) : store_bits_part(output, (vushort)x[v], halves);
    }
}

INLINE void store_slice(const struct operation op, const halfk_type type, char *output, const vfloat *x,
                        const struct slice slice) {
    const size_t lanes = lanes_of(op), step = slice.output_step ? slice.output_step : lanes * size_of(type);
    if (!HAS_MASKS && __builtin_expect(slice.stored < lanes, 0)) {
        vfloat copies[WIDEST_SLICE];
        UNROLLED (v, slice.vectors) copies[v] = x[v];
        store_parts(slice.stored * size_of(type) / sizeof(halfk_f16),
                    op.kind != MAX_OF_HALVES && type == HALFK_F16, copies, slice.vectors, output, step);
        return;
    }
    UNROLLED (v, slice.vectors)
        store_vector(op, type, output + v * step, x[v], HAS_MASKS ? slice.stored : lanes);
}

INLINE void store_results(const struct operation op, halfk_type type, char *output, const vfloat *x,
                          const struct slice slice) {
    if (op.kind == MAX_OF_HALVES || type == HALFK_F16)
        store_slice(op, HALFK_F16, output, x, slice);
    else
        store_slice(op, HALFK_F32, output, x, slice);
}

INLINE vfloat result_of(const struct operation op, struct pooled pooled) {
    return op.kind == MAX_OF_HALVES ? (vfloat)largest_halves(pooled.halves) : pooled.floats;
}

/* ---- Blocks ---- */

/* `place` is the first tap's offset within its row. */
INLINE void finish_slice(const struct operation op, const struct pool_block *b, const struct slicing *s,
                         const struct pooled *results, size_t place, char *output, const struct slice slice) {
    vfloat x[WIDEST_SLICE];
    UNROLLED (v, slice.vectors) x[v] = result_of(op, results[v]);
    if (averages(op) && op.type == HALFK_F32 && __builtin_expect(b->scales != NULL, 0))
        UNROLLED (v, slice.vectors)
            x[v] *= load_f32((const char *)b->scales + place +
                             v * (slice.output_step ? s->scale_step : slice.input_step));
    else if (averages(op))
        UNROLLED (v, slice.vectors) x[v] *= b->scale;
    if (op.kind != MAX_OF_HALVES && slice.output_step && __builtin_expect(s->compacts, 0))
        UNROLLED (v, slice.vectors) x[v] = permute(x[v], s->sources);
    store_results(op, b->output_type, output, x, slice);
}

INLINE void pool_slice(const struct operation op, const struct pool_block *b, const struct slicing *s,
                       const char *input, size_t place, char *output, const struct slice slice,
                       const bool shares) {
    struct pooled shared[WIDEST_SLICE], results[WIDEST_SLICE];
    if (shares) take_grid(op, shared, &b->shared, input, slice);
    UNROLLED (row, 2) {
        if (row > 0 && (!shares || !b->second_output)) return;
        take_grid(op, results, &b->own[row], input, slice);
        if (shares)
            UNROLLED (v, slice.vectors) results[v] = merged(op, results[v], shared[v]);
        finish_slice(op, b, s, results, place, output + row * b->second_output, slice);
    }
}

/* Where a loop stands. */
struct turn {
    size_t input, output;
};

INLINE bool advance(struct turn *turn, const struct loop *loop) {
    if (turn->input == loop->last_input) return false;
    *turn = (struct turn){smaller(turn->input + loop->input_step, loop->last_input),
                          smaller(turn->output + loop->output_step, loop->last_output)};
    return true;
}

/* Each shape of slice has a function of its own, and so its own allocation of registers. */
typedef void vector_function(const struct pool_block *b, const struct slicing *s, const char *input,
                             size_t place, char *output);

INLINE void pool_vectors(const struct operation op, const struct pool_block *b, const struct slicing *s,
                         const char *input, size_t place, char *output) {
    const size_t lanes = lanes_of(op);
    ROLLED for (size_t v = 0; v < s->vectors; v++) {
        const char *first = input + v * s->input_step;
        const size_t room = ((size_t)((const char *)b->input_end - first) - b->reach) / size_of(op.type);
        const size_t scale = place + v * s->scale_step;
        char *destination = output + v * s->output_step;
        if (!HAS_MASKS && room >= lanes)
            pool_slice(op, b, s, first, scale, destination, (struct slice){1, 0, 1, lanes, s->stored},
                       op.kind != LONG_SUM);
        else
            pool_slice(op, b, s, first, scale, destination,
                       (struct slice){1, 0, 1, smaller(room, lanes), s->stored}, op.kind != LONG_SUM);
    }
}

INLINE void pool_slices(const struct operation op, const struct pool_block *b, const struct slicing *s,
                        const size_t vectors, const bool are_neighbours, const bool shares,
                        vector_function *one_by_one) {
    const size_t lanes = lanes_of(op);
    struct slice slice = are_neighbours
                             ? neighbours(op, vectors)
                             : (struct slice){vectors, s->input_step, s->output_step, lanes, s->stored};
    ASSUME(are_neighbours || slice.output_step > 0);
    const bool is_shallow = s->loops[CHANNELS].last_input == 0;
    const struct loop *middle = &s->loops[is_shallow ? CHANNELS : PIXELS],
                      inner = s->loops[is_shallow ? PIXELS : CHANNELS];
    struct turn row = {0, 0};
    do {
        struct turn start = {0, 0};
        do {
            const char *input = (const char *)b->input + row.input + start.input;
            char *output = (char *)b->output + row.output + start.output;
            const ptrdiff_t last_whole_load = s->last_whole_load - (ptrdiff_t)row.input;
            struct turn turn = {0, 0};
            do {
                if (!HAS_MASKS && !are_neighbours)
                    slice.stored = (ptrdiff_t)turn.output <= s->last_spill ? lanes : s->stored;
                if (!PLAIN_LOOPS &&
                    (are_neighbours || __builtin_expect((ptrdiff_t)turn.input <= last_whole_load, 1)))
                    pool_slice(op, b, s, input + turn.input, start.input + turn.input, output + turn.output,
                               slice, shares);
                else
                    one_by_one(b, s, input + turn.input, start.input + turn.input, output + turn.output);
            } while (advance(&turn, &inner));
        } while (advance(&start, middle));
    } while (advance(&row, &s->loops[ROWS]));
}

INLINE void pool_in_shape(const struct operation op, const struct pool_block *b, const struct slicing *s,
                          const bool shares, vector_function *one_by_one) {
    const size_t widest = widest_slice(op);
    if (!PLAIN_LOOPS && s->vectors == widest && s->takes_channels)
        pool_slices(op, b, s, widest, true, shares, one_by_one);
    else if (widest > SLICE && s->vectors == widest)
        pool_slices(op, b, s, widest, false, shares, one_by_one);
    else
        pool_slices(op, b, s, SLICE, false, shares, one_by_one);
}

NOINLINE void slice_floats(struct slicing *s, const struct pool_block *b, size_t size, size_t widest) {
    cut_into_slices(s, b, size, LANES, widest);
}

INLINE void pool_block(const struct operation op, const struct pool_block *b, vector_function *one_by_one) {
    struct slicing s;
    if (op.kind == MAX_OF_HALVES)
        cut_into_slices(&s, b, sizeof(halfk_f16), 2 * LANES, SLICE);
    else
        slice_floats(&s, b, size_of(op.type), widest_slice(op));
    if (!PLAIN_LOOPS && op.kind != LONG_SUM && b->shared.rows > 0)
        pool_in_shape(op, b, &s, true, one_by_one);
    else
        pool_in_shape(op, b, &s, false, one_by_one);
}

#define POOL_KERNEL(name, family, ...)                                                                       \
    NOINLINE void name##_vectors(const struct pool_block *b, const struct slicing *s, const char *input,     \
                                 size_t place, char *output) {                                               \
        pool_vectors((struct operation){__VA_ARGS__}, b, s, input, place, output);                           \
    }                                                                                                        \
    NOINLINE void name(const struct pool_block *b) {                                                         \
        NOTE_RUN(family);                                                                                    \
        pool_block((struct operation){__VA_ARGS__}, b, name##_vectors);                                      \
    }

/* ---- Windows of 3x3, which slide along the rows and pool each column once ---- */

/* A few rows by a few vectors. Floats come faster from beyond L2 in longer pieces. */
enum { SLIDING_RESULTS = REGISTERS / 4, SLIDING_HALVES = 2, SLIDING_FLOATS = SLIDING_RESULTS / 2 };
#define SLIDING_CHANNELS                                                                                     \
    {PLAIN_LOOPS ? SIZE_MAX : SLIDING_HALVES * LANES, PLAIN_LOOPS ? SIZE_MAX : SLIDING_FLOATS * LANES}

INLINE size_t sliding_vectors(const struct operation op) {
    return op.type == HALFK_F16 ? SLIDING_HALVES : SLIDING_FLOATS;
}

INLINE void pool_column(const struct operation op, vfloat (*results)[SLIDING_FLOATS], const size_t rows,
                        const size_t stride, const char *input, size_t row_step) {
    UNROLLED (y, (rows - 1) * stride + 3) {
        HIDE(input);
        UNROLLED (v, sliding_vectors(op)) {
            const vfloat x = load_as(op.type, input, v * LANES, LANES);
            UNROLLED (row, rows) {
                const size_t tap = y - row * stride; /* wraps round above the row's window */
                if (tap < 3) results[row][v] = tap == 0 ? x : with_floats(op, results[row][v], x);
            }
        }
        if (y < (rows - 1) * stride + 2) input += row_step;
    }
}

INLINE void slide_rows(const struct operation op, const struct pool_block *b, const size_t rows,
                       const size_t stride, const char *input, char *output) {
    const size_t row_step = b->own[0].row_step, step = b->own[0].column_step;
    const size_t output_step = b->pixels.output_step, output_row = b->rows.output_step;
    const float scale = b->scale;
    vfloat first[SLIDING_RESULTS / 2][SLIDING_FLOATS], second[SLIDING_RESULTS / 2][SLIDING_FLOATS],
        third[SLIDING_RESULTS / 2][SLIDING_FLOATS];
    pool_column(op, first, rows, stride, input, row_step);
    if (stride == 1) pool_column(op, second, rows, stride, input += step, row_step);
    ROLLED for (size_t x = 0, count = b->pixels.count; x < count; x++) {
        if (stride == 2) pool_column(op, second, rows, stride, input += step, row_step);
        UNROLLED (row, rows)
            UNROLLED (v, sliding_vectors(op)) first[row][v] = with_floats(op, first[row][v], second[row][v]);
        pool_column(op, third, rows, stride, input += step, row_step);
        UNROLLED (row, rows) {
            UNROLLED (v, sliding_vectors(op)) {
                const vfloat result = with_floats(op, first[row][v], third[row][v]);
                store_lanes(op.type,
                            output_at(output + x * output_step + row * output_row, op.type, v * LANES),
                            averages(op) ? result * scale : result, LANES);
                first[row][v] = stride == 1 ? second[row][v] : third[row][v];
                second[row][v] = third[row][v];
            }
        }
    }
}

INLINE void slide_block(const struct operation op, const struct pool_block *b) {
    const size_t slice = sliding_vectors(op) * LANES * size_of(op.type),
                 most_rows = SLIDING_RESULTS / sliding_vectors(op),
                 last = b->channels * size_of(op.type) - slice;
    ROLLED for (size_t y = 0, rows; y < b->rows.count; y += rows) {
        rows = y + most_rows <= b->rows.count ? most_rows : 1;
        ROLLED for (size_t c = 0; c < last + slice; c += slice) {
            const char *input = (const char *)b->input + y * b->rows.input_step + smaller(c, last);
            char *output = (char *)b->output + y * b->rows.output_step + smaller(c, last);
            UNROLLED_FROM (stride, 1, 3) {
                if (b->pixels.input_step != stride * b->own[0].column_step) continue;
                if (rows == most_rows)
                    slide_rows(op, b, most_rows, stride, input, output);
                else
                    slide_rows(op, b, 1, stride, input, output);
            }
        }
    }
}

#define SLIDING_KERNEL(name, ...)                                                                            \
    static void name(const struct pool_block *b) {                                                           \
        if (!PLAIN_LOOPS) slide_block((struct operation){__VA_ARGS__}, b);                                   \
    }

/* ---- Wide windows, after van Herk, Gil and Werman ----
 *
 * A few neighbouring windows all cover the column at which the last of them starts. One scan goes left from
 * there, and keeps what it has pooled as it reaches each window's start. Another goes right, and joins one of
 * those results at each window's end. So each input is taken twice, however wide the window is. */

INLINE void take_columns(const struct operation op, struct pooled *results, const char *row, size_t *column,
                         size_t end, size_t step, const struct slice slice) {
    for (; *column != end; *column += step) take_tap(op, results, NULL, row + *column, slice);
}

INLINE void scan_row(const struct operation op, const struct pool_block *b, const char *row, char *output,
                     const struct slice slice) {
    const size_t step = b->own[0].column_step, window = b->own[0].columns * step,
                 stride = b->pixels.input_step;
    const size_t length = scan_length(b->own[0].columns, stride / step), count = b->pixels.count;
    struct pooled results[SLICE];
    vfloat kept[LONGEST_SCAN][SLICE];
    for (size_t first = 0, end = length - b->scanned; first < count; first = end, end += length) {
        const size_t outputs = smaller(end, count) - first, shared_column = (end - 1) * stride;
        size_t column = shared_column - step;
        UNROLLED (v, slice.vectors) results[v] = no_taps(op);
        ROLLED for (size_t i = outputs; i > 0; i--) {
            take_columns(op, results, row, &column, (first + i - 1) * stride - step, -step, slice);
            UNROLLED (v, slice.vectors) kept[i - 1][v] = results[v].floats;
        }
        column = shared_column;
        UNROLLED (v, slice.vectors) results[v] = no_taps(op);
        ROLLED for (size_t i = 0; i < outputs; i++) {
            const float scale = b->scales ? b->scales[first + i] : b->scale;
            vfloat x[SLICE];
            take_columns(op, results, row, &column, (first + i) * stride + window, step, slice);
            UNROLLED (v, slice.vectors) x[v] = with_floats(op, kept[i][v], results[v].floats);
            if (averages(op))
                UNROLLED (v, slice.vectors) x[v] *= scale;
            store_results(op, b->output_type, output + (first + i) * b->pixels.output_step, x, slice);
        }
    }
}

INLINE void scan_block(const struct operation op, const struct pool_block *block) {
    const struct pool_block copy = *block, *b = &copy; /* which the stores cannot alias */
    const size_t channels = b->channels, size = size_of(op.type);
    ROLLED for (size_t y = 0; y < b->rows.count; y++) {
        for (size_t next = 0; next < channels;) {
            const bool is_wide = !PLAIN_LOOPS && channels >= SLICE * LANES && channels - next > LANES;
            const size_t count = is_wide ? SLICE * LANES : smaller(channels, LANES),
                         c = smaller(next, channels - count);
            const char *row = (const char *)b->input + y * b->rows.input_step + c * size;
            char *output = output_at((char *)b->output + y * b->rows.output_step, b->output_type, c);
            if (is_wide)
                scan_row(op, b, row, output, neighbours(op, SLICE));
            else
                scan_row(op, b, row, output, (struct slice){1, 0, 0, LANES, count});
            next += count;
        }
    }
}

#define SCANNING_KERNEL(name, ...)                                                                           \
    static void name(const struct pool_block *b) { scan_block((struct operation){__VA_ARGS__}, b); }

/* ---- Pointer tables ---- */

INLINE void pool_listed(const struct operation op, const halfk_f16 *const *list, size_t taps, size_t channel,
                        float scale, halfk_f16 *output, const struct slice slice) {
    struct pooled results[WIDEST_SLICE];
    struct long_sums sums = {0};
    vfloat x[WIDEST_SLICE];
    UNROLLED (v, slice.vectors) results[v] = no_taps(op);
    ROLLED for (size_t t = 0; t < taps; t++) {
        if (list[t]) take_tap(op, results, &sums, (const char *)(list[t] + channel), slice);
    }
    add_runs(op, results, &sums, slice);
    UNROLLED (v, slice.vectors) x[v] = averages(op) ? results[v].floats * scale : result_of(op, results[v]);
    store_slice(op, HALFK_F16, (char *)(output + channel), x, slice);
}

/* The last vector overlaps the one before. */
INLINE void pool_table(const struct operation op, const struct window_table *table, halfk_f16 *output,
                       size_t channels) {
    const size_t lanes = lanes_of(op), taps = table->taps;
    for (size_t pixel = 0; pixel < table->pixels; pixel++, output += channels) {
        const halfk_f16 *const *list = taps ? table->pointers + pixel * taps : NULL;
        size_t present = 0, c = 0;
        for (size_t t = 0; averages(op) && t < taps; t++) present += list[t] != NULL;
        const float scale = average_scale(present);
        for (; !PLAIN_LOOPS && c + SLICE * lanes <= channels; c += SLICE * lanes)
            pool_listed(op, list, taps, c, scale, output, neighbours(op, SLICE));
        for (; channels >= lanes && c < channels; c += lanes)
            pool_listed(op, list, taps, smaller(c, channels - lanes), scale, output, neighbours(op, 1));
        if (channels < lanes)
            pool_listed(op, list, taps, 0, scale, output, (struct slice){1, 0, 0, channels, channels});
    }
}

/* ---- The kernels ---- */

static void fill(void *destination, uint32_t bits, size_t bytes, size_t rows, size_t row_bytes) {
    const vfloat x = (vfloat)((vint){0} + (int32_t)bits);
    for (char *row = destination; rows > 0; rows--, row += row_bytes)
        ROLLED for (size_t i = 0; i < bytes; i += sizeof x) store_f32(row + i, x);
}

POOL_KERNEL(max_of_halves, max_pool, MAX_OF_HALVES, HALFK_F16)
POOL_KERNEL(max_of_f16, max_pool, MAX_OF_FLOATS, HALFK_F16)
POOL_KERNEL(max_of_f32, max_pool, MAX_OF_FLOATS, HALFK_F32)
SLIDING_KERNEL(sliding_max_of_f32, MAX_OF_FLOATS, HALFK_F32)
SCANNING_KERNEL(scanning_max_of_f16, MAX_OF_FLOATS, HALFK_F16)
SCANNING_KERNEL(scanning_max_of_f32, MAX_OF_FLOATS, HALFK_F32)

static void max_of_table(const struct window_table *table, halfk_f16 *output, size_t channels) {
    pool_table((struct operation){MAX_OF_HALVES, HALFK_F16}, table, output, channels);
}

/* Vectors of half the width are as good for pixels that they hold whole, and that cannot be joined. */
static bool suits_maximum(const struct pool_problem *p) {
    const size_t channels = p->geometry.input.channels, stride = (size_t)p->geometry.across.stride;
    return LANES < 16 || 2 * channels > LANES || pixels_in_a_vector(stride * channels, channels, LANES) > 1 ||
           p->geometry.across.taps > 2 * p->geometry.across.stride;
}

static float maximum_tap_cycles(const struct pool_problem *p) {
    (void)p;
    return 1;
}

const struct pool_kernels KERNEL(max_pool) = {false,
                                              LANES,
                                              {max_of_f16, max_of_f32},
                                              max_of_halves,
                                              {NULL, sliding_max_of_f32},
                                              SLIDING_CHANNELS,
                                              {scanning_max_of_f16, scanning_max_of_f32},
                                              fill,
                                              max_of_table,
                                              suits_maximum,
                                              maximum_tap_cycles};

#if !defined(HALF_ARITHMETIC)

POOL_KERNEL(short_average_of_f16, avg_pool, SUM, HALFK_F16)
POOL_KERNEL(short_average_of_f32, avg_pool, SUM, HALFK_F32)
POOL_KERNEL(long_average_of_f16, avg_pool, LONG_SUM, HALFK_F16)
POOL_KERNEL(long_average_of_f32, avg_pool, LONG_SUM, HALFK_F32)
SLIDING_KERNEL(sliding_average_of_f16, SUM, HALFK_F16)
SLIDING_KERNEL(sliding_average_of_f32, SUM, HALFK_F32)
SCANNING_KERNEL(scanning_average, SUM, HALFK_F32)

INLINE bool is_long(const struct pool_block *b) { return b->own[0].rows * b->own[0].columns > POOL_RUN; }

static void average_of_f16(const struct pool_block *b) {
    (is_long(b) ? long_average_of_f16 : short_average_of_f16)(b);
}

static void average_of_f32(const struct pool_block *b) {
    (is_long(b) ? long_average_of_f32 : short_average_of_f32)(b);
}

static void average_of_table(const struct window_table *table, halfk_f16 *output, size_t channels) {
    NOTE_RUN(avg_pool);
    if (table->taps > POOL_RUN)
        pool_table((struct operation){LONG_SUM, HALFK_F16}, table, output, channels);
    else
        pool_table((struct operation){SUM, HALFK_F16}, table, output, channels);
}

/* Some CPUs convert narrow vectors faster, and windows that share little are all conversions. */
static bool suits_average(const struct pool_problem *p) {
    const bool converts_slowly = LANES == 16 && p->input_type == HALFK_F16 && p->tuning->narrow_conversions;
    return converts_slowly ? p->geometry.across.stride == 1 && p->geometry.output.width > 1
                           : suits_maximum(p);
}

static float average_tap_cycles(const struct pool_problem *p) {
    return p->input_type == HALFK_F16 && p->tuning->costly_conversions ? 1.5f : 1;
}

const struct pool_kernels KERNEL(avg_pool) = {true,
                                              LANES,
                                              {average_of_f16, average_of_f32},
                                              NULL,
                                              {sliding_average_of_f16, sliding_average_of_f32},
                                              SLIDING_CHANNELS,
                                              {NULL, scanning_average},
                                              fill,
                                              average_of_table,
                                              suits_average,
                                              average_tap_cycles};

#endif
