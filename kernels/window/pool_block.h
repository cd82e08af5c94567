/* Pools a block of any window, a slice at a time. */
#ifndef HALFK_POOL_BLOCK_H
#define HALFK_POOL_BLOCK_H

#include "pool_operations.h"
#include "pool_slices.h"

enum { WIDEST_SLICE = 2 * SLICE, DOUBLE_SLICE = 2 * WIDEST_SLICE };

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
        vfloat copies[DOUBLE_SLICE];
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
    vfloat x[DOUBLE_SLICE];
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
    struct pooled shared[DOUBLE_SLICE], results[DOUBLE_SLICE];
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

/* Pixels whose size is a multiple of a large power of two share a few sets of L1, so a slice gains nothing
 * from what was prefetched for the one before. Longer slices lose less by that. */
INLINE bool doubles_slices(const struct operation op, const struct pool_block *b, const struct slicing *s) {
    return LANES == 16 && op.kind == SUM && op.type == HALFK_F16 && b->shared.rows == 0 &&
           s->takes_channels && b->channels % (DOUBLE_SLICE * LANES) == 0;
}

INLINE void pool_block(const struct operation op, const struct pool_block *b, vector_function *one_by_one) {
    struct slicing s;
    if (op.kind == MAX_OF_HALVES)
        cut_into_slices(&s, b, sizeof(halfk_f16), 2 * LANES, SLICE);
    else
        slice_floats(&s, b, size_of(op.type), widest_slice(op));
    if (doubles_slices(op, b, &s)) {
        lengthen_slices(&s, &s.loops[CHANNELS], DOUBLE_SLICE);
        pool_slices(op, b, &s, DOUBLE_SLICE, true, false, one_by_one);
    } else if (!PLAIN_LOOPS && op.kind != LONG_SUM && b->shared.rows > 0)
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

#endif
