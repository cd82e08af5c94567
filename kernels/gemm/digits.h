/* Normwise GEMM by products of bytes, as AMX-INT8 and I8MM share it. Each run is scaled to int16, and each
 * value is then two digits. Of their four products, low x low is left out wherever the bound has room for it,
 * which is nearly everywhere. docs/numerics.md has the argument.
 *
 * The layouts are those of int16_layout.h, with k padded further, and the words rewritten as digits. In a row
 * of A, each two vectors become one of high digits and one of low ones. In place of a correction, a run of A
 * has its `roughness`, the norm of its low digits over its own, and a run of B has the roughness that it can
 * `tolerate`.
 *
 * The method first defines
 *   subtract_squares(sums, bytes)   from each lane, those of its four signed bytes
 *   b_bytes(depth)                  of a panel
 *   B_STEP                          the values of k that a vector of B's columns is rewritten by: 4 or 8
 *   store_b_step(digits, step)      stores those, given four at a time
 *   load_b_digits(words, k)         gets four of them back, from k in a run's words */
#ifndef HALFK_GEMM_DIGITS_H
#define HALFK_GEMM_DIGITS_H

#include "cursor.h"
#include "int16_scaling.h"
#include "simd/digits.h"

enum {
    CHUNK = sizeof(vpairs), /* values of k in a row of A, whose digits fill two vectors */
    LOW_DIGITS = CHUNK,     /* how far they lie after the high ones */
    CHUNK_BYTES = 2 * CHUNK,
    ROUGHNESS = offsetof(struct run_header, correction),
    B_TOLERANCES = B_CORRECTIONS
};

/* ---- Norms ---- */

INLINE void measure_digits(struct digits digits, struct digits *negated_squares) {
    negated_squares->high = subtract_squares(negated_squares->high, digits.high);
    negated_squares->low = subtract_squares(negated_squares->low, digits.low);
}

struct run_norms {
    vfloat low, whole; /* the second is a lower limit, unless the run is all zeros */
};

INLINE struct run_norms norms_of(struct digits negated_squares) {
    vfloat low = square_root(__builtin_convertvector(-(vint)negated_squares.low, vfloat));
    vfloat high = square_root(__builtin_convertvector(-(vint)negated_squares.high, vfloat));
    return (struct run_norms){low, at_least(splat(LARGEST_OF_DIGITS - 1), 256 * high - low)};
}

/* ---- A ---- */

INLINE size_t word_bytes(size_t depth) { return divide_up(depth, CHUNK) * CHUNK_BYTES; }

static size_t a_bytes(size_t depth) {
    return word_bytes(depth) + int16_runs(depth) * sizeof(struct run_header);
}

/* One run of up to LANES rows. */
static void recode_rows(size_t rows, size_t depth, char *words, char *headers, size_t a_stride) {
    vfloat high[LANES], low[LANES];
    ROLLED for (size_t r = 0; r < rows; r++) {
        struct digits squares = {0};
        char *chunk = words + r * a_stride;
        size_t end = is_floats(headers + r * a_stride) ? 0 : depth;
        ROLLED for (size_t k = 0; k < end; k += CHUNK, chunk += CHUNK_BYTES) {
            vfloat x = load_f32(chunk), y = k + CHUNK / 2 < depth ? load_f32(chunk + sizeof x) : splat(0);
            const struct digits digits = to_digits((vpairs)even_lanes(x, y), (vpairs)odd_lanes(x, y));
            store_f32(chunk, (vfloat)digits.high);
            store_f32(chunk + LOW_DIGITS, (vfloat)digits.low);
            measure_digits(digits, &squares);
        }
        high[r] = (vfloat)squares.high, low[r] = (vfloat)squares.low;
    }
    ROLLED for (size_t r = rows; r < LANES; r++) high[r] = low[r] = splat(0);
    struct run_norms norms =
        norms_of((struct digits){(vpairs)fold_each(ADD_WORDS, high), (vpairs)fold_each(ADD_WORDS, low)});
    vfloat roughness = norms.low / norms.whole;
    ROLLED for (size_t r = 0; r < rows; r++)
        memcpy(headers + r * a_stride + ROUGHNESS, &(float){roughness[r]}, sizeof(float));
}

static void pack_a(const struct a_rows *a, struct packed_rows *packed) {
    for (size_t r = 0; r < a->rows; r += LANES) {
        KERNEL_OF(PAIRS_SET, scale_a)(
            &(struct row_format){{INFINITY, LARGEST_OF_DIGITS}, word_bytes(a->depth), false}, a, r, packed);
        char *row = packed->data + r * packed->stride, *headers = row + word_bytes(a->depth);
        for (size_t k = 0; k < a->depth; k += INT16_RUN, headers += sizeof(struct run_header))
            recode_rows(smaller(LANES, a->rows - r), smaller(INT16_RUN, a->depth - k),
                        row + k * sizeof(int16_t), headers, packed->stride);
    }
}

