/* The epilogue in full, from sums in memory. */
#include "activations.h"
#include "contract.h"

/* One vector of each row. `adds` is false where the sums take nothing but a bias. */
INLINE void finish_columns(const struct epilogue *e, const float *sums, size_t sums_stride, halfk_tile tile,
                           const halfk_activation_kind kind, const bool adds) {
    vfloat bias = e->bias ? load_as(e->bias_type, e->bias, tile.column, tile.columns) : splat(-0.0f);
    for (size_t r = 0; r < tile.rows; r++) {
        size_t row = tile.row + r, index = row * e->ldc + tile.column;
        vfloat x = load_f32(sums + r * sums_stride);
        if (adds) x *= e->alpha;
        x += bias;
        if (adds && e->beta != 0) x += e->beta * load_as(e->c_type, e->c, index, tile.columns);
        if (adds && e->residual)
            x += load_as(e->residual_type, e->residual, row * e->ldr + tile.column, tile.columns);
        store_as(e->c_type, e->c, index, activate(x, kind, e->activation.alpha, e->activation.beta),
                 tile.columns);
    }
}

INLINE void finish_with(const struct epilogue *epilogue, const float *sums, size_t sums_stride,
                        halfk_tile tile, const halfk_activation_kind kind) {
    const struct epilogue e = *epilogue; /* a copy, which the stores cannot alias */
    bool adds = e.alpha != 1 || e.beta != 0 || e.residual;
    for (size_t done = 0; done < tile.columns; done += LANES) {
        halfk_tile strip = {tile.row, tile.column + done, tile.rows, tile.columns - done};
        if (!adds && strip.columns >= LANES) {
            strip.columns = LANES;
            finish_columns(&e, sums + done, sums_stride, strip, kind, false);
        } else {
            finish_columns(&e, sums + done, sums_stride, strip, kind, true);
        }
    }
}

void KERNEL(finish)(const struct epilogue *epilogue, const float *sums, size_t sums_stride, halfk_tile tile) {
    UNROLLED (kind, HALFK_GELU_TANH + 1)
        if (epilogue->activation.kind == (halfk_activation_kind)kind)
            finish_with(epilogue, sums, sums_stride, tile, (halfk_activation_kind)kind);
}

const struct epilogue_kernels KERNEL(epilogue) = {KERNEL(finish)};
