/* The commonest epilogues, straight from a tile's registers: a bias, an fp16 residual and a clamp, into fp16.
 * They give the same bits as the full epilogue. */
#ifndef HALFK_QUICK_EPILOGUE_H
#define HALFK_QUICK_EPILOGUE_H

#include "cursor.h"

INLINE bool is_quick(const struct epilogue *e) {
    halfk_activation_kind kind = e->activation.kind;
    return (kind == HALFK_IDENTITY || kind == HALFK_RELU || kind == HALFK_CLIP) && e->c_type == HALFK_F16 &&
           e->alpha == 1 && e->beta == 0 && (!e->residual || e->residual_type == HALFK_F16);
}

/* `sums` is `rows` rows of `vectors`. Of each row's last vector, only `last_lanes` count. */
INLINE void finish_quickly(const struct epilogue *e, vfloat *sums, const size_t rows, const size_t vectors,
                           size_t last_lanes, size_t row, size_t column) {
    size_t lanes[MOST_VECTORS];
    UNROLLED (v, vectors) lanes[v] = v + 1 < vectors ? LANES : last_lanes;
    if (e->bias) {
        UNROLLED (v, vectors) {
            vfloat bias = load_as(e->bias_type, e->bias, column + v * LANES, lanes[v]);
            UNROLLED (r, rows) sums[r * vectors + v] += bias;
        }
    }
    if (e->residual) {
        const halfk_f16 *residual = (const halfk_f16 *)e->residual + row * e->ldr + column;
        UNROLLED (r, rows)
            UNROLLED (v, vectors)
                sums[r * vectors + v] += load_as(HALFK_F16, residual + r * e->ldr, v * LANES, lanes[v]);
    }
    if (e->activation.kind != HALFK_IDENTITY) {
        bool clips = e->activation.kind == HALFK_CLIP;
        vfloat low = splat(clips ? e->activation.alpha : 0);
        UNROLLED (i, rows * vectors) sums[i] = at_least(low, sums[i]);
        if (clips)
            UNROLLED (i, rows * vectors) sums[i] = at_most(splat(e->activation.beta), sums[i]);
    }
    const size_t ldc = e->ldc;
    halfk_f16 *c = (halfk_f16 *)e->c + row * ldc + column;
    UNROLLED (r, rows)
        UNROLLED (v, vectors) store_as(HALFK_F16, c + r * ldc, v * LANES, sums[r * vectors + v], lanes[v]);
}

/* Any epilogue, from sums in memory. The full one takes a while to start, which a few vectors would feel. */
INLINE void finish_tile(const struct epilogue *e, const float *sums, size_t stride, halfk_tile tile) {
    if (IS_PORTABLE || tile.rows * tile.columns > 12 * LANES || !is_quick(e)) {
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
