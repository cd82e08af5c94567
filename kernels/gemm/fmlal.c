/* GEMM by Arm's FMLAL, which adds exact products of halves to fp32 sums. Neither operand is converted, and
 * the sums have the same bits as the FMA method's. */
#define METHOD widening_gemm

#include "cursor.h"
#include "packed_half_a.h"

typedef vfloat vterm;
#define TERM_PARTS 1

enum {
    TILE_ROWS = 6,
    TILE_VECTORS = 4,
    SPARE_REGISTERS = 1,
    STEP_BYTES = STEP_DEPTH * sizeof(halfk_f16),
    B_COLUMN_BYTES = sizeof(halfk_f16),
    B_VALUE_BYTES = B_COLUMN_BYTES,
    KEEPS_B = false
};

/* With the intrinsics, GCC copies the factor to every lane first. */
#define ADD_TO_PAIR(lane)                                                                                    \
    __asm__("fmlal %0.4s, %1.4h, %2.h[" #lane "]" : "+w"(pair[0]) : "w"(b), "x"(factors));                   \
    __asm__("fmlal2 %0.4s, %1.4h, %2.h[" #lane "]" : "+w"(pair[1]) : "w"(b), "x"(factors))

/* Adds eight halves of B, times one of A's, to two vectors of sums. */
INLINE void add_to_pair(vfloat *pair, vushort b, vushort factors, const size_t lane) {
    switch (lane) {
    case 0: ADD_TO_PAIR(0); break;
    case 1: ADD_TO_PAIR(1); break;
    case 2: ADD_TO_PAIR(2); break;
    default: ADD_TO_PAIR(3);
    }
}

INLINE void add_values(const struct tile_shape shape, vfloat *sums, struct tile_cursor *at,
                       const size_t count) {
    vushort factors[TILE_ROWS]; /* Clang takes only whole vectors for the constraint "x" */
    UNROLLED (r, shape.rows) {
        const halfk_f16 *a = (const halfk_f16 *)(at->rows[r] + at->a);
        factors[r] = count == 1 ? vld1q_dup_u16(a) : vcombine_u16(vld1_u16(a), vdup_n_u16(0));
    }
    UNROLLED (k, count) {
        UNROLLED_BY (v, shape.vectors, 2) {
            const size_t column = v * LANES;
            vushort b = (vushort)load_f32(at->b + column / PANEL * at->panel_stride +
                                          column % PANEL * B_COLUMN_BYTES);
            UNROLLED (r, shape.rows) add_to_pair(&sums[r * shape.vectors + v], b, factors[r], k);
        }
        at->b += at->k_stride;
        OPAQUE(at->b);
    }
    at->a += count * sizeof(halfk_f16);
}

INLINE void add_step(const struct tile_shape shape, vfloat *sums, struct tile_cursor *at) {
    add_values(shape, sums, at, STEP_DEPTH);
}

INLINE void add_rest(const struct tile_shape shape, vfloat *sums, struct tile_cursor *at, size_t count) {
    ROLLED for (; count > 0; count--) add_values(shape, sums, at, 1);
}

#include "strips.h"

const struct gemm_method KERNEL(METHOD) = {
    .precisions = ANY_PRECISION,
    .traits = ROUNDS_A | ROUNDS_B,
    .b_form = B_HALVES,
    .row_step = TILE_ROWS,
    .column_step = PANEL,
    .strip_columns = TILE_VECTORS * LANES,
    .depth_step = 16,
    .depth_factor = 1,
    .products_in_cycle = 2 * LANES,
    .a_bytes = half_a_bytes,
    .pack_a = pack_half_a,
    .multiply = multiply,
};
