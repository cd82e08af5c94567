/* The register tile of a direct convolution. The includer defines
 *   band_value, vsum   what the band holds, and a vector of running sums
 *   add_word           adds the products of a broadcast word of the band and a vector of weights
 *   biased             the value of a vector of finished sums, plus their bias */
#ifndef HALFK_CONV_DIRECT_H
#define HALFK_CONV_DIRECT_H

#include "contract.h"
#include "gemm/cursor.h"

enum { PIXELS = REGISTERS >= 32 ? 10 : 6, WIDEST = 2, ROW_BYTES = PANEL * sizeof(uint32_t) };

/* A mask costs less than a branch. */
INLINE void store_part(const halfk_type type, void *destination, vfloat x, size_t lanes) {
    lanes = smaller(lanes, LANES);
    type == HALFK_F16 ? store_f16_part(destination, x, lanes) : store_f32_part(destination, x, lanes);
}

INLINE void store_pixels(const halfk_type type, const size_t vectors, const struct direct_block *block,
                         size_t pixel, size_t column, size_t left, vfloat x[PIXELS][WIDEST]) {
    const size_t ld = block->output->ldc;
    const size_t *places = block->places + pixel;
    void *c = output_at(block->output->c, type, column);
    UNROLLED (p, PIXELS) {
        void *row = output_at(c, type, places[p] * ld);
        UNROLLED (v, vectors) {
            void *part = output_at(row, type, v * LANES);
            if (v + 1 < vectors || !HAS_MASKS)
                store_as(type, part, 0, x[p][v], LANES);
            else
                store_part(type, part, x[p][v], left - v * LANES);
        }
    }
}

INLINE void clamp_and_store(const size_t vectors, const struct direct_block *block, size_t pixel,
                            size_t column, vfloat x[PIXELS][WIDEST]) {
    const struct epilogue *e = block->output;
    if (e->activation.kind != HALFK_IDENTITY) {
        const bool clips = e->activation.kind == HALFK_CLIP;
        const vfloat low = splat(clips ? e->activation.alpha : 0), high = splat(e->activation.beta);
        UNROLLED (i, PIXELS * vectors)
            x[i / vectors][i % vectors] = at_least(low, x[i / vectors][i % vectors]);
        if (clips)
            UNROLLED (i, PIXELS * vectors)
                x[i / vectors][i % vectors] = at_most(high, x[i / vectors][i % vectors]);
    }
    if (e->c_type == HALFK_F16)
        store_pixels(HALFK_F16, vectors, block, pixel, column, block->columns - column, x);
    else
        store_pixels(HALFK_F32, vectors, block, pixel, column, block->columns - column, x);
}

/* One flat loop takes every tap and channel, so that no shape of window has a tail. */
INLINE void run_tile(const size_t vectors, const struct direct_block *block, size_t pixel, size_t column) {
    const size_t panel_bytes = block->words * ROW_BYTES,
                 second = LANES < PANEL ? sizeof(vfloat) : panel_bytes;
    const char *weights = block->weights + column / PANEL * panel_bytes;
    const band_value *windows[PIXELS];
    vsum sums[PIXELS][WIDEST];
    UNROLLED (p, PIXELS) {
        windows[p] = (const band_value *)block->band + block->window_starts[pixel + p];
        OPAQUE(windows[p]);
        UNROLLED (v, vectors) sums[p][v] = (vsum){0};
    }
    const uint32_t *offset = block->word_offsets;
    ROLLED do {
        vfloat row[WIDEST];
        UNROLLED (v, vectors) row[v] = load_f32(weights + v * second);
        UNROLLED (p, PIXELS) {
            const vint word = broadcast_word((const char *)(windows[p] + *offset));
            UNROLLED (v, vectors) sums[p][v] = add_word(sums[p][v], word, row[v]);
        }
        weights += ROW_BYTES;
    }
    while (*++offset != 0);

    vfloat x[PIXELS][WIDEST];
    UNROLLED (v, vectors) {
        const vfloat bias = load_f32(block->bias + column + v * LANES);
        UNROLLED (p, PIXELS) x[p][v] = biased(block, column + v * LANES, sums[p][v], bias);
    }
    if (block->only_clamps && (HAS_MASKS || column + vectors * LANES <= block->columns)) {
        clamp_and_store(vectors, block, pixel, column, x);
        return;
    }
    vfloat saved[WIDEST * PIXELS];
    UNROLLED (i, vectors * PIXELS) saved[i] = x[i % PIXELS][i / PIXELS];
    KERNEL_OF(BASE_SET, finish_direct_tile)(block, pixel, column, saved, vectors);
}

/* Apart, or what is hoisted out of the loops around them would crowd the one inside. */
NOINLINE void run_wide_tile(const struct direct_block *block, size_t pixel, size_t column) {
    run_tile(WIDEST, block, pixel, column);
}
NOINLINE void run_narrow_tile(const struct direct_block *block, size_t pixel, size_t column) {
    run_tile(1, block, pixel, column);
}

static void multiply(const struct direct_block *block) {
    NOTE_RUN(METHOD);
    for (size_t column = 0; column < block->columns; column += WIDEST * LANES)
        for (size_t pixel = 0; pixel < block->pixels; pixel += PIXELS)
            (block->columns - column > LANES ? run_wide_tile : run_narrow_tile)(block, pixel, column);
}

#endif
