/* Scales A and B into the layouts of int16_layout.h. */
#ifndef HALFK_INT16_SCALING_H
#define HALFK_INT16_SCALING_H

#include "int16_layout.h"
#include "pairs.h"

#include <math.h>
#include <string.h>

/* What a scaled run may reach. */
struct limits {
    float norm, largest;
};

struct scales {
    vfloat forward, inverse;
};

/* Each lane is a run. The squares are those of its values times `prescale`. */
struct measures {
    vfloat squares, largest, prescale;
};

/* A sum of squares starts here, so that it is never subnormal, which is slow. */
#define LEAST_SQUARES 0x1p-120f

/* A power of two that brings a run's squares within fp32's range. It is nearly always 1. */
INLINE vfloat prescale_for(vfloat largest) {
    vint is_tiny = (vint)(largest < 0x1p-50f) & (vint)(largest > 0.0f);
    return where((vint)(largest > 0x1p55f), splat(0x1p-64f), where(is_tiny, splat(0x1p70f), splat(1)));
}

INLINE bool are_all_one(vfloat prescale) { return !large_halves((vpairs)prescale ^ (vpairs)splat(1), 1); }

/* An infinity or a NaN makes the inverse NaN, and so every sum that the run is in. */
INLINE struct scales scales_for(const struct limits limits, struct measures run) {
    vfloat inverse = at_least(splat(0x1p-120f), run.largest * (1 / limits.largest));
    if (limits.norm < INFINITY) {
        vfloat by_norm = square_root(run.squares) * (1 / limits.norm);
        inverse = at_least(inverse, are_all_one(run.prescale) ? by_norm : by_norm / run.prescale);
    }
    return (struct scales){1 / inverse, multiply_add(run.squares, splat(0), inverse)};
}

/* Leaves round(x * scale) in the low 16 bits of each lane. */
INLINE vfloat quantise(vfloat x, vfloat scale) { return multiply_add(x, scale, splat(0x1.8p23f)); }

/* ---- A: LANES rows at a time, so that their reductions, roots and divisions share vectors ---- */

enum folding { ADD_FLOATS, LARGEST_FLOAT, ADD_WORDS };

/* Lane i of the result reduces all the lanes of x[i]. */
INLINE vfloat fold_each(const enum folding how, const vfloat *x) {
    vfloat folded[LANES];
    UNROLLED (i, LANES) folded[i] = x[i];
    UNROLLED_FROM (i, 1, LANES) { /* the vectors wait in a queue, and each two join its end as one */
        vfloat first = folded[(2 * i - 2) % LANES], second = folded[(2 * i - 1) % LANES];
        vfloat even = even_lanes(first, second), odd = odd_lanes(first, second);
        folded[(i - 1) % LANES] = how == ADD_FLOATS      ? even + odd
                                  : how == LARGEST_FLOAT ? at_least(even, odd)
                                                         : (vfloat)((vpairs)even + (vpairs)odd);
    }
    return folded[LANES - 2];
}

/* One run of a row. */
struct a_run {
    const void *values, *lifts;
    size_t depth;
};

/* 2 * LANES values from k on, or as many as are left and then zeros. */
INLINE void load_two(const halfk_type type, const void *values, size_t k, size_t left, vfloat *x) {
    x[0] = load_as(type, values, k, left);
    x[1] = left > LANES ? load_as(type, values, k + LANES, left - LANES) : splat(0);
}

INLINE void load_lifted(const halfk_type type, struct a_run run, size_t k, size_t left, vfloat *x) {
    vfloat lifts[2];
    load_two(type, run.values, k, left, x);
    if (__builtin_expect(!run.lifts, true)) return;
    load_two(HALFK_F32, run.lifts, k, left, lifts);
    UNROLLED (i, 2) x[i] *= lifts[i];
}

INLINE void load_from_run(const halfk_type type, struct a_run run, size_t k, vfloat *x) {
    if (__builtin_expect(k + 2 * LANES <= run.depth, true))
        load_lifted(type, run, k, 2 * LANES, x);
    else
        load_lifted(type, run, k, run.depth - k, x);
}

