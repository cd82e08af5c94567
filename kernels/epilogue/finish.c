/* The epilogue in full, from sums in memory. */
#include "activations.h"
#include "contract.h"
#include "simd/effort.h"
#include "simd/spans.h"

/* ---- Any epilogue ---- */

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
    const struct span columns = {p.column, p.downward ? 1 : p.vectors, p.lanes};
    if (e->scales) {
        load_span(term, HALFK_F32, e->scales, columns);
        UNROLLED (i, p.vectors) x[i] *= term[p.downward ? 0 : i];
    }
    if (e->alpha != 1)
        UNROLLED (i, p.vectors) x[i] *= e->alpha;
    if (e->bias) {
        load_weight_span(term, e->bias_type, e->bias, columns);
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
    if (e->gate) {
        load_patch(term, e->gate_type, e->gate, e->ldg, p);
        UNROLLED (i, p.vectors) x[i] *= term[i];
    }
    store_vectors(x, e->c_type, e->c, p.row * e->ldc + p.column, p.downward ? e->ldc : LANES, p.vectors,
                  p.lanes);
}

/* Reading the options afresh for each patch costs less than the setting up of a loop that holds them all. */
NOINLINE void finish_patches(const struct epilogue *e, const float *sums, size_t sums_stride,
                             halfk_tile tile) {
    size_t c = PLAIN_LOOPS ? 0 : tile.columns / SPAN_ELEMENTS * SPAN_ELEMENTS;
    for (size_t r = 0; c > 0 && r < tile.rows; r++) {
        for (size_t i = 0; i < c; i += SPAN_ELEMENTS)
            finish_patch(e, sums + r * sums_stride + i, sums_stride,
                         (struct patch){tile.row + r, tile.column + i, LANES, SPAN_VECTORS, false});
    }
    for (; c < tile.columns; c += LANES) {
        size_t r = 0, lanes = smaller(tile.columns - c, LANES);
        for (; !PLAIN_LOOPS && lanes == LANES && r + SPAN_VECTORS <= tile.rows; r += SPAN_VECTORS)
            finish_patch(e, sums + r * sums_stride + c, sums_stride,
                         (struct patch){tile.row + r, tile.column + c, LANES, SPAN_VECTORS, true});
        for (; r < tile.rows; r++)
            finish_patch(e, sums + r * sums_stride + c, sums_stride,
                         (struct patch){tile.row + r, tile.column + c, lanes, 1, true});
    }
}

/* ---- A narrow tile with so little arithmetic that testing the options would show ---- */

enum { BAND_VECTORS = 2, BAND_COLUMNS = BAND_VECTORS * LANES };

/* Goes down a band of columns, whose bias stays in registers. */
INLINE void finish_band(const struct epilogue *e, const halfk_activation_kind kind, const float *sums,
                        size_t sums_stride, halfk_tile tile, const struct span band) {
    const halfk_activation activation = {kind, e->activation.alpha, e->activation.beta};
    const size_t ldc = e->ldc, ldr = e->ldr, column = tile.column + band.first;
    const void *residual = e->residual;
    const halfk_type type = e->c_type;
    void *c = e->c;
    vfloat bias[BAND_VECTORS], x[BAND_VECTORS], term[BAND_VECTORS];
    UNROLLED (v, band.vectors) bias[v] = splat(-0.0f); /* which changes no sum */
    if (e->bias)
        load_weight_span(bias, e->bias_type, e->bias, (struct span){column, band.vectors, band.lanes});
    ROLLED for (size_t row = tile.row; row < tile.row + tile.rows; row++, sums += sums_stride) {
        load_span(x, HALFK_F32, sums, band);
        UNROLLED (v, band.vectors) x[v] += bias[v];
        if (residual) {
            load_vectors(term, type, residual, row * ldr + column, LANES, band.vectors, band.lanes);
            UNROLLED (v, band.vectors) x[v] += term[v];
        }
        activate(x, band.vectors, activation);
        store_vectors(x, type, c, row * ldc + column, LANES, band.vectors, band.lanes);
    }
}

INLINE void finish_bands(const struct epilogue *e, const halfk_activation_kind kind, const float *sums,
                         size_t sums_stride, halfk_tile tile) {
    size_t c = 0;
    for (; c + BAND_COLUMNS <= tile.columns; c += BAND_COLUMNS)
        finish_band(e, kind, sums, sums_stride, tile, (struct span){c, BAND_VECTORS, LANES});
    for (; c < tile.columns; c += LANES)
        finish_band(e, kind, sums, sums_stride, tile, (struct span){c, 1, tile.columns - c});
}

/* Only the matrix unit makes sums fast enough to be worth this code. */
INLINE bool suits_bands(const struct epilogue *e, halfk_tile tile) {
    return LANES == 16 && tile.rows >= 4 && tile.columns <= 2 * BAND_COLUMNS && only_adds(e) && !e->scales;
}

/* Either way gives the same bits. */
void KERNEL(finish)(const struct epilogue *e, const float *sums, size_t sums_stride, halfk_tile tile) {
    NOTE_RUN(epilogue);
    static const halfk_activation_kind cheap[] = {HALFK_IDENTITY, HALFK_RELU, HALFK_CLIP, HALFK_HARD_SWISH};
    UNROLLED (i, COUNT_OF(cheap)) {
        if (e->activation.kind != cheap[i] || !suits_bands(e, tile)) continue;
        finish_bands(e, cheap[i], sums, sums_stride, tile);
        return;
    }
    finish_patches(e, sums, sums_stride, tile);
}

void KERNEL(activate_vectors)(const halfk_activation *shared, void *vectors, size_t count) {
    const halfk_activation activation = *shared;
    vfloat *x = vectors;
    UNROLLED_FROM (kind, HALFK_LEAKY_RELU, HALFK_GELU_TANH + 1) {
        if (activation.kind != kind) continue;
        const halfk_activation known = {(halfk_activation_kind)kind, activation.alpha, activation.beta};
        size_t i = 0;
        ROLLED for (; !PLAIN_LOOPS && i + 2 <= count; i += 2) activate(x + i, 2, known);
        ROLLED for (; i < count; i++) activate(x + i, 1, known);
    }
}

const struct epilogue_kernels KERNEL(epilogue) = {KERNEL(finish)};
