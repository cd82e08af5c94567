/* The epilogue in full, from sums in memory. */
#include "activations.h"
#include "contract.h"
#include "simd/spans.h"

/* A few vectors of the tile, which lie along a row or down a strip of columns. */
struct patch {
    size_t row, column; /* of c */
    size_t lanes;
    size_t vectors; /* this and the next are constants */
    bool downward;
};

INLINE void load_patch(vfloat *x, halfk_type type, const void *matrix, size_t stride, const struct patch p) {
    load_vectors(x, type, matrix, p.row * stride + p.column, p.downward ? stride : LANES, p.vectors, p.lanes);
}

/* Lanes past the tile are made zero, so that they can raise no floating-point flag. */
INLINE void finish_patch(const struct epilogue *e, const float *sums, size_t sums_stride,
                         const struct patch p) {
    vfloat x[SPAN_VECTORS], term[SPAN_VECTORS];
    UNROLLED (i, p.vectors)
        x[i] = padded(load_f32(sums + i * (p.downward ? sums_stride : LANES)), p.lanes, 0);
    if (e->alpha != 1)
        UNROLLED (i, p.vectors) x[i] *= e->alpha;
    if (e->bias) {
        load_vectors(term, e->bias_type, e->bias, p.column, LANES, p.downward ? 1 : p.vectors, p.lanes);
        UNROLLED (i, p.vectors) x[i] += term[p.downward ? 0 : i];
    }
    if (e->beta != 0) {
        load_patch(term, e->c_type, e->c, e->ldc, p);
        UNROLLED (i, p.vectors) x[i] += e->beta * term[i];
    }
    if (e->residual) {
        load_patch(term, e->residual_type, e->residual, e->ldr, p);
        UNROLLED (i, p.vectors) x[i] += term[i];
    }
    activate(x, p.vectors, e->activation);
    store_vectors(x, e->c_type, e->c, p.row * e->ldc + p.column, p.downward ? e->ldc : LANES, p.vectors,
                  p.lanes);
}

/* Reading the options afresh for each patch costs less than the setting up of a loop that holds them all. */
void KERNEL(finish)(const struct epilogue *e, const float *sums, size_t sums_stride, halfk_tile tile) {
    size_t c = tile.columns / SPAN_ELEMENTS * SPAN_ELEMENTS;
    for (size_t r = 0; c > 0 && r < tile.rows; r++) {
        for (size_t i = 0; i < c; i += SPAN_ELEMENTS)
            finish_patch(e, sums + r * sums_stride + i, sums_stride,
                         (struct patch){tile.row + r, tile.column + i, LANES, SPAN_VECTORS, false});
    }
    for (; c < tile.columns; c += LANES) {
        size_t r = 0, lanes = smaller(tile.columns - c, LANES);
        for (; lanes == LANES && r + SPAN_VECTORS <= tile.rows; r += SPAN_VECTORS)
            finish_patch(e, sums + r * sums_stride + c, sums_stride,
                         (struct patch){tile.row + r, tile.column + c, LANES, SPAN_VECTORS, true});
        for (; r < tile.rows; r++)
            finish_patch(e, sums + r * sums_stride + c, sums_stride,
                         (struct patch){tile.row + r, tile.column + c, lanes, 1, true});
    }
}

const struct epilogue_kernels KERNEL(epilogue) = {KERNEL(finish)};