INLINE void measure_run(const halfk_type type, struct a_run run, vfloat *squares, vfloat *largest) {
    vfloat sums[2] = {splat(LEAST_SQUARES), splat(LEAST_SQUARES)}, most = splat(0), x[2];
    ROLLED for (size_t k = 0; k < run.depth; k += 2 * LANES) {
        load_from_run(type, run, k, x);
        UNROLLED (i, 2) sums[i] = multiply_add(x[i], x[i], sums[i]);
        UNROLLED (i, 2) most = larger_magnitude(most, x[i]);
    }
    *squares = sums[0] + sums[1];
    *largest = most;
}

NOINLINE float prescaled_squares(halfk_type type, struct a_run run, float prescale) {
    vfloat sum = splat(LEAST_SQUARES), x[2];
    ROLLED for (size_t k = 0; k < run.depth; k += 2 * LANES) {
        load_lifted(type, run, k, run.depth - k, x);
        UNROLLED (i, 2) sum = multiply_add(x[i] * prescale, x[i] * prescale, sum);
    }
    return sum_lanes(sum);
}

/* A value of fewer steps than this has lost too many digits to be relied on by itself. */
enum { LARGE_STEPS = 80 };

/* Whether a few large values have set the scale for many small ones. Gaussian values that just pass have a
 * relative RMS error of 0.4%. */
INLINE bool are_few(size_t large, size_t small) { return small > 0 && small + 12 > 3 * large; }

/* Returns how many of the values are large. `corrections` gets lanes that add up to twice the run's
 * correction, negated. That is at most ‖q‖², so it fits. */
INLINE size_t scale_run(const halfk_type type, struct a_run run, float scale, int16_t large_steps,
                        char *words, vfloat *corrections) {
    vpairs products = {0};
    vfloat x[2];
    size_t large = 0;
    ROLLED for (size_t k = 0; k < run.depth; k += 2 * LANES) {
        load_from_run(type, run, k, x);
        vpairs q = low_halves(quantise(x[0], splat(scale)), quantise(x[1], splat(scale)));
        store_f32(words + k * sizeof(int16_t), (vfloat)q);
        if (CROSSES) products = add_pair_products(products, q, swap_neighbours(q));
        large += (size_t)__builtin_popcount(large_halves(q, large_steps));
    }
    *corrections = (vfloat)products;
    return large / HALF_BITS;
}

/* The values that are not large may be zeros, which lose nothing. If too many are not, this stores the run as
 * floats, and returns true. */
NOINLINE bool spill_if_spiky(halfk_type type, struct a_run run, size_t large, char *words, size_t spill) {
    vfloat x[2];
    size_t nonzero = 0;
    ROLLED for (size_t k = 0; k < run.depth; k += 2 * LANES) {
        load_from_run(type, run, k, x);
        vpairs flags = ((vpairs)(x[0] != 0.0f) & 1) | ((vpairs)(x[1] != 0.0f) & 1 << 16);
        nonzero += (size_t)__builtin_popcount(large_halves(flags, 1));
    }
    if (nonzero / HALF_BITS < large || !are_few(large, nonzero / HALF_BITS - large)) return false;
    ROLLED for (size_t k = 0; k < run.depth; k += 2 * LANES) {
        load_lifted(type, run, k, run.depth - k, x);
        UNROLLED (i, 2) store_f32(words + k * sizeof(int16_t) + i * spill, x[i]);
    }
    return true;
}

INLINE struct a_run run_of_row(const halfk_type type, const struct a_rows *a, size_t row) {
    return (struct a_run){element_at(a->data, type, row * a->ld), a->lifts, a->depth};
}

