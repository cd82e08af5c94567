/* GEMM by FMA: in fp32, or in fp16 where the kernel set has that. The includer defines METHOD, and
 * B_IS_HALVES: whether B stays halves, or floats, until it is in a register. */
#ifndef HALFK_GEMM_FMA_H
#define HALFK_GEMM_FMA_H

#include "cursor.h"
#include "packed_a.h"

enum {
    TILE_ROWS = GEMM_ROWS,
    TILE_VECTORS = REGISTERS / 8,
    SPARE_REGISTERS = 1,
    STEP_BYTES = STEP_DEPTH * sizeof(float),
    B_COLUMN_BYTES = B_IS_HALVES ? sizeof(halfk_f16) : sizeof(float),
    B_VALUE_BYTES = B_COLUMN_BYTES,
    KEEPS_B = B_IS_HALVES
};

INLINE vterm fetch_b(const struct tile_shape shape, const struct tile_cursor *at, const size_t v) {
    if (shape.b_use == USE_KEPT_B) return (vterm)at->kept[v];
    const size_t column = v * TERM_LANES;
    const char *source = at->b + column / PANEL * at->panel_stride + column % PANEL * B_COLUMN_BYTES;
    vterm b = B_IS_HALVES ? load_panel_terms(source, at->panel_stride) : (vterm)load_f32(source);
    if (shape.b_use == READ_AND_KEEP_B) at->kept[v] = (vfloat)b;
    return b;
}

/* One value of k. B's vectors wait in registers, while A's values pass. */
INLINE void add_by_rows(const struct tile_shape shape, vterm *sums, const struct tile_cursor *at,
                        const size_t k) {
    vterm b[MOST_VECTORS];
    UNROLLED (v, shape.vectors) b[v] = fetch_b(shape, at, v);
    UNROLLED (r, shape.rows) {
        vterm a = (vterm)broadcast_word(at->rows[r] + at->a + k * sizeof(float));
        UNROLLED (v, shape.vectors)
            sums[r * shape.vectors + v] = add_product(sums[r * shape.vectors + v], a, b[v]);
    }
}

/* The other way round, which takes fewer registers in a wide tile. */
INLINE void add_by_columns(const struct tile_shape shape, vterm *sums, const struct tile_cursor *at,
                           const vfloat *factors, const size_t lane) {
    UNROLLED (v, shape.vectors) {
        vterm b = fetch_b(shape, at, v);
        UNROLLED (r, shape.rows)
            sums[r * shape.vectors + v] = add_lane_product(sums[r * shape.vectors + v], b, factors[r], lane);
    }
}

INLINE void add_values(const struct tile_shape shape, vterm *sums, struct tile_cursor *at,
                       const size_t count) {
    vfloat factors[TILE_ROWS];
    UNROLLED (k, count) {
        if (GEMM_LANES == 1 && shape.rows >= shape.vectors) {
            add_by_rows(shape, sums, at, k);
        } else {
            UNROLLED (r, shape.rows) {
                if (k % GEMM_LANES != 0) continue;
                const char *words = at->rows[r] + at->a + k * sizeof(float);
                factors[r] = GEMM_LANES == 1 || count == 1 ? (vfloat)broadcast_word(words) : load_f32(words);
            }
            add_by_columns(shape, sums, at, factors, k % GEMM_LANES);
        }
        if (shape.b_use != READ_B) at->kept += shape.vectors;
        if (shape.b_use == USE_KEPT_B) continue;
        at->b += at->k_stride;
        OPAQUE(at->b);
    }
    at->a += count * sizeof(float);
}

INLINE void add_rest(const struct tile_shape shape, vterm *sums, struct tile_cursor *at, size_t count) {
    ROLLED for (; count > 0; count--) add_values(shape, sums, at, 1);
}

INLINE void add_step(const struct tile_shape shape, vterm *sums, struct tile_cursor *at) {
    if (IS_PORTABLE)
        add_rest(shape, sums, at, STEP_DEPTH);
    else
        add_values(shape, sums, at, STEP_DEPTH);
}

#if defined(HALF_ARITHMETIC)

#define RUN HALF_RUN

INLINE void start_run(const struct tile_shape shape, vterm *run, struct tile_cursor *at, size_t depth_left,
                      size_t index) {
    (void)at, (void)depth_left, (void)index;
    UNROLLED (i, shape.rows * shape.vectors) run[i] = zero_terms();
}

INLINE void end_run(const struct tile_shape shape, const vterm *run, const struct tile_cursor *at,
                    struct saved_sums before, vfloat *sums) {
    (void)at;
    const size_t width = shape.vectors * TERM_PARTS;
    UNROLLED (i, shape.rows * width)
        sums[i] = load_f32(saved_at(before, i / width, i % width)) +
                  widen_terms(run[i / TERM_PARTS], i % TERM_PARTS);
}

#endif

#include "strips.h"

const struct gemm_method KERNEL(METHOD) = {
    .precisions = TERM_PARTS == 1 ? ANY_PRECISION : PRECISION_BIT(HALFK_FAST),
    .traits = (TERM_PARTS == 1 ? 0 : ROUNDS_A) | (B_IS_HALVES ? ROUNDS_B : 0),
    .b_form = B_IS_HALVES ? B_HALVES : B_FLOATS,
    .row_step = TILE_ROWS,
    .column_step = TERM_LANES > PANEL ? TERM_LANES : PANEL,
    .strip_columns = IS_PORTABLE ? PANEL : TILE_VECTORS * TERM_LANES,
    .depth_step = 16,
    .depth_factor = 1,
    .workspace_per_k = KEEPS_B ? TILE_VECTORS * sizeof(vterm) : 0,
    .products_in_cycle = 2 * TERM_LANES,
    .a_bytes = a_bytes,
    .pack_a = pack_a,
    .multiply = multiply,
};

#endif