/* ---- B ---- */

/* One run of a vector of columns, whose values are doubled to fill the digits. */
INLINE void recode_columns(const char *run, size_t depth, char *recoded) {
    /* What the bound leaves after lifts and A's rounding, and the most that B's rounding can take from that.
     */
    const float allowance = 4.4e-4f, rounding = 16;
    struct digits squares = {0};
    for (size_t k = 0; k < depth; k += B_STEP) {
        const size_t at = B_HEADER_BYTES + k * PANEL_ROW_BYTES;
        struct digits digits[B_STEP / 4] = {0};
        UNROLLED (i, B_STEP / 4) {
            if (i > 0 && k + 4 * i >= depth) break;
            const char *words = run + at + 2 * i * WORD_ROW_BYTES;
            const vushort first = (vushort)load_f32(words),
                          second = (vushort)load_f32(words + WORD_ROW_BYTES);
            digits[i] = to_digits((vpairs)(first + first), (vpairs)(second + second));
            measure_digits(digits[i], &squares);
        }
        store_b_step(digits, recoded + at);
    }
    struct run_norms norms = norms_of(squares);
    store_f32(recoded, load_f32(run) * (256.0f / 2)); /* the sums leave out a factor of 256 */
    store_f32(recoded + B_TOLERANCES, (allowance * norms.whole - rounding) / at_least(splat(1), norms.low));
}

static void recode_b(struct b_block b, size_t depth, size_t panels, char *packed, size_t panel_stride) {
    for (size_t i = 0; i < panels; i++) {
        for (size_t k = 0, at = 0; k < depth; k += INT16_RUN, at += int16_panel_bytes(INT16_RUN))
            for (size_t column = at; column < at + WORD_ROW_BYTES; column += sizeof(vpairs))
                recode_columns(b.data + i * b.panel_stride + column, smaller(INT16_RUN, depth - k),
                               packed + i * panel_stride + column);
    }
}

static bool pack_b(struct b_block b, halfk_type type, size_t depth, size_t panels, char *packed,
                   size_t panel_stride) {
    bool suits = KERNEL_OF(PAIRS_SET, scale_b)((struct limits){INFINITY, INT16_LARGEST}, b, type, depth,
                                               panels, packed, panel_stride);
    recode_b((struct b_block){packed, PANEL_ROW_BYTES, panel_stride}, depth, panels, packed, panel_stride);
    return suits;
}

/* ---- From products to sums. `a` is the header of a row's run, and `b` that of a vector of columns. ---- */

/* Where a run is, in bytes from the start of a row of A, and of a panel of B. */
struct run {
    size_t a, a_header, b, depth;
};

INLINE struct run run_at(const struct gemm_block *block, size_t segment, size_t k) {
    const size_t row = segment_offset(block, segment), index = k / INT16_RUN;
    return (struct run){
        row + k * sizeof(int16_t), row + word_bytes(block->depth) + index * sizeof(struct run_header),
        segment * b_bytes(block->depth) + index * b_bytes(INT16_RUN), smaller(INT16_RUN, block->depth - k)};
}

/* `products` is 256 times those of high x high, plus the mixed ones. That is under 2^31: a run has 256
 * products of 127 x 127, and 512 of 127 x 128. */
INLINE vfloat add_scaled(vfloat sum, vint products, vfloat a_scale, vfloat b_scales) {
    return multiply_add(__builtin_convertvector(products, vfloat) * b_scales, a_scale, sum);
}

INLINE vfloat scale_of_row(const char *a) { return (vfloat)broadcast_word(a); }
INLINE vfloat roughness_of_row(const char *a) { return (vfloat)broadcast_word(a + ROUGHNESS); }

/* Only the outputs that need low x low get it, so that none depends on those that are computed with it. */
INLINE void add_lows_where_needed(float *sums, vint lows, const char *a, const char *b) {
    const vfloat sum = load_f32(sums), mended = add_scaled(sum, lows, scale_of_row(a), load_f32(b) / 256);
    store_f32(sums, where((vint)(roughness_of_row(a) > load_f32(b + B_TOLERANCES)), mended, sum));
}

#define INTEGER_UNIT (1.0f / 256)

INLINE void load_integers(const char *words, size_t k, vfloat *x) {
    digits_to_floats(load_b_digits(words, k), x);
}

#include "spikes.h"

#endif