/* `a` is one run of up to LANES rows. */
INLINE void scale_rows(const struct limits limits, const halfk_type type, const struct a_rows a,
                       struct packed_rows *packed, char *words, char *headers) {
    const size_t stride = packed->stride, spill = packed->spill;
    const int16_t large_steps = packed->is_wary ? 3 * LARGE_STEPS : LARGE_STEPS;
    vfloat squares[LANES], largest[LANES], corrections[LANES];
    ROLLED for (size_t r = 0; r < a.rows; r++)
        measure_run(type, run_of_row(type, &a, r), &squares[r], &largest[r]);
    ROLLED for (size_t r = a.rows; r < LANES; r++) squares[r] = largest[r] = corrections[r] = splat(0);
    struct measures runs = {fold_each(ADD_FLOATS, squares), fold_each(LARGEST_FLOAT, largest), splat(1)};
    if (type == HALFK_F32 || a.lifts) runs.prescale = prescale_for(runs.largest);
    if (!are_all_one(runs.prescale)) {
        ROLLED for (size_t r = 0; r < a.rows; r++) if (runs.prescale[r] != 1) runs.squares[r] =
            prescaled_squares(type, run_of_row(type, &a, r), runs.prescale[r]);
    }

    const struct scales scales = scales_for(limits, runs);
    float forward[LANES], inverse[LANES];
    store_f32(forward, scales.forward);
    store_f32(inverse, scales.inverse);
    ROLLED for (size_t r = 0; r < a.rows; r++, words += stride) {
        size_t large =
            scale_run(type, run_of_row(type, &a, r), forward[r], large_steps, words, &corrections[r]);
        if (__builtin_expect(are_few(large, a.depth - large), false) && spill &&
            spill_if_spiky(type, run_of_row(type, &a, r), large, words, spill)) {
            inverse[r] = -0.0f;
            packed->has_spikes = true;
        }
    }
    vpairs correction = CROSSES ? -(vpairs)((vint)fold_each(ADD_WORDS, corrections) >> 1) : (vpairs){0};
    ROLLED for (size_t r = 0; r < a.rows; r++) memcpy(
        headers + r * stride, &(struct run_header){inverse[r], correction[r]}, sizeof(struct run_header));
}

/* Every run of up to LANES rows, from the `first`. A packed row's headers follow its `word_bytes`. */
INLINE void scale_a(const struct limits limits, const struct a_rows *a, size_t first,
                    struct packed_rows *packed, size_t word_bytes) {
    char *row = packed->data + first * packed->stride, *headers = row + word_bytes;
    for (size_t k = 0; k < a->depth; k += INT16_RUN, headers += sizeof(struct run_header)) {
        const struct a_rows run = {.data = element_at(a->data, a->type, first * a->ld + k),
                                   .ld = a->ld,
                                   .rows = smaller(LANES, a->rows - first),
                                   .depth = smaller(INT16_RUN, a->depth - k),
                                   .lifts = a->lifts ? element_at(a->lifts, HALFK_F32, k) : NULL};
        if (a->type == HALFK_F16)
            scale_rows(limits, HALFK_F16, run, packed, row + k * sizeof(int16_t), headers);
        else
            scale_rows(limits, HALFK_F32, run, packed, row + k * sizeof(int16_t), headers);
    }
}

/* ---- B: a vector of columns at a time, each in its own lane ---- */

/* Four rows from k on, or as many as are left and then zeros. */
INLINE void load_four(const halfk_type type, const char *b, size_t k_stride, size_t k, size_t depth,
                      vfloat *x) {
    if (__builtin_expect(k + 4 <= depth, true))
        UNROLLED (i, 4) x[i] = load_as(type, b + (k + i) * k_stride, 0, LANES);
    else
        UNROLLED (i, 4) x[i] = k + i < depth ? load_as(type, b + (k + i) * k_stride, 0, LANES) : splat(0);
}

INLINE vpairs as_words(vfloat low, vfloat high) { return ((vpairs)low & 0xFFFF) | (vpairs)high << 16; }

struct column_measures {
    struct measures runs;
    vfloat magnitudes; /* summed, and prescaled too */
};

