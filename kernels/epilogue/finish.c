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
INLINE void finish_patch(const struct epilogue *e, bool scales, const float *sums, size_t sums_stride,
                         const struct patch p) {
    vfloat x[SPAN_VECTORS], term[SPAN_VECTORS];
    UNROLLED (i, p.vectors)
        x[i] = padded(load_f32(sums + i * (p.downward ? sums_stride : LANES)), p.lanes, 0);
    if (scales)
        UNROLLED (i, p.vectors) x[i] *= e->alpha;
    if (e->bias) {
        load_vectors(term, e->bias_type, e->bias, p.column, LANES, p.downward ? 1 : p.vectors, p.lanes);
        UNROLLED (i, p.vectors) x[i] += term[p.downward ? 0 : i];
    }
    if (scales && e->beta != 0) {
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

INLINE bool scales(const struct epilogue *e) { return e->alpha != 1 || e->beta != 0; }

/* For whole spans of columns. */
NOINLINE void finish_along(const struct epilogue *epilogue, const float *sums, size_t sums_stride,
                           halfk_tile tile) {
    const struct epilogue e = *epilogue; /* a copy, which the stores cannot alias */
    ROLLED for (size_t r = 0; r < tile.rows; r++) {
        ROLLED for (size_t c = 0; c < tile.columns; c += SPAN_ELEMENTS) {
            struct patch patch = {tile.row + r, tile.column + c, LANES, SPAN_VECTORS, false};
            finish_patch(&e, scales(&e), sums + r * sums_stride + c, sums_stride, patch);
        }
    }
}

/* For any columns, and whole patches of rows. */
INLINE void finish_down(const struct epilogue *epilogue, const float *sums, size_t sums_stride,
                        halfk_tile tile, const size_t rows_at_once, const bool whole_vectors) {
    const struct epilogue e = *epilogue;
    ROLLED for (size_t r = 0; r < tile.rows; r += rows_at_once) {
        ROLLED for (size_t c = 0; c < tile.columns; c += LANES) {
            size_t lanes = whole_vectors ? LANES : smaller(tile.columns - c, LANES);
            struct patch patch = {tile.row + r, tile.column + c, lanes, rows_at_once, true};
            finish_patch(&e, scales(&e), sums + r * sums_stride + c, sums_stride, patch);
        }
    }
}

NOINLINE void finish_strips(const struct epilogue *e, const float *sums, size_t sums_stride,
                            halfk_tile tile) {
    finish_down(e, sums, sums_stride, tile, SPAN_VECTORS, true);
}

NOINLINE void finish_singly(const struct epilogue *e, const float *sums, size_t sums_stride,
                            halfk_tile tile) {
    finish_down(e, sums, sums_stride, tile, 1, false);
}

void KERNEL(finish)(const struct epilogue *e, const float *sums, size_t sums_stride, halfk_tile tile) {
    size_t row = tile.row, column = tile.column;
    size_t spans_end = tile.columns / SPAN_ELEMENTS * SPAN_ELEMENTS;
    if (spans_end > 0) finish_along(e, sums, sums_stride, (halfk_tile){row, column, tile.rows, spans_end});

    size_t strips = (tile.columns - spans_end) / LANES * LANES, done = spans_end + strips;
    size_t top = tile.rows / SPAN_VECTORS * SPAN_VECTORS;
    if (strips > 0 && top > 0)
        finish_strips(e, sums + spans_end, sums_stride, (halfk_tile){row, column + spans_end, top, strips});
    if (strips > 0 && top < tile.rows)
        finish_singly(e, sums + top * sums_stride + spans_end, sums_stride,
                      (halfk_tile){row + top, column + spans_end, tile.rows - top, strips});
    if (done < tile.columns)
        finish_singly(e, sums + done, sums_stride,
                      (halfk_tile){row, column + done, tile.rows, tile.columns - done});
}

const struct epilogue_kernels KERNEL(epilogue) = {KERNEL(finish)};
