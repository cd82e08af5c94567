/* The commonest epilogues, straight from a tile's registers: scales, a bias, a residual, and a clamp or a
 * hard swish. They give the same bits as the full epilogue. */
#ifndef HALFK_QUICK_EPILOGUE_H
#define HALFK_QUICK_EPILOGUE_H

#include "cursor.h"
#include "epilogue/activations.h"

/* The other activations are too long to repeat for each shape of tile. */
INLINE bool fits_registers(const struct epilogue *e) {
    const halfk_activation_kind kind = e->activation.kind;
    return only_adds(e) &&
           (kind == HALFK_IDENTITY || kind == HALFK_RELU || kind == HALFK_CLIP || kind == HALFK_HARD_SWISH);
}

/* A register tile's place in C. */
struct tile_rows {
    size_t rows; /* a constant */
    struct swath swath;
    size_t row, column, height; /* only this many of its rows are in C */
};

INLINE void add_rows(const halfk_type type, const void *matrix, size_t ld, const struct tile_rows t,
                     vfloat *sums) {
    const void *row = element_at(matrix, type, t.row * ld + t.column);
    UNROLLED (r, t.rows) {
        if (r > 0 && r == t.height) return;
        OPAQUE(row);
        UNROLLED (v, t.swath.vectors) sums[r * t.swath.vectors + v] += load_of_swath(type, row, t.swath, v);
        if (r + 1 < t.rows) row = element_at(row, type, ld);
    }
}

INLINE void store_rows(const halfk_type type, void *matrix, size_t ld, const struct tile_rows t,
                       const vfloat *sums) {
    void *row = output_at(matrix, type, t.row * ld + t.column);
    UNROLLED (r, t.rows) {
        if (r > 0 && r == t.height) return;
        OPAQUE(row);
        UNROLLED (v, t.swath.vectors) store_to_swath(type, row, t.swath, v, sums[r * t.swath.vectors + v]);
        if (r + 1 < t.rows) row = output_at(row, type, ld);
    }
}

/* For an epilogue that fits_registers. */
INLINE void finish_in_registers(const struct epilogue *e, vfloat *sums, const struct tile_rows t) {
    const size_t vectors = t.swath.vectors, count = t.rows * vectors;
    if (__builtin_expect(e->scales != NULL, false)) {
        UNROLLED (v, vectors) {
            vfloat scales = load_of_swath(HALFK_F32, element_at(e->scales, HALFK_F32, t.column), t.swath, v);
            UNROLLED (r, t.rows) sums[r * vectors + v] *= scales;
        }
    }
    if (e->bias) {
        vfloat bias[MOST_VECTORS];
        load_weight_swath(bias, e->bias_type, e->bias, t.column, t.swath);
        UNROLLED (i, count) sums[i] += bias[i % vectors];
    }
    if (e->residual && e->c_type == HALFK_F16)
        add_rows(HALFK_F16, e->residual, e->ldr, t, sums);
    else if (e->residual)
        add_rows(HALFK_F32, e->residual, e->ldr, t, sums);
    if (e->activation.kind == HALFK_HARD_SWISH) {
        UNROLLED (i, count) sums[i] = hard_swish(sums[i]);
    } else if (e->activation.kind != HALFK_IDENTITY) {
        bool clips = e->activation.kind == HALFK_CLIP;
        vfloat low = splat(clips ? e->activation.alpha : 0);
        UNROLLED (i, count) sums[i] = at_least(low, sums[i]);
        if (clips)
            UNROLLED (i, count) sums[i] = at_most(splat(e->activation.beta), sums[i]);
    }
    if (e->c_type == HALFK_F16)
        store_rows(HALFK_F16, e->c, e->ldc, t, sums);
    else
        store_rows(HALFK_F32, e->c, e->ldc, t, sums);
}

/* For an epilogue that only_adds. `sums` is `rows` rows of `vectors`, of whose last only `last_lanes` count.
 */
INLINE void finish_quickly(const struct epilogue *e, vfloat *sums, const size_t rows, const size_t vectors,
                           size_t last_lanes, size_t row, size_t column) {
    const struct swath swath = {vectors, smaller(last_lanes, LANES)};
    if (fits_registers(e)) {
        finish_in_registers(e, sums, (struct tile_rows){rows, swath, row, column, rows});
        return;
    }
    vfloat saved[REGISTERS];
    UNROLLED (i, rows * vectors) saved[i] = sums[i];
    KERNEL_OF(BASE_SET,
              finish_at)(e, (const float *)saved, vectors * LANES,
                         &(halfk_tile){row, column, rows, (vectors - 1) * LANES + swath.last_lanes});
}

#endif