INLINE struct column_measures measure_columns(const halfk_type type, const char *b, size_t k_stride,
                                              size_t depth, const vfloat *prescale) {
    vfloat squares[4], largest[2] = {0}, magnitudes[2] = {0}, x[4];
    UNROLLED (i, 4) squares[i] = splat(LEAST_SQUARES);
    ROLLED for (size_t k = 0; k < depth; k += 4) {
        load_four(type, b, k_stride, k, depth, x);
        UNROLLED (i, 4) {
            largest[i % 2] = larger_magnitude(largest[i % 2], x[i]);
            if (prescale) x[i] *= *prescale;
            squares[i] = multiply_add(x[i], x[i], squares[i]);
            magnitudes[i % 2] += (vfloat)((vpairs)x[i] & 0x7FFFFFFF);
        }
    }
    return (struct column_measures){{(squares[0] + squares[1]) + (squares[2] + squares[3]),
                                     at_least(largest[0], largest[1]), prescale ? *prescale : splat(1)},
                                    magnitudes[0] + magnitudes[1]};
}

INLINE bool is_any_peaked(struct column_measures columns, size_t depth) {
    vfloat least = square_root(columns.runs.squares * least_weights_that_matter(depth));
    return large_halves((vpairs)(columns.magnitudes < least) & (vpairs)(columns.runs.largest > 0.0f), 1);
}

/* Returns whether the columns suit integers, as far as one run can tell: none is peaked, and no row is so
 * small in them all that a large column of A may make up for it. Columns of zeros may pad a panel. */
INLINE bool scale_columns(const struct limits limits, const halfk_type type, const char *b, size_t k_stride,
                          size_t depth, bool may_be_padding, char *run) {
    struct column_measures columns = measure_columns(type, b, k_stride, depth, NULL);
    const vfloat prescale = type == HALFK_F32 ? prescale_for(columns.runs.largest) : splat(1);
    if (!are_all_one(prescale)) columns = measure_columns(type, b, k_stride, depth, &prescale);
    const struct scales scales = scales_for(limits, columns.runs);

    /* About a fifth of the RMS of an even run. */
    const int16_t least = depth > 128 ? 600 : depth > 64 ? 850 : 1200;
    const uint32_t low_bits = HALF_BITS == 1 ? 0x55555555 : 0x33333333;
    size_t large_rows = 0;
    vfloat x[4];
    vpairs correction = {0};
    char *words = run + B_HEADER_BYTES;
    ROLLED for (size_t k = 0; k < depth; k += 4, words += 2 * WORD_ROW_BYTES) {
        load_four(type, b, k_stride, k, depth, x);
        UNROLLED (i, 4) x[i] = quantise(x[i], scales.forward);
        const vpairs pairs[] = {as_words(x[0], x[1]), as_words(x[2], x[3])};
        UNROLLED (w, 2) {
            store_f32(words + w * WORD_ROW_BYTES, (vfloat)pairs[w]);
            uint32_t large = large_halves(pairs[w], least);
            large_rows += ((large & low_bits) != 0) + ((large & ~low_bits) != 0);
        }
        correction = add_pair_products(correction, pairs[0], pairs[1]);
    }
    store_f32(run, scales.inverse);
    store_f32(run + B_CORRECTIONS, (vfloat)-correction);
    if (large_rows == 0 && may_be_padding) return true;
    return large_rows == depth && (depth < LEAST_INTEGER_DEPTH || !is_any_peaked(columns, depth));
}

INLINE bool scale_b(const struct limits limits, struct b_block b, halfk_type type, size_t depth,
                    size_t panels, char *packed, size_t panel_stride) {
    bool suits = true;
    for (size_t k = 0; k < depth; k += INT16_RUN, packed += int16_panel_bytes(INT16_RUN)) {
        for (size_t column = 0; column < panels * PANEL; column += LANES) {
            const char *source =
                element_at(b.data + k * b.k_stride + column / PANEL * b.panel_stride, type, column % PANEL);
            char *run = packed + column / PANEL * panel_stride + column % PANEL * sizeof(uint32_t);
            size_t length = smaller(INT16_RUN, depth - k);
            if (type == HALFK_F16)
                suits &=
                    scale_columns(limits, HALFK_F16, source, b.k_stride, length, column % PANEL > 0, run);
            else
                suits &=
                    scale_columns(limits, HALFK_F32, source, b.k_stride, length, column % PANEL > 0, run);
        }
    }
    return suits;
}

#endif
