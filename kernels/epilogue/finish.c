/* The epilogue in full, from sums in memory. It goes down swaths of columns, whose bias stays in registers.
 */
#include "activations.h"
#include "contract.h"
#include "simd/effort.h"
#include "simd/spans.h"
#include "swaths.h"

enum {
    MOST_VECTORS = SPAN_VECTORS,
    MOST_ROWS = 32 /* that are written abreast, in a tile of several swaths */
};

INLINE void load_like_c(vfloat *x, halfk_type type, const void *matrix, size_t ld, size_t row, size_t column,
                        const struct swath swath) {
    load_swath(x, type, element_at(matrix, type, row * ld + column), swath);
}

INLINE void load_bias(vfloat *bias, const struct epilogue *e, size_t column, const struct swath swath) {
    UNROLLED (v, swath.vectors) bias[v] = splat(-0.0f); /* which changes no sum */
    if (e->bias) load_weight_swath(bias, e->bias_type, e->bias, column, swath);
}

/* Lanes past the tile are made zero, so that they can raise no floating-point flag. It `multiplies` if it has
 * scales, an alpha or a beta. */
INLINE void finish_swath(const struct epilogue *e, bool multiplies, const float *sums, size_t sums_stride,
                         const halfk_tile tile, const struct swath swath) {
    vfloat bias[MOST_VECTORS], x[MOST_VECTORS], term[MOST_VECTORS];
    load_bias(bias, e, tile.column, swath);
    const size_t c_stride = e->ldc * size_of(e->c_type);
    char *c = output_at(e->c, e->c_type, tile.row * e->ldc + tile.column);
    ROLLED for (size_t row = tile.row; row < tile.row + tile.rows;
                row++, sums += sums_stride, c += c_stride) {
        HIDE(e); /* reading the options afresh costs less than setting up a loop that holds them all */
        UNROLLED (v, swath.vectors)
            x[v] = HAS_MASKS ? load_of_swath(HALFK_F32, sums, swath, v)
                             : padded(load_f32(sums + v * LANES), lanes_of(swath, v), 0);
        if (__builtin_expect(!multiplies, true)) {
            UNROLLED (v, swath.vectors) x[v] += bias[v];
        } else {
            if (e->scales) {
                load_like_c(term, HALFK_F32, e->scales, 0, 0, tile.column, swath);
                UNROLLED (v, swath.vectors) x[v] *= term[v];
            }
            if (e->alpha != 1)
                UNROLLED (v, swath.vectors) x[v] *= e->alpha;
            UNROLLED (v, swath.vectors) x[v] += bias[v];
            if (e->beta != 0) {
                load_swath(term, e->c_type, c, swath);
                UNROLLED (v, swath.vectors) x[v] += e->beta * term[v];
            }
        }
        if (__builtin_expect(e->residual != NULL, false)) {
            load_like_c(term, e->residual_type, e->residual, e->ldr, row, tile.column, swath);
            UNROLLED (v, swath.vectors) x[v] += term[v];
        }
        activate(x, swath.vectors, e->activation);
        if (__builtin_expect(e->gate != NULL, false)) {
            load_like_c(term, e->gate_type, e->gate, e->ldg, row, tile.column, swath);
            UNROLLED (v, swath.vectors) x[v] *= term[v];
        }
        store_swath(x, e->c_type, c, swath);
    }
}

#if defined(HALFK_TAIL_TABLES_H)
/* The same bits, for a bias and an activation whose table stays in registers. */
INLINE bool finish_by_table(const struct epilogue *e, const float *sums, size_t sums_stride,
                            const halfk_tile tile, const struct swath swath) {
    if (!is_smooth(e->activation.kind) || e->residual || e->gate) return false;
    const struct loaded_table table = load_table(tail_of(e->activation.kind));
    vfloat bias[MOST_VECTORS], x[MOST_VECTORS];
    load_bias(bias, e, tile.column, swath);
    const halfk_type type = e->c_type;
    const size_t c_stride = e->ldc * size_of(type);
    char *c = output_at(e->c, type, tile.row * e->ldc + tile.column);
    ROLLED for (size_t left = tile.rows; left > 0; left--, sums += sums_stride, c += c_stride) {
        UNROLLED (v, swath.vectors) x[v] = load_of_swath(HALFK_F32, sums, swath, v) + bias[v];
        times_distribution(x, swath.vectors, &table);
        halfk_type hidden = type;
        HIDE(hidden);
        store_swath(x, hidden, c, swath);
    }
    return true;
}
#else
#define finish_by_table(...) false
#endif

/* Without masks, only a swath of one vector may be ragged. */
INLINE void finish_swaths(const struct epilogue *e, const float *sums, size_t sums_stride, halfk_tile tile) {
    const bool multiplies = (e->scales != NULL) | (e->alpha != 1) | (e->beta != 0);
    for (size_t width; tile.columns > 0; tile.columns -= width, tile.column += width, sums += width) {
        const size_t reach = tile.columns + (HAS_MASKS ? LANES - 1 : 0);
        const size_t vectors = reach >= MOST_VECTORS * LANES ? MOST_VECTORS
                               : HAS_MASKS                   ? reach / LANES
                               : reach >= 2 * LANES          ? 2
                                                             : 1;
        width = smaller(tile.columns, vectors * LANES);
        UNROLLED_FROM (v, 1, MOST_VECTORS + 1) {
            if (vectors != v || (v == 3 && !HAS_MASKS)) continue;
            const struct swath swath = {v, HAS_MASKS || v == 1 ? width - (v - 1) * LANES : LANES};
            if (multiplies || !finish_by_table(e, sums, sums_stride, tile, swath))
                finish_swath(e, multiplies, sums, sums_stride, tile, swath);
        }
    }
}

void KERNEL(finish_at)(const struct epilogue *e, const float *sums, size_t sums_stride,
                       const halfk_tile *tile) {
    NOTE_RUN(epilogue);
    for (size_t done = 0; done < tile->rows; done += MOST_ROWS)
        finish_swaths(e, sums + done * sums_stride, sums_stride,
                      (halfk_tile){tile->row + done, tile->column, smaller(MOST_ROWS, tile->rows - done),
                                   tile->columns});
}

void KERNEL(finish)(const struct epilogue *e, const float *sums, size_t sums_stride, halfk_tile tile) {
    KERNEL(finish_at)(e, sums, sums_stride, &tile);
}

void KERNEL(activate_vectors)(const halfk_activation *shared, void *vectors, size_t count) {
    const halfk_activation activation = *shared;
    vfloat *x = vectors;
    UNROLLED_FROM (kind, HALFK_LEAKY_RELU, HALFK_GELU_TANH + 1) {
        if (activation.kind != kind) continue;
        const halfk_activation known = {(halfk_activation_kind)kind, activation.alpha, activation.beta};
        ROLLED for (size_t i = 0; i < count; i++) activate(x + i, 1, known);
    }
}

const struct epilogue_kernels KERNEL(epilogue) = {KERNEL(finish)};
