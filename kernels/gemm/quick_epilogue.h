/* The commonest epilogues, straight from a tile's registers: scales, a bias, a residual and an activation.
 * They give the same bits as the full epilogue. */
#ifndef HALFK_QUICK_EPILOGUE_H
#define HALFK_QUICK_EPILOGUE_H

#include "cursor.h"

/* A register tile's rows in a matrix. */
struct tile_rows {
    size_t first, stride; /* in elements */
    size_t rows, vectors; /* constants */
    const size_t *lanes;  /* of each vector */
};

INLINE void add_rows(const halfk_type type, const void *matrix, const struct tile_rows t, vfloat *sums) {
    UNROLLED (r, t.rows) {
        const void *row = element_at(matrix, type, t.first + r * t.stride);
        UNROLLED (v, t.vectors) sums[r * t.vectors + v] += load_as(type, row, v * LANES, t.lanes[v]);
    }
}

INLINE void store_rows(const halfk_type type, void *matrix, const struct tile_rows t, const vfloat *sums) {
    UNROLLED (r, t.rows) {
        void *row = output_at(matrix, type, t.first + r * t.stride);
        UNROLLED (v, t.vectors) store_as(type, row, v * LANES, sums[r * t.vectors + v], t.lanes[v]);
    }
}

/* `sums` is `rows` rows of `vectors`. Of each row's last vector, only `last_lanes` count. */
INLINE void finish_quickly(const struct epilogue *e, vfloat *sums, const size_t rows, const size_t vectors,
                           size_t last_lanes, size_t row, size_t column) {
    size_t lanes[MOST_VECTORS];
    UNROLLED (v, vectors) lanes[v] = v + 1 < vectors ? LANES : last_lanes;
    if (e->scales) {
        UNROLLED (v, vectors) {
            vfloat scales = load_as(HALFK_F32, e->scales, column + v * LANES, lanes[v]);
            UNROLLED (r, rows) sums[r * vectors + v] *= scales;
        }
    }
    if (e->bias) {
        vfloat bias[MOST_VECTORS];
        if (e->bias_type == HALFK_F32)
            UNROLLED (v, vectors) bias[v] = load_as(HALFK_F32, e->bias, column + v * LANES, lanes[v]);
        else if (e->bias_type == HALFK_F16)
            UNROLLED (v, vectors) bias[v] = load_as(HALFK_F16, e->bias, column + v * LANES, lanes[v]);
        else
            UNROLLED (v, vectors) bias[v] = load_weights(HALFK_BF16, e->bias, column + v * LANES, lanes[v]);
        UNROLLED (i, rows * vectors) sums[i] += bias[i % vectors];
    }
    if (e->residual) {
        const struct tile_rows residual = {row * e->ldr + column, e->ldr, rows, vectors, lanes};
        if (e->c_type == HALFK_F16)
            add_rows(HALFK_F16, e->residual, residual, sums);
        else
            add_rows(HALFK_F32, e->residual, residual, sums);
    }
    if (e->activation.kind == HALFK_RELU || e->activation.kind == HALFK_CLIP) {
        bool clips = e->activation.kind == HALFK_CLIP;
        vfloat low = splat(clips ? e->activation.alpha : 0);
        UNROLLED (i, rows * vectors) sums[i] = at_least(low, sums[i]);
        if (clips)
            UNROLLED (i, rows * vectors) sums[i] = at_most(splat(e->activation.beta), sums[i]);
    } else if (e->activation.kind != HALFK_IDENTITY) {
        vfloat saved[REGISTERS]; /* the other activations are too long to repeat for each tile */
        UNROLLED (i, rows * vectors) saved[i] = sums[i];
        KERNEL_OF(BASE_SET, activate_vectors)(&e->activation, saved, rows * vectors);
        UNROLLED (i, rows * vectors) sums[i] = saved[i];
    }
    const struct tile_rows c = {row * e->ldc + column, e->ldc, rows, vectors, lanes};
    if (e->c_type == HALFK_F16)
        store_rows(HALFK_F16, e->c, c, sums);
    else
        store_rows(HALFK_F32, e->c, c, sums);
}

/* Any epilogue, from sums in memory. The full one takes a while to start, which a few vectors would feel. */
INLINE void finish_tile(const struct epilogue *e, const float *sums, size_t stride, halfk_tile tile) {
    if (IS_PORTABLE || tile.rows * tile.columns > 12 * LANES || !only_adds(e)) {
        KERNEL_OF(BASE_SET, finish)(e, sums, stride, tile);
        return;
    }
    for (size_t r = 0; r < tile.rows; r++) {
        for (size_t c = 0; c < tile.columns; c += LANES) {
            vfloat sum = load_f32(sums + r * stride + c);
            finish_quickly(e, &sum, 1, 1, tile.columns - c, tile.row + r, tile.column + c);
        }
    }
}

#endif
