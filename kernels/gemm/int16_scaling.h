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

/* Each lane is a run, of which these are the sum of the squares and the largest magnitude. An infinity or a
 * NaN makes the inverse NaN, and so every sum that the run is in. */
INLINE struct scales scales_for(const struct limits limits, vfloat squares, vfloat largest) {
    vfloat inverse = at_least(splat(0x1p-60f), largest * (1 / limits.largest));
    if (limits.norm < INFINITY) inverse = at_least(inverse, square_root(squares) * (1 / limits.norm));
    return (struct scales){1 / inverse, multiply_add(squares, splat(0), inverse)};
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

/* 2 * LANES values from k on, or as many as are left and then zeros. */
INLINE void load_two(const halfk_type type, const void *run, size_t k, size_t left, vfloat *x) {
    x[0] = load_as(type, run, k, left);
    x[1] = left > LANES ? load_as(type, run, k + LANES, left - LANES) : splat(0);
}

INLINE void measure_run(const halfk_type type, const void *run, size_t depth, vfloat *squares,
                        vfloat *largest) {
    vfloat sums[2] = {0}, most = splat(0), x[2];
    ROLLED for (size_t k = 0; k < depth; k += 2 * LANES) {
        if (__builtin_expect(k + 2 * LANES <= depth, true))
            load_two(type, run, k, 2 * LANES, x);
        else
            load_two(type, run, k, depth - k, x);
        UNROLLED (i, 2) sums[i] = multiply_add(x[i], x[i], sums[i]);
        UNROLLED (i, 2) most = larger_magnitude(most, x[i]);
    }
    *squares = sums[0] + sums[1];
    *largest = most;
}

/* Returns lanes that add up to twice the run's twist, negated. That is at most ‖q‖², so it fits. */
INLINE vfloat scale_run(const halfk_type type, const void *run, size_t depth, float scale, char *words) {
    vpairs twists = {0};
    vfloat x[2];
    ROLLED for (size_t k = 0; k < depth; k += 2 * LANES) {
        if (__builtin_expect(k + 2 * LANES <= depth, true))
            load_two(type, run, k, 2 * LANES, x);
        else
            load_two(type, run, k, depth - k, x);
        vpairs q = low_halves(quantise(x[0], splat(scale)), quantise(x[1], splat(scale)));
        store_f32(words + k * sizeof(int16_t), (vfloat)q);
        if (CROSSES) twists = add_pair_products(twists, q, swap_neighbours(q));
    }
    return (vfloat)twists;
}

/* One run of up to LANES rows. Its words and its header are at these offsets in the first packed row. */
INLINE void scale_rows(const struct limits limits, const halfk_type type, const void *a, size_t lda,
                       size_t rows, size_t depth, char *words, char *headers, size_t a_stride) {
    vfloat squares[LANES], largest[LANES], twists[LANES];
    ROLLED for (size_t r = 0; r < rows; r++)
        measure_run(type, element_at(a, type, r * lda), depth, &squares[r], &largest[r]);
    ROLLED for (size_t r = rows; r < LANES; r++) squares[r] = largest[r] = twists[r] = splat(0);
    struct scales scales =
        scales_for(limits, fold_each(ADD_FLOATS, squares), fold_each(LARGEST_FLOAT, largest));
    ROLLED for (size_t r = 0; r < rows; r++) twists[r] =
        scale_run(type, element_at(a, type, r * lda), depth, scales.forward[r], words + r * a_stride);
    vpairs twist = CROSSES ? -(vpairs)((vint)fold_each(ADD_WORDS, twists) >> 1) : (vpairs){0};
    ROLLED for (size_t r = 0; r < rows; r++) memcpy(
        headers + r * a_stride, &(struct run_header){scales.inverse[r], twist[r]}, sizeof(struct run_header));
}

/* Every run of up to LANES rows. */
INLINE void scale_a(const struct limits limits, const void *a, halfk_type type, size_t lda, size_t rows,
                    size_t depth, char *packed, char *headers, size_t a_stride) {
    for (size_t k = 0; k < depth; k += INT16_RUN, headers += sizeof(struct run_header)) {
        const void *run = element_at(a, type, k);
        size_t length = smaller(INT16_RUN, depth - k);
        char *words = packed + k * sizeof(int16_t);
        if (type == HALFK_F16)
            scale_rows(limits, HALFK_F16, run, lda, rows, length, words, headers, a_stride);
        else
            scale_rows(limits, HALFK_F32, run, lda, rows, length, words, headers, a_stride);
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

INLINE void scale_columns(const struct limits limits, const halfk_type type, const char *b, size_t k_stride,
                          size_t depth, char *run) {
    vfloat squares[4] = {0}, largest[2] = {0}, x[4];
    ROLLED for (size_t k = 0; k < depth; k += 4) {
        load_four(type, b, k_stride, k, depth, x);
        UNROLLED (i, 4) squares[i] = multiply_add(x[i], x[i], squares[i]);
        UNROLLED (i, 4) largest[i % 2] = larger_magnitude(largest[i % 2], x[i]);
    }
    struct scales scales = scales_for(limits, (squares[0] + squares[1]) + (squares[2] + squares[3]),
                                      at_least(largest[0], largest[1]));
    vpairs twist = {0};
    char *words = run + B_HEADER_BYTES;
    ROLLED for (size_t k = 0; k < depth; k += 4, words += 2 * WORD_ROW_BYTES) {
        load_four(type, b, k_stride, k, depth, x);
        UNROLLED (i, 4) x[i] = quantise(x[i], scales.forward);
        vpairs first = as_words(x[0], x[1]), second = as_words(x[2], x[3]);
        store_f32(words, (vfloat)first);
        store_f32(words + WORD_ROW_BYTES, (vfloat)second);
        twist = add_pair_products(twist, first, second);
    }
    store_f32(run, scales.inverse);
    store_f32(run + B_TWISTS, (vfloat)-twist);
}

INLINE void scale_b(const struct limits limits, struct b_block b, halfk_type type, size_t depth,
                    size_t panels, char *packed, size_t panel_stride) {
    for (size_t k = 0; k < depth; k += INT16_RUN, packed += int16_panel_bytes(INT16_RUN)) {
        for (size_t column = 0; column < panels * PANEL; column += LANES) {
            const char *source =
                element_at(b.data + k * b.k_stride + column / PANEL * b.panel_stride, type, column % PANEL);
            char *run = packed + column / PANEL * panel_stride + column % PANEL * sizeof(uint32_t);
            if (type == HALFK_F16)
                scale_columns(limits, HALFK_F16, source, b.k_stride, smaller(INT16_RUN, depth - k), run);
            else
                scale_columns(limits, HALFK_F32, source, b.k_stride, smaller(INT16_RUN, depth - k), run);
        }
    }
}

#endif
