/* Scales B into the layout of int16_layout.h, a vector of columns at a time, each in its own lane. */
#include "int16_scaling.h"

/* Four rows from k on, or as many as are left and then zeros. */
INLINE void load_four(const halfk_type type, const char *b, size_t k_stride, size_t k, size_t depth,
                      vfloat *x) {
    if (__builtin_expect(k + 4 <= depth, true))
        UNROLLED (i, 4) x[i] = load_as(type, b + (k + i) * k_stride, 0, LANES);
    else
        UNROLLED (i, 4) x[i] = k + i < depth ? load_as(type, b + (k + i) * k_stride, 0, LANES) : splat(0);
}

INLINE vpairs as_words(vfloat low, vfloat high) { return ((vpairs)low & 0xFFFF) | (vpairs)high << 16; }

INLINE struct measures measure_columns(const halfk_type type, const char *b, size_t k_stride, size_t depth,
                                       const vfloat *prescale) {
    vfloat squares[4], largest[2] = {0}, x[4];
    UNROLLED (i, 4) squares[i] = splat(LEAST_SQUARES);
    ROLLED for (size_t k = 0; k < depth; k += 4) {
        load_four(type, b, k_stride, k, depth, x);
        UNROLLED (i, 4) {
            largest[i % 2] = larger_magnitude(largest[i % 2], x[i]);
            if (prescale) x[i] *= *prescale;
            squares[i] = multiply_add(x[i], x[i], squares[i]);
        }
    }
    return (struct measures){(squares[0] + squares[1]) + (squares[2] + squares[3]),
                             at_least(largest[0], largest[1]), prescale ? *prescale : splat(1)};
}

/* `magnitudes` are the sums of the columns' integers' magnitudes. */
INLINE bool is_any_peaked(struct measures columns, struct scales scales, vpairs magnitudes, size_t depth) {
    vfloat least =
        square_root(columns.squares * least_weights_that_matter(depth)) * (scales.forward / columns.prescale);
    return large_halves((vpairs)(__builtin_convertvector((vint)magnitudes, vfloat) < least) &
                            (vpairs)(columns.largest > 0.0f),
                        1);
}

/* `large` has large_halves for each two rows. */
INLINE size_t count_large_rows(const uint32_t *large, size_t depth) {
    const uint32_t first_row = HALF_BITS == 1 ? 0x55555555 : 0x33333333;
    vint negated = {0};
    ROLLED for (size_t i = 0; 2 * i < depth; i += LANES) {
        vpairs bits = (vpairs)load_as(HALFK_F32, large, i, (depth + 1) / 2 - i);
        negated += (vint)((bits & first_row) != 0) + (vint)((bits & ~first_row) != 0);
    }
    return (size_t)sum_lanes(__builtin_convertvector(-negated, vfloat));
}

/* Adds the columns to `large`. Returns false if one of them is peaked, as far as one run can tell. */
INLINE bool scale_columns(const struct limits limits, const halfk_type type, const char *b, size_t k_stride,
                          size_t depth, uint32_t *large, char *run) {
    struct measures columns = measure_columns(type, b, k_stride, depth, NULL);
    const vfloat prescale = type == HALFK_F32 ? prescale_for(columns.largest) : splat(1);
    if (!are_all_one(prescale)) columns = measure_columns(type, b, k_stride, depth, &prescale);
    const struct scales scales = scales_for(limits, columns);

    /* About a fifth of an even run's RMS. */
    const int16_t least = (int16_t)(depth > 128 ? 600 : depth > 64 ? 850 : 1200);
    vfloat x[4];
    vpairs correction = {0}, magnitudes[2] = {0};
    char *words = run + B_HEADER_BYTES;
    ROLLED for (size_t k = 0; k < depth; k += 4, words += 2 * WORD_ROW_BYTES) {
        load_four(type, b, k_stride, k, depth, x);
        UNROLLED (i, 4) x[i] = quantise(x[i], scales.forward);
        const vpairs pairs[] = {as_words(x[0], x[1]), as_words(x[2], x[3])};
        UNROLLED (w, 2) {
            store_f32(words + w * WORD_ROW_BYTES, (vfloat)pairs[w]);
            large[k / 2 + w] = large_halves(pairs[w], least) | (LANES < PANEL ? large[k / 2 + w] : 0);
            magnitudes[w] =
                add_pair_products(magnitudes[w], absolute_halves(pairs[w]), (vpairs){0} + 0x10001);
        }
        correction = add_pair_products(correction, pairs[0], pairs[1]);
    }
    store_f32(run, scales.inverse);
    store_f32(run + B_CORRECTIONS, (vfloat)-correction);
    return depth < LEAST_INTEGER_DEPTH ||
           !is_any_peaked(columns, scales, magnitudes[0] + magnitudes[1], depth);
}

/* A panel suits integers if no column is peaked, and no row is so small in them all that a large column of A
 * may make up for it. */
bool KERNEL(scale_b)(struct limits limits, struct b_block b, halfk_type type, size_t depth, size_t panels,
                     char *packed, size_t panel_stride) {
    uint32_t large[INT16_RUN / 2];
    bool suits = true;
    for (size_t k = 0; k < depth; k += INT16_RUN, packed += int16_panel_bytes(INT16_RUN)) {
        for (size_t column = 0; column < panels * PANEL; column += LANES) {
            const char *source =
                element_at(b.data + k * b.k_stride + column / PANEL * b.panel_stride, type, column % PANEL);
            char *run = packed + column / PANEL * panel_stride + column % PANEL * sizeof(uint32_t);
            size_t length = smaller(INT16_RUN, depth - k);
            if (LANES < PANEL && column % PANEL == 0) memset(large, 0, sizeof large);
            if (type == HALFK_F16)
                suits &= scale_columns(limits, HALFK_F16, source, b.k_stride, length, large, run);
            else
                suits &= scale_columns(limits, HALFK_F32, source, b.k_stride, length, large, run);
            if ((column + LANES) % PANEL == 0) suits &= count_large_rows(large, length) == length;
        }
    }
    return suits;
}
